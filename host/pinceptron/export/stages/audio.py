"""Exports the feature extractor of a model that predicts from sound."""

from collections.abc import Iterator

import numpy as np

from pinceptron_device.core.formats import HOP, SOUND_RATE

from ...reference import sounds
from ..macros import Macros, render_python
from .rows import BoardTest, RowStage

_TEST_SEGMENTS = """from array import array
result=[];n=2*m.HOP
for i in range(49):
 if m.add(array('h',data[(i-10)*n:(i-9)*n] if 10<=i<17 else bytes(n))):
  result.append([i,list(m._ear.features),m.LABELS.index(m.decide())])
"""


class AudioStage(RowStage):
    template_directory = "audio"
    usage = "Whenever add(samples) returns True, decide() returns one of LABELS."
    example_call = "add(samples)"
    scales_readings = False
    state_bytes = 23_000  # of an Ear

    @property
    def constants(self) -> dict[str, int]:
        return {"RATE": SOUND_RATE, "HOP": HOP}

    def generate_state(self) -> str:
        macros = {"IS_CONTINUOUS": self.config.is_continuous, "SOUND_VERSION": self.config.version}
        return self.render("state.py", macros)

    def render(self, template: str, macros: Macros) -> str:
        # A viper module's `decide` passes the features to the `predict` for rows.
        base = render_python("rows/viper.py", macros) + "\n" if template == "viper.py" else ""
        return base + super().render(template, macros)

    def iter_board_tests(self) -> Iterator[BoardTest]:
        """Test a burst of noise between silences, which also fills a window of continuous sound."""
        burst = np.random.default_rng(1).integers(-9000, 9000, 7 * HOP)
        energies = sounds.compute_levels(np.pad(burst, (10 * HOP, 32 * HOP)), self.config)
        expected = [
            [end, features.tolist(), int(self.model.predict_raw(np.array([features], float))[0])]
            for _, end, features in sounds.detect_segments(energies, self.config)
        ]
        yield BoardTest("segments a sound", _TEST_SEGMENTS, burst.astype("<i2").tobytes(), expected)
