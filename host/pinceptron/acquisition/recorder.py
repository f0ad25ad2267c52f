"""Records live samples to disk, labelled by a button or by the caller."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pinceptron_device.motion import Motion
from pinceptron_device.window import Window

from ..errors import InputError, convert_to_input_error
from ..pipeline.extractors.base import TRIGGER_ERROR
from ..pipeline.recorded_sensors import format_sensor_comment
from .clip_directory import ClipDirectory
from .examples import Example, ExampleFile, parse_class_names
from .sampler import Sample, Sampler
from .sensor_spec import format_sensor


class Recorder:
    """Appends the labelled samples of `sampler` to `path`: a CSV file, or a directory for audio.

    A sample's label is the one of `classes` whose button is held, or else the attribute `label`.
    `window` is a number of readings. A window that starts while there is a label, and at a movement
    of the size `trigger` if that is given, is completed with that label and only then written.
    """

    def __init__(
        self,
        sampler: Sampler,
        path: Path | str,
        classes: str | Sequence[str] = (),
        *,
        window: int | None = None,
        trigger: float | None = None,
    ) -> None:
        if sampler.is_audio and window is not None:
            raise InputError("Sound is recorded in complete clips. Omit --window.")
        if window is None and trigger is not None:
            raise InputError(TRIGGER_ERROR)
        self.sampler, channel_count = sampler, len(sampler.features)
        with convert_to_input_error():
            self._trigger = Motion(trigger) if trigger else None
            self.window_length = 1 if window is None else Window(channel_count, window).length
        button_count = len(sampler.wiring.teach)
        self.classes = parse_class_names(classes or range(button_count))
        if button_count not in (0, len(self.classes)):
            raise InputError(
                f"{button_count} buttons need as many classes, not {len(self.classes)}."
            )
        comment = format_sensor_comment(list(map(format_sensor, sampler.wiring.sensors)))
        self.writer: ExampleFile | ClipDirectory = (
            ClipDirectory(path, int(sampler.rate), self.classes)
            if sampler.is_audio
            else ExampleFile(path, sampler.features, sampler.rate, comment=comment)
        )
        self.label: str | None = None
        self.row_counts: Counter[str] = Counter()  # written so far, by label
        self.overrun_count = 0  # windows discarded because a sample was dropped
        self.latest_sample: Sample | None = None
        self.active_label: str | None = None  # of `latest_sample`
        self.is_finished = False
        self._is_appending = self.writer.path.exists() and self.writer.path.stat().st_size > 0
        self._last_row: tuple[int, str] | None = None  # its tick and label
        self._pending_rows: list[tuple[int, Example]] = []  # of the open window, with their ticks

    def poll(self, max_row_count: int | None = None, seconds: float | None = None) -> None:
        """Write the new samples. `max_row_count` rows in all, or `seconds`, set `is_finished`."""
        rows: list[Example | None] = []
        counts = self.row_counts.copy()
        for sample in self.sampler.read():
            label = self.label if sample.button is None else self.classes[sample.button]
            if self.latest_sample and sample.tick != self.latest_sample.tick + 1:
                self._discard_window()
            self.latest_sample, self.active_label = sample, label
            self.is_finished |= seconds is not None and sample.tick >= seconds * self.sampler.rate
            for tick, example in () if self.is_finished else self._push_sample(sample, label):
                rows += [None, example] if self._needs_gap(tick, example.label) else [example]
                counts[example.label] += 1
                self._last_row = tick, example.label
            self.is_finished |= max_row_count is not None and counts.total() >= max_row_count
        if rows:
            self.writer.append(rows)
            self.row_counts = counts

    def _push_sample(self, sample: Sample, label: str | None) -> list[tuple[int, Example]]:
        """Add `sample` to the open window. Return the window's rows if it is now complete."""
        if self._pending_rows:
            label = self.active_label = self._pending_rows[0][1].label
        elif self._trigger and not self._trigger(sample.readings):
            return []
        if label is not None:
            self._pending_rows.append((sample.tick, Example(sample.readings, label)))
        if len(self._pending_rows) < self.window_length:
            return []
        rows, self._pending_rows = self._pending_rows, []
        return rows

    def _discard_window(self) -> None:
        self.overrun_count += bool(self._pending_rows)
        self._pending_rows = []
        if self._trigger:
            self._trigger.reset()

    def _needs_gap(self, tick: int, label: str) -> bool:
        """Adjacent rows with one label must also be adjacent in time."""
        if self._last_row is None:
            return self._is_appending
        return self._last_row[1] == label and self._last_row[0] != tick - 1
