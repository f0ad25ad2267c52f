"""The base class of the pipeline's optional stages.

readings -> features (Windowed, Listener) -> scaling, network (Model) -> novelty (Cautious)
"""

from .heap import CompactHeap
from .protocols import Config, FeatureConfig, Model, Network, Pipeline, Sections, Target, Targets
from .viper import TYPE_CHECKING, Any


class Stage:
    """Wraps `model`, and delegates to it every attribute that the subclass does not define.

    A stage keeps its section of the model file up to date in `sections`.
    """

    if TYPE_CHECKING:  # the delegated members of a Pipeline
        config: Config
        network: Network
        epochs: int
        feature_config: "FeatureConfig | None"
        novelty_detector: Any

        def predict(self, __example: Any) -> Target: ...
        def probabilities(self, __example: Any) -> "list[float]": ...
        def confidence(self) -> int: ...
        def learn(self, __example: Any, __target: Any) -> bool: ...

    def __init__(self, model: Pipeline):
        self.model = model
        self.sections: Sections = dict(model.sections)
        self.base_model: Model = model.base_model
        if self.base_model.regressor:  # no other stage than a feature extractor wraps one
            self.base_model.regressor.feature_stage = self
        # A bound method in the instance is found faster, and is passed without allocating.
        self.predict, self.confidence = self.predict, self.confidence

    def __getattr__(self, name: str) -> Any:
        return getattr(self.model, name)

    def fit(self, rows: Any, targets: "Targets | None" = None, epochs: "int | None" = None) -> list:
        """Train all stages on `rows` and `targets` for `epochs`, as `Model.fit` describes."""
        with CompactHeap():
            return type(self.base_model).fit(self, rows, targets, epochs)  # pyright: ignore

    def save(self, path: str):
        """Write the model and all its stages to the file `path`."""
        type(self.base_model).save(self, path)  # pyright: ignore
