"""A frozen model as lowered code, which the C and plain Python back ends both print."""

import ast

from pinceptron_device.scaling.scale_format import UNSCALED, unpack_column

from ...pipeline.scaling import Column, Scaling
from ..frozen_model import FrozenModel
from ..viper_program import ViperProgram
from .lowering import Expression, Program

_EXTERNAL_SYMBOLS = """
from .logarithm import compute_logarithm
_scale_features = ExternalFunction("_scale_features")
_compute_sums = ExternalFunction("_compute_sums")
_linked = compute_logarithm
"""


class LoweredModel:
    """The `functions` of `frozen`, which work on `_memory`, an array that starts as `words`.

    A back end scales a reading by `log_scales`, `_log` and `channel_scales`, stores it at
    `reading_address`, and calls `_push()`. Then `_evaluate()` returns the predicted index into the
    labels plus 1, and leaves a regression's sum at the model's `output_index`. `_classify()` does
    the same for the inputs at `values_address`. If there are `feature_scales`, the back end must
    define `_scale_features(source_address, destination_address)`. It must also define
    `_compute_sums` if its `program_type` calls that for a dense layer.
    """

    def __init__(
        self, frozen: FrozenModel, program_type: type[ViperProgram] = ViperProgram
    ) -> None:
        model, stage = frozen.model, frozen.stage
        entry_points = stage.render("entry_points.py", frozen.macros) + _EXTERNAL_SYMBOLS
        program = Program(program_type(frozen).generate_decision(entry_points))
        names, arena = program.globals, program.arena
        arena.get_address(names["_memory"])  # first, so that its words keep their indices
        calls = {
            "_push()": program.lower_call(names["push"], []),
            "_evaluate()": program.lower_call(names["evaluate"], []),
            "_classify()": program.lower_call(names["_decide"], [names["_values"]]),
            "_log(steps)": program.lower_call(names["compute_logarithm"], [Expression("steps")]),
        }
        wrappers = [f"def {head}:\n    return {call.source}" for head, call in calls.items()]
        tree = ast.parse("\n".join([*program.functions, *wrappers]))
        self.functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
        self.logarithm_functions = [node for node in self.functions if "_log" in node.name]
        self.reading_address = arena.get_address(names["_reading"])
        self.values_address = arena.get_address(names["_values"])
        self.words = arena.words
        self.channel_scales, self.log_scales = _unpack_scaling(
            model.feature_extractor.scaling, len(model.columns)
        )
        feature_scales, _ = _unpack_scaling(model.scaling, model.config.inputs)
        self.feature_scales = feature_scales if stage.scales_features else []


def _unpack_scaling(scaling: Scaling | None, count: int) -> tuple[list[Column], dict[int, Column]]:
    """Return the scales of `count` columns, and by index those that precede a logarithm."""
    if not scaling:
        return [UNSCALED] * count, {}
    packed = scaling.pack()
    entries = (unpack_column(packed, count + index) for index in range(len(scaling.logarithms)))
    return list(scaling.columns), {index: (1, shift, offset) for index, shift, offset in entries}
