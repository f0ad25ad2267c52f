"""Exports the feature extractor of a model that predicts from one row of readings."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pinceptron_device.core.formats import INPUT_BITS

from ...model import Model
from ...pipeline.scaling import unscale_inputs
from ..macros import Macros, render_c, render_python

_TEST_SCALING = """import struct
from array import array
r=[{row} for i in range(0,len(data),{row_bytes})]{subscript}
p=m.predict(r);x=m.scale(r);result=list(x),p==m.classify(x);r=None
"""


class BoardTest(NamedTuple):
    """`source` runs with `data` on a board that has the module as `m`, and must give `expected`."""

    description: str
    source: str
    data: bytes
    expected: object


class RowStage:
    """Exports the feature extractor of `model`. The other stages override what differs.

    `template_directory` has the public functions for each back end, in viper.py, plain.py and
    api.h, and the entry_points.py that the last two call.
    """

    template_directory = "rows"
    usage = (
        "predict(readings), which is classify(scale(readings)), returns one of LABELS or, if there "
        "are none,\na number. That is None for readings out of range."
    )
    example_call = "predict(readings)"
    example_subscript = "[0]"  # selects the argument of `predict` from a list of readings
    scales_readings = True
    scales_features = False  # whether `classify` takes features, which need a second scaling

    def __init__(self, model: Model) -> None:
        self.model, self.config = model, model.feature_extractor.config

    @property
    def constants(self) -> dict[str, int]:
        """The public constants of the exported file."""
        return {}

    @property
    def state_bytes(self) -> int:
        """The heap that the code of `generate_state` allocates."""
        return 0

    def generate_state(self) -> str:
        """Return the source that creates the feature extractor's buffers."""
        return ""

    def render(self, template: str, macros: Macros) -> str:
        """Return this stage's Python `template`, expanded with `macros`."""
        return render_python(f"{self.template_directory}/{template}", macros)

    def render_c_api(self) -> str:
        """Return this stage's public functions in a C header."""
        return render_c(f"{self.template_directory}/api.h")

    def iter_board_tests(self) -> Iterator[BoardTest]:
        """Test `scale` and `predict`, on integers, 32-bit floats and an integer array."""
        model, extractor = self.model, self.model.feature_extractor
        limit = (9 if extractor.scaling else 7) << INPUT_BITS  # only a scaled model clips inputs
        shape = extractor.length, len(model.columns)
        inputs = np.random.default_rng(1).integers(-limit, limit, shape)
        readings = unscale_inputs(extractor.scaling, inputs)
        for typecode, rows in (
            ("q", readings.round().clip(-(2**40), 2**40).astype("<q")),
            ("f", readings.clip(-1e38, 1e38).astype("<f")),
            ("i", readings.round().clip(-(2**31), 2**31 - 1).astype("<i")),
        ):
            row = f"struct.unpack_from('<{rows.shape[1]}{typecode}',data,i)"
            source = _TEST_SCALING.format(
                row=f"array('i',{row})" if typecode == "i" else row,
                row_bytes=rows[0].nbytes,
                subscript=self.example_subscript,
            )
            [values] = model.get_novelty_inputs(extractor.extract_examples(rows).rows).tolist()
            yield BoardTest("scales readings", source, rows.tobytes(), [values, True])
