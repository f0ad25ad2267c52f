"""The simulated sensor, which plays back a recording one class at a time."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from functools import cache
from itertools import cycle, islice, repeat

from ..pins import Sample
from ..pipeline.extractors.modality import InputModality
from ..reference import Floats
from .project import Project
from .project_file import convert_table


class ReplaySource:
    """Has the interface of `Sampler`, and plays `recording` in the time of `clock` (seconds).

    It repeats an idle sample until it plays an example. `is_synthetic` (False) tells whether the
    recording is a built-in one.
    """

    def __init__(
        self, recording: Project, clock: Callable[[], float], is_synthetic: bool = False
    ) -> None:
        self.features, self.rate, self.clock = recording.channels, recording.rate_hz, clock
        self._modality, self.is_synthetic = recording.modality, is_synthetic
        segments: dict[str, list[Floats]] = {name: [] for name in recording.classes}
        for batch in recording.batches:
            segments[batch.label].extend(self._modality.split_segments(batch.rows))
        self._segments = {name: arrays for name, arrays in segments.items() if arrays}
        self.classes = tuple(self._segments)
        # Teaching takes a class's segments from the start, and testing from the end.
        self._taught_counts, self._tested_counts = Counter[str](), Counter[str]()
        self._queue: deque[Floats] = deque()
        self._idle_rows: Iterator[Floats] = repeat(recording.batches[0].rows[0])
        self._start_s, self._next_tick = clock(), 0

    @property
    def is_idle(self) -> bool:
        """Whether no queued sample remains."""
        return not self._queue

    def map_classes(self, project: Project) -> dict[str, str]:
        """Return the class of the recording that plays each class of `project`, where one can.

        A class keeps the one that it was taught from. A new class gets its namesake, or else an
        unused one. Synthetic samples are never added to other examples.
        """
        has_real_examples = project.base_model or not all(b.is_synthetic for b in project.batches)
        if self.is_synthetic and has_real_examples:
            return {}
        mapping = {
            batch.label: batch.simulated_class
            for batch in project.batches
            if batch.simulated_class in self.classes
        }
        available = [name for name in self.classes if name not in mapping.values()]
        mapping = {name: name for name in project.classes if name in available} | mapping
        counts = zip(project.classes, project.example_counts, strict=True)
        new_names = [name for name, count in counts if not count and name not in mapping]
        unused = [name for name in available if name not in mapping.values()]
        return (
            mapping if project.base_model else mapping | dict(zip(new_names, unused, strict=False))
        )

    def play_training_example(self, name: str, project: Project) -> float:
        """Queue the next example of the class `name` for `project`, and return its seconds."""
        index = self._count_taught(name, project)
        self._taught_counts[name] = index + 1
        return self._play_segments(self._segments[name], index)

    def play_test_example(self, name: str, project: Project) -> bool:
        """Queue an example of the class `name`. Return whether it is new to `project`."""
        untaught = self._segments[name][self._count_taught(name, project) :]
        self._play_segments((untaught or self._segments[name])[::-1], self._tested_counts[name])
        self._tested_counts[name] += 1
        return bool(untaught)

    def read(self, timeout_s: float = 0) -> list[Sample]:
        """Return the samples that are due. It never blocks, so `timeout_s` is unused."""
        ticks = range(self._next_tick, int((self.clock() - self._start_s) * self.rate))
        self._next_tick = ticks.stop
        return [Sample(tick, tuple(self._pop_row().tolist()), None) for tick in ticks]

    def close(self) -> None:
        """Discard the queued samples."""
        self._queue.clear()

    def _count_taught(self, name: str, project: Project) -> int:
        batches = [batch for batch in project.batches if batch.simulated_class == name]
        stored_count = sum(len(self._modality.split_segments(batch.rows)) for batch in batches)
        return max(self._taught_counts[name], stored_count)

    def _play_segments(self, segments: list[Floats], first_index: int) -> float:
        endless = islice(cycle(segments), first_index % len(segments), None)
        playback = self._modality.plan_playback(endless, self.rate)
        self._queue += playback.rows
        self._idle_rows = playback.idle_rows
        return playback.duration_s

    def _pop_row(self) -> Floats:
        return self._queue.popleft() if self._queue else next(self._idle_rows)


@cache
def get_demo_recording(modality: InputModality) -> Project:
    """Return the synthetic recording that the simulated sensor plays for `modality`."""
    return convert_table(modality.create_demo_table(), Project.create_empty(modality))
