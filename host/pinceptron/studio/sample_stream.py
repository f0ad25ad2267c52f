"""Reads and timestamps live samples, and passes them to the modality's segmenter."""

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from ..pins import Sample, Sampler
from ..pipeline.extractors.modality import HISTORY_S, Chunk, Segment, Trace
from ..reference import Floats
from .project import Project
from .replay import ReplaySource

type SampleSource = Sampler | ReplaySource

_READ_TIMEOUT_S = 0.05  # the emulator's clock advances only while the host waits
_MAX_READS_PER_POLL = 40  # bounds the time spent draining a backlog
_MAX_BACKLOG_S = 0.02  # a read that returns no more than this has drained the source
_MAX_CLOCK_DRIFT = 0.02  # the fraction by which the board's clock may run slow


class SampleStream:
    """Segments the samples of `source` as `project` specifies. `clock` gives all times, in s."""

    def __init__(self, project: Project, source: SampleSource, clock: Callable[[], float]) -> None:
        self.source, self.clock, self._rate_hz = source, clock, source.rate
        self.config = project.stream_config
        self.segmenter = project.modality.segmenter_type(
            source.rate, project.segment_length, project.is_simulated
        )
        self.segments: deque[Segment] = deque()  # of the last HISTORY_S
        self.last_segment: Segment | None = None
        self.history: Floats = np.empty((0, len(source.features)))  # of HISTORY_S, oldest first
        self.value_range = self.history  # each channel's minimum and maximum so far
        self.sample_count = self.segment_count = 0
        self.recorded_s = -math.inf  # the start of the last segment that was stored as an example
        self.last_read_s = clock()  # when samples last arrived
        self._next_tick, self._origin_s = 0, math.inf

    @property
    def trace(self) -> Trace:
        """The signal to plot."""
        raw = Trace(self.source.features, self.history, self.value_range, self._rate_hz)
        return self.segmenter.get_trace(raw)

    def poll(self, trigger: float | None) -> bool:
        """Segment the new samples with the project's `trigger`. Return whether there were any."""
        samples = [sample for sample in self._drain() if all(map(math.isfinite, sample.readings))]
        if not samples:
            return False
        ticks = np.array([sample.tick for sample in samples])
        rows = np.array([sample.readings for sample in samples], float)
        while self.segments and self.segments[0].start_s < self.last_read_s - HISTORY_S:
            self.segments.popleft()
        self._synchronize_clock(ticks[0], ticks[-1])
        values = np.vstack([self.value_range, rows])
        self.value_range = np.array([values.min(axis=0), values.max(axis=0)])
        self.history = np.vstack([self.history, rows])[-max(2, round(HISTORY_S * self._rate_hz)) :]
        for run in np.split(np.arange(len(ticks)), np.flatnonzero(np.diff(ticks) != 1) + 1):
            is_contiguous = bool(ticks[run[0]] == self._next_tick)
            self._next_tick = int(ticks[run[-1]]) + 1
            end_s = self._origin_s + self._next_tick / self._rate_hz
            chunk = Chunk(rows[run], end_s, is_contiguous, self.history, trigger)
            self.segments += (segments := list(self.segmenter.iter_segments(chunk)))
            self.segment_count += len(segments)
        self.last_segment = self.segments[-1] if self.segments else self.last_segment
        self.sample_count += len(rows)
        return True

    def _drain(self) -> list[Sample]:
        samples: list[Sample] = []
        for timeout_s in [_READ_TIMEOUT_S] + [0] * _MAX_READS_PER_POLL:
            samples += (received := self.source.read(timeout_s))
            if len(received) <= 1 + _MAX_BACKLOG_S * self._rate_hz:
                break
        return samples

    def _synchronize_clock(self, first_tick: int, last_tick: int) -> None:
        """Estimate the time of tick 0 from the lowest-latency sample, as latency is never < 0."""
        previous_s, now_s = self.last_read_s, self.clock()
        is_contiguous = first_tick == self._next_tick
        drift_s = _MAX_CLOCK_DRIFT * (now_s - previous_s) if is_contiguous else math.inf
        self._origin_s = min(self._origin_s + drift_s, now_s - last_tick / self._rate_hz)
        self.last_read_s = now_s
