"""The types of the interfaces between device modules, which pyright checks.

The build removes every import from this module, and a board evaluates no annotation, so these
names cost it nothing. Use them in annotations only.
"""

from array import array
from collections.abc import Callable as Callable
from collections.abc import Generator
from collections.abc import Iterable as Iterable
from collections.abc import Iterator as Iterator
from typing import IO, Any, Protocol, TypeAlias, TypeVar

from ..controller import Controller as Controller
from ..gpio.buttons import TeachingButtons as TeachingButtons
from ..inputs.base_input import Input as Input
from ..network.layers import Network as Network
from ..novelty.detector import NoveltyDetector as NoveltyDetector
from ..perceptron import Model as Model
from ..pins import Pins as Pins
from ..regression.calibration import Calibration as Calibration
from ..regression.regressor import Regressor as Regressor
from ..regression.regressor import TargetScaler as TargetScaler
from ..runtime.supervisor import Supervisor as Supervisor
from ..runtime.user_code import UserCode as UserCode
from ..scaling.column_sample import ColumnSample as ColumnSample
from ..scaling.scaler import Scaler as Scaler
from ..trainer import Trainer as Trainer
from ..training.record_buffer import RecordBuffer as RecordBuffer
from ..window import Window as Window
from ..windows import Windowed as Windowed
from .config import Config as Config
from .faults import Faults as Faults

_Item = TypeVar("_Item", covariant=True)

class Indexable(Protocol[_Item]):
    """A list, tuple, range, array, memoryview or bytes, which share no base class on a board."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> _Item: ...
    def __iter__(self) -> Iterator[_Item]: ...

Label: TypeAlias = int | str
Target: TypeAlias = int | float | str  # a label, or a value in regression
Targets: TypeAlias = Indexable[Target]
Readings: TypeAlias = Indexable[float]  # one number for each input or channel
Rows: TypeAlias = Indexable[Readings]  # the rows of a table, or the readings of a window
Integers: TypeAlias = Indexable[int]  # scaled inputs, features or indices
PinNames: TypeAlias = Indexable[int | str]  # such as "adc26" or 15
Buffer: TypeAlias = array | memoryview  # memory that a kernel can address
BinaryIO: TypeAlias = IO[bytes] | Any  # MicroPython's stubs give BytesIO no methods
Options: TypeAlias = dict[str, Any]  # a model's keyword options, as its file stores them
Sections: TypeAlias = dict[bytes, bytes]  # the model file's sections, by tag
Formula: TypeAlias = list[Any]  # regression/formula.py describes its entries
Steps: TypeAlias = Iterator[None]  # a long computation, which yields between its steps
Prediction: TypeAlias = Target | None
Settings: TypeAlias = dict[str, Any]  # a deployment's settings.json
Task: TypeAlias = Callable[[], object]
OutputDriver: TypeAlias = Callable[[int], object]  # sets a pin's level or 16-bit duty
Smoother: TypeAlias = Callable[[Prediction], Any]
Trigger: TypeAlias = Callable[[Any], object]

class FeatureConfig(Protocol):
    """The settings of a feature extractor: a `Window` or a `Sound`."""

    @property
    def channels(self) -> int: ...
    @property
    def length(self) -> int:
        """The readings in one stored example."""
    @property
    def count(self) -> int:
        """The features of one example."""
    @property
    def rate(self) -> float | None:
        """The sample rate in Hz, if known."""
    @property
    def fit_cluster(self) -> Callable[[list[Integers]], tuple[list[int], list, int]] | None:
        """Replaces the novelty detector's own fitting rule, unless it is None."""

class Predictor(Protocol):
    """What a controller needs: a `Pipeline`, or a teacher, which may not have a prediction yet."""

    @property
    def config(self) -> Config: ...
    @property
    def feature_config(self) -> FeatureConfig | None: ...
    @property
    def novelty_detector(self) -> object: ...
    def predict(self, example: Any, /) -> Target | None: ...
    def confidence(self) -> int: ...

class Pipeline(Predictor, Protocol):
    """A `Model`, bare or wrapped in stages.

    An example is `Readings`, or `Rows` if the outermost stage is a `Windowed`.
    """

    @property
    def base_model(self) -> Model: ...
    @property
    def network(self) -> Network: ...
    @property
    def novelty_detector(self) -> NoveltyDetector | None: ...
    @property
    def sections(self) -> Sections: ...
    @property
    def epochs(self) -> int: ...
    def predict(self, example: Any, /) -> Target: ...
    def probabilities(self, example: Any, /) -> list[float]: ...
    def learn(self, example: Any, target: Any, /) -> bool: ...
    def fit(
        self, examples: Any, /, targets: Targets | None = None, epochs: int | None = None
    ) -> list[int]: ...
    def iter_fit_steps(
        self, examples: Any, targets: Targets, epochs: int | None, order: Integers | None, /
    ) -> Steps: ...
    def save(self, path: str) -> None: ...

class ExampleFormat(Protocol):
    """What a Trainer needs to know of a modality."""

    @property
    def feature_config(self) -> FeatureConfig | None:
        """The layout of an example. None for a single row."""
    @property
    def reserve_bytes(self) -> int:
        """Heap that training needs beside the examples. 0 if the heap does not limit them."""
    def prepare(self) -> None:
        """Load native code and allocate buffers, before examples fragment the heap."""
    def adopt_features(self, saved_config: Any) -> None:
        """Take from a saved model's `feature_config` the settings that the user left open."""
    def has_same_features(self, feature_config: Any) -> bool:
        """Whether a model with `feature_config` needs no retraining."""
    def wrap_model(self, model: Any) -> Any:
        """Return `model` behind this modality's feature extractor."""
    def convert_example(self, example: Any) -> Any:
        """Return `example` as the replay buffer stores it."""

class Observer(Protocol):
    """Is notified by a Controller after each step, and by its Supervisor each second."""

    def on_step(self, answer: Prediction) -> None: ...
    def on_second(self) -> None: ...
    def close(self) -> None: ...

class BlockReader(Protocol):
    """An open source of samples. `open_microphone` describes the members."""

    channels: int
    lost: int
    def read_into(self, samples: array) -> bool: ...
    def close(self) -> None: ...
    def __enter__(self) -> BlockReader: ...
    def __exit__(self, *_: object) -> None: ...

class Learner(Protocol):
    """What a schedule drives: a board by itself, or a reference on the host."""

    def run_epochs(self, epochs: int) -> int:
        """Run `epochs`, and return the integer part of the last one's summed loss."""
    def compute_score(self, by_mistakes: bool) -> int:
        """Return the mistakes if `by_mistakes`, and otherwise the mean loss with LOSS_BITS.

        They are those of the validation rows or, if there are none, of the training rows.
        """
    def save_weights(self) -> None: ...
    def restore_weights(self) -> None: ...
    def merge_validation_rows(self) -> None:
        """From now on train on the validation rows too."""

ScaleColumn: TypeAlias = tuple[int, int, int]  # gain, shift, offset
Scale: TypeAlias = tuple[ScaleColumn, tuple[int, int] | None]  # with a logarithm's shift, offset
ScalingSteps: TypeAlias = Generator[None, None, bytes]  # which return a packed scaling

class ColumnSource(Protocol):
    """Training rows, as scale fitting reads them. Every implementation gives the same integers."""

    def from_column(self, readings: Readings, /) -> ColumnSource:
        """Return a source whose only column is `readings`."""
    def read_column(self, column: int, indices: Integers) -> list[float]:
        """Return the readings of `column` in the rows at `indices`."""
    def try_standard_scale(self, sample: ColumnSample, column: int, packed: bytearray, /) -> bool:
        """Write the scale of `column` to `packed` if that needs no sort, or else return False."""
    def read_sorted(self, sample: ColumnSample, column: int, with_extremes: bool) -> None:
        """Fill `sample.keys` from `column` less `sample.origin`, and sort each segment.

        `with_extremes` replaces the first segment's ends by the extremes of all rows.
        """
    def quantize(self, sample: ColumnSample, low_index: int, high_index: int) -> int:
        """Fill `sample.values` with its readings x 2**exponent, and return that exponent.

        The larger of the readings at `low_index` and `high_index` gets SAMPLE_BITS.
        """
    def sum_powers(self, values: array, start: int, end: int, origin: int, shift: int) -> Integers:
        """Return the sums of d and d x d over `values[start:end]`: d = value - origin >> shift."""
