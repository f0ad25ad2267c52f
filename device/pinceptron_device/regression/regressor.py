"""The part of a `Model` that only a regression has: its target's scale, and its predictions."""

from array import array

from ..core.formats import INPUT_LIMIT, PRECISE_SUM_BITS, SUM_BITS, TERM_BITS
from ..core.protocols import Callable, Model, Readings
from ..core.viper import Any, int16, micropython, ptr16
from ..scaling.scale_format import UNSCALED, get_centre_and_scale, unpack_column
from ..scaling.scaler import Scaler
from .calibration import Calibration
from .formula import create_decoder
from .formula_kernel import create_formula_predictor
from .range_check import is_answerable


class TargetScaler:
    """Converts a regression's target to the network's units, by one `packed` column."""

    def __init__(self, packed: "bytes | None"):
        self.packed, self._scaler = packed, Scaler(1, packed)
        self._target: list[float] = [0]
        self._scaled = array("h", (0,))
        self.column = unpack_column(packed, 0) if packed else UNSCALED
        self.centre, self.unit = get_centre_and_scale(self.column)

    def scale(self, target: float) -> int:
        """Return `target` with INPUT_BITS, as a record holds it."""
        self._target[0] = target
        self._scaler.scale_into(self._target, self._scaled)
        return self._scaled[0]


@micropython.viper
def extend_ranges(ranges: ptr16, records: ptr16, row_count: int, width: int) -> bool:
    """Extend `ranges` to `row_count` `records` of `width` values. Return whether any changed."""
    has_changed = False
    for row in range(row_count):
        for column in range(width):
            value = int16(records[row * width + column])
            if value != INPUT_LIMIT and value != -INPUT_LIMIT:
                if value < int16(ranges[2 * column]):
                    ranges[2 * column] = value
                    has_changed = True
                if value > int16(ranges[2 * column + 1]):
                    ranges[2 * column + 1] = value
                    has_changed = True
    return has_changed


def _create_sum_decoder(buffers: tuple, centre: float, step: float) -> Callable:
    """Return a function of a sum: `centre` + sum x `step`, if `is_answerable(*buffers)`."""

    @micropython.viper
    def decode(total):
        memory, inputs, bounds = buffers
        if bounds:
            if not is_answerable(memory, inputs, bounds):
                return None
        return centre + step * total

    return decode


def _create_network_predictor(run_example: Callable, model: Model, decode: Callable) -> Callable:
    @micropython.viper
    def predict(readings):
        return run_example(model, readings, 0, False, decode)

    return predict


class Regressor:
    """Predicts for `model`, whose network `run_example` runs.

    `has_answer` tells whether the last prediction was a number.
    `calibration` is None for a model from a file without one, which clips its readings.
    """

    output_count = 1

    def __init__(self, model: Model, run_example: Callable):
        self._model, self._run_example = model, run_example
        self.calibration: Calibration | None = Calibration(model.config)
        self.has_answer = True
        self.feature_stage: Any = None  # whose features are too coarse to gain from a formula
        self._predict: Any = None
        self._scaler = None  # the one that `_predict` was made for

    def load_section(self, section: "bytes | None"):
        """Take the calibration from the model file's `section`, which may be absent."""
        self.calibration = None if section is None else Calibration(self._model.config, section)

    def invalidate_cache(self):
        """Call this after changing `calibration` or the target's scale."""
        self._scaler = None

    def predict(self, readings: Readings) -> "float | None":
        """Return the value for `readings` in the target's units, or None if it is out of range."""
        if self._model.scaler is not self._scaler:
            self._create_predictor()
        value = self._predict(readings)
        self.has_answer = value is not None
        return value

    def get_residual_stds(self) -> "tuple[float | None]":
        """Return the typical error on the training rows, in the target's units, if it is known."""
        calibration, target = self.calibration, self._model.target_scaler
        if not (calibration and calibration.is_fitted() and target):
            return (None,)
        return (calibration.residual_std / (1 << TERM_BITS) * target.unit,)

    def learn(self, readings: Readings, target: float) -> bool:
        """Learn that `readings` have the value `target`, and extend the trained ranges to them."""
        encoded = self._model.encode_target(target)
        return self._run_example(self._model, readings, encoded, True, self._include_row) != encoded

    def _include_row(self, total: int) -> int:
        calibration, row = self.calibration, self._model.call_state[0]
        if calibration and calibration.is_fitted():
            if extend_ranges(calibration.ranges, row, 1, len(row)):
                self.invalidate_cache()
        return total

    def _create_predictor(self):
        model, calibration, scaler = self._model, self.calibration, self._model.scaler
        target: Any = model.target_scaler
        if calibration and calibration.is_precise:
            formula = calibration.create_formula(scaler.packed)
            decode = create_decoder(target.centre, target.unit / (1 << PRECISE_SUM_BITS))
            self._predict = create_formula_predictor(formula, model.network.weights, decode)
        else:
            feature_config = self.feature_stage and self.feature_stage.feature_config
            bounds = calibration and calibration.compute_bounds(scaler.packed, feature_config)
            buffers = model.network.memory, model.call_state[0], bounds
            decode = _create_sum_decoder(buffers, target.centre, target.unit / (1 << SUM_BITS))
            self._predict = _create_network_predictor(self._run_example, model, decode)
        self._scaler = scaler
