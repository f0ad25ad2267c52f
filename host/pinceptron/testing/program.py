"""What a harness knows of its board's program: its inputs, and the meaning of its outputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinceptron_device.gpio.chips import has_microphone, parse_pin

from ..acquisition.sampler import DEFAULT_AUDIO_RATE_HZ
from ..boards.simulation.stimuli import MID_SCALE
from ..errors import InputError
from ..pins import DeploymentResult
from ..tables import Table, read_matching
from ..tables.audio import read_audio
from ..tables.table import to_finite_array

type Recording = Path | str | Table | ArrayLike


class Answer(NamedTuple):
    """A prediction, as read from the output pins."""

    time_s: float  # from the start of the recording
    value: str | float | None  # None while no output is high


@dataclass(frozen=True)
class Program:
    """The wiring of a deployed program. The defaults describe an unknown program."""

    inputs: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()  # of a table: those of `inputs`, and then the sensor's
    outputs: Mapping[str, str] = field(default_factory=dict)  # each pin's label
    rate_hz: float | None = None
    low_label: str | None = None  # the first of two classes, if one pin signals the second
    span: tuple[float, ...] | None = None  # a regression's values at duties of 0 and 1

    @classmethod
    def from_deployment(cls, deployed: DeploymentResult, columns: tuple[str, ...]) -> Program:
        """Describe the program `deployed`, whose model reads `columns`."""
        pins, classes = deployed.wiring.outputs, deployed.classes
        pin_labels = zip(pins, deployed.shows or ("",), strict=False)
        outputs = {pin: label for pin, label in pin_labels if pin != "-"}
        low_label = classes[0] if len(pins) == 1 < len(classes) else None
        inputs = deployed.wiring.inputs
        return cls(inputs, columns, outputs, deployed.rate, low_label, deployed.span)

    @property
    def has_microphone(self) -> bool:
        return has_microphone(self.inputs)

    def load_recording(
        self, recording: Recording, rate_hz: float | None
    ) -> tuple[NDArray[np.float64], float]:
        """Return the rows of `recording`, with audio as levels from 0 to 65535, and their rate.

        That is `rate_hz` if given, or else the recording's, or else the program's.
        """
        source: Any = Path(recording) if isinstance(recording, str) else recording
        is_wav_file = isinstance(source, Path) and source.suffix.lower() == ".wav"
        if is_audio := self.has_microphone or is_wav_file:
            rate_hz = rate_hz or self.rate_hz or DEFAULT_AUDIO_RATE_HZ
            source = read_audio(source, round(rate_hz)) if isinstance(source, Path) else source
        elif isinstance(source, Path):
            source = self._read_table(source)
        if isinstance(source, Table):
            source, rate_hz = source.rows, rate_hz or source.rate_hz
        rows = to_finite_array(source, "the recording") + MID_SCALE * is_audio
        rows = rows[:, None] if rows.ndim == 1 else rows
        rate_hz = rate_hz or self.rate_hz
        if not (rate_hz and rate_hz > 0):
            raise InputError("Neither the recording nor the deploy has a rate. Give rate=.")
        if rows.shape[1:] != (len(self.columns),) or not len(rows):
            raise InputError(
                f"The board reads rows of {len(self.columns)}, and the recording has the shape "
                f"{rows.shape}. Deploy first, or give inputs=."
            )
        return rows, rate_hz

    def _read_table(self, path: Path) -> Table:
        return read_matching(path, features=self.columns, target=None, classes=(), labelled=False)

    def read_prediction(
        self, get_level: Callable[[int], int], get_duty: Callable[[int], float]
    ) -> str | float | None:
        """Decode the highest output, by `get_level(pin)` or, for PWM, `get_duty(pin)`."""
        duties = {}
        for name, label in self.outputs.items():
            pin_type, pin = parse_pin(name)
            duties[label] = get_duty(pin) if pin_type == "pwm" else get_level(pin)
        if not duties:
            return None
        label = max(duties, key=duties.__getitem__)
        if self.span:
            low, high = self.span[:2]
            return low + (high - low) * round(duties[label], 3)
        return label if duties[label] > (0.5 if self.low_label else 0) else self.low_label
