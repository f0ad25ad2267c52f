"""Stores the segments that overlap a button press as examples."""

from dataclasses import replace

from ..formatting import quote_text
from ..reference import Floats
from .notifications import NonFatalError
from .press_tracker import ButtonPress
from .project import ExampleBatch, Project
from .replay import ReplaySource
from .sample_stream import SampleStream
from .undo_stack import UndoStack


class PressRecorder:
    """Appends examples to the current project of `undo_stack`."""

    def __init__(self, undo_stack: UndoStack[Project]) -> None:
        self._undo_stack = undo_stack

    def record_presses(self, stream: SampleStream, presses: list[ButtonPress]) -> None:
        """Store the new segments of `stream` that belong to the unfinished `presses`."""
        if not isinstance(replay := stream.source, ReplaySource):
            for press in presses:
                self._record_press(stream, press)
            return
        # One press at a time, so that none records another's class. A click plays once.
        for press in presses:
            needs_repeat = press.is_down and press.last_report_s > press.playback_end_s
            if replay.is_idle and (needs_repeat or not press.playback_end_s):
                self._start_playback(stream, replay, press)
            if press.playback_end_s:
                self._record_press(stream, press)
            if not press.is_finished:
                break

    def _start_playback(
        self, stream: SampleStream, replay: ReplaySource, press: ButtonPress
    ) -> None:
        project = self._undo_stack.current
        name, mapping = project.classes[press.class_index], replay.map_classes(project)
        if name not in mapping:
            press.is_released = press.is_finished = True
            raise NonFatalError(
                f"The simulated sensor's recording has nothing to play for {quote_text(name)}. "
                "Teach it from The board, or remove another class."
                if mapping or not replay.is_synthetic
                else "The simulated sensor plays synthetic samples, which would spoil these "
                "examples. Start the studio with their recording, choose The board, or start over."
            )
        duration_s = replay.play_training_example(mapping[name], project)
        press.start_s = press.start_s if press.playback_end_s else stream.last_read_s
        press.playback_end_s = stream.last_read_s + duration_s
        press.source = mapping[name], replay.is_synthetic

    def _record_press(self, stream: SampleStream, press: ButtonPress) -> None:
        """Store the unrecorded segments that overlap `press`, and finish it when it is over."""
        deadline_s = press.end_s + stream.segmenter.latency_s
        is_over = not press.is_down and stream.last_read_s > deadline_s
        segments = [s for s in stream.segments if stream.recorded_s < s.start_s <= press.end_s]
        # Of the segments that started before the press, only the last can belong to it.
        first_index = max(0, sum(segment.start_s <= press.start_s for segment in segments) - 1)
        if segments := [s for s in segments[first_index:] if s.end_s >= press.start_s]:
            self._store_segments(press, [s.rows for s in segments], stream.segmenter.trigger)
            stream.recorded_s = segments[-1].start_s
        press.is_finished = is_over
        if is_over and press.is_released and press.batch_id is None:
            raise NonFatalError(self._undo_stack.current.modality.no_segment_message)

    def _store_segments(
        self, press: ButtonPress, segments: list[Floats], estimated_trigger: float | None
    ) -> None:
        """Append `segments` to the project. Everything that `press` records is one undo step."""
        project = self._undo_stack.current
        merge = project.modality.merge_segments
        if project.trigger is None:
            project = replace(project, trigger=estimated_trigger)
        batches = list(project.batches)
        if is_continuation := bool(batches) and batches[-1].batch_id == press.batch_id:
            rows, *segments = merge([batches[-1].rows, *segments])
            batches[-1] = replace(batches[-1], rows=rows)
        else:
            segments = merge(segments)
        label = project.classes[press.class_index]
        batches += [ExampleBatch(label, rows, *press.source) for rows in segments]
        commit = self._undo_stack.amend if is_continuation else self._undo_stack.push
        commit(project.with_batches(batches))
        press.batch_id = batches[-1].batch_id
