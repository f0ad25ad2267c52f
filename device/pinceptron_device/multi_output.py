"""A regression with several outputs, each of which has its own learner and scaling."""

from io import BytesIO

from .core.protocols import Indexable, Readings, Rows
from .core.viper import Any
from .regression.output_section import check_outputs, pack_outputs
from .storage.modelfile import OUTPUTS


class MultiOutput:
    """One model of the regressions `outputs`, which take the same row of readings.

    gases = MultiOutput([Adaline(3, regress=True), Adaline(3, regress=True)])
    gases.fit(rows, [(co, no2), ...])
    co, no2 = gases.predict(readings)
    """

    feature_config = novelty_detector = None

    def __init__(self, outputs: "Indexable[Any]"):
        check_outputs(outputs)
        if any(type(model) is MultiOutput or model.feature_config for model in outputs):
            raise ValueError("each of outputs must predict one value from one row")
        self.outputs, self.config = tuple(outputs), outputs[0].config
        self.output_count = len(outputs)
        self.regressor, self.has_answer = self, True  # as in a model with one output

    def predict(self, readings: Readings) -> "tuple[float, ...] | None":
        """Return each output's value for `readings`, or None if any output has no answer."""
        values = tuple([model.predict(readings) for model in self.outputs])
        self.has_answer = None not in values
        return values if self.has_answer else None

    def learn(self, readings: Readings, targets: Readings) -> bool:
        """Learn that `readings` have `targets`, one for each output. Return if any was wrong."""
        self._check_targets(targets)
        pairs = zip(self.outputs, targets)
        return sum(model.learn(readings, target) for model, target in pairs) > 0

    def fit(self, rows: "Rows | Readings", targets: Rows, epochs: "int | None" = None):
        """Fit each output to `rows` for `epochs`. `targets` has a tuple of values for each row."""
        for row_targets in targets:
            self._check_targets(row_targets)
        for index, model in enumerate(self.outputs):
            model.fit(rows, [row_targets[index] for row_targets in targets], epochs)

    def get_residual_stds(self) -> "tuple[float | None, ...]":
        """Return each output's typical error on its training rows, in its target's units."""
        return tuple(model.regressor.get_residual_stds()[0] for model in self.outputs)

    def save(self, path: str):
        """Write all outputs to the one file `path`."""
        from .storage.atomic_save import save_model, write_model

        first, files = self.outputs[0], []
        for model in self.outputs[1:]:
            stream = BytesIO()
            write_model(model, stream, model.sections)
            files.append(stream.getvalue())  # pyright: ignore[reportAttributeAccessIssue]
        sections = dict(first.sections)
        sections[OUTPUTS] = pack_outputs(files)
        save_model(first, path, sections)

    def _check_targets(self, targets: Any):
        if isinstance(targets, (int, float)) or len(targets) != self.output_count:
            raise ValueError("expected %d targets for each row" % self.output_count)
        for target in targets:
            if not isinstance(target, (int, float)) or target - target:
                raise ValueError("a target is not a finite number: %r" % (target,))
