"""The sensors page's controller: its edit commands, and the background task that records examples.

An edit is atomic: it takes effect only after the board has trained on it and it is saved. Recorded
samples cannot be reproduced, so they are saved first and trained on afterwards.
"""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ..boards.connection import Connection
from ..errors import InputError
from ..formatting import format_count, quote_text
from ..model import Model
from ..pipeline.extractors.modality import InputModality
from .press_recorder import PressRecorder
from .press_tracker import PressTracker
from .project import Project
from .project_file import load_project, merge_projects
from .project_model import train_project
from .source_manager import SourceManager
from .storage import Storage
from .undo_stack import UndoStack

_MIN_REDRAW_INTERVAL_S = 0.15  # for new samples alone, so the browser is idle when a model arrives


class SensorSession:
    """Edits `project`, trains it over `connection`, saves it in `storage` and reads `sources`.

    `project` and `report_button` are safe on any thread; the rest runs on the worker's. A command
    returns the text of a notification, or None.
    """

    def __init__(
        self, connection: Connection, storage: Storage, sources: SourceManager, project: Project
    ) -> None:
        self._connection, self.sources, self.presses = connection, sources, PressTracker()
        self._undo_stack = UndoStack(project, storage.autosave)
        self._recorder, self._last_redraw_s = PressRecorder(self._undo_stack), 0.0

    @property
    def project(self) -> Project:
        """The current state."""
        return self._undo_stack.current

    def commit_project(self, project: Project) -> str | None:
        """Train and save `project` as one undo step, and say what became of any other examples.

        Another set is activated even if its source cannot be opened, so that it can be saved.
        """
        previous, previous_stream = self.project, self.sources.stream
        is_same_set, messages = project.set_id == previous.set_id, []
        try:
            self.sources.sync_stream(project)
        except InputError as error:
            if is_same_set and project.stream_config != previous.stream_config:
                raise
            messages.append(str(error))
        self._undo_stack.push(train_project(previous.switch_to(project), self._connection))
        has_same_buttons = is_same_set and len(project.classes) >= len(previous.classes)
        if not has_same_buttons or self.sources.stream is not previous_stream:
            self.presses.cancel_all()
        removed_count = sum(previous.example_counts) - sum(project.example_counts) * is_same_set
        examples = format_count(removed_count, "example")
        if is_same_set and removed_count > 0:
            messages.append(f"Removed {examples}. Undo reverts this.")
        elif not (is_same_set or previous.is_empty):
            kept = examples if removed_count else "the opened model"
            messages.append(f"Kept {kept} under Other example sets.")
        return " ".join(messages) or None

    def apply_edit(self, edit: Callable[[Project], Project]) -> str | None:
        """Commit the result of calling `edit` on the current project."""
        return self.commit_project(edit(self.project))

    def undo(self) -> None:
        """Cancel any recording, and restore the previous project."""
        self.presses.cancel_all()
        self._undo_stack.undo()

    def redo(self) -> None:
        """Cancel any recording, and restore the last undone project."""
        self.presses.cancel_all()
        self._undo_stack.redo()

    def set_inputs(self, inputs: str, sensors: tuple[str, ...] | None = None) -> str | None:
        """Read the comma-separated pins `inputs`, with the example set last taught from them.

        `sensors` are the named parts to read too, by default the present ones.
        """
        current = self.project
        project = self.sources.switch_to_pins(current, inputs, sensors)
        has_unused_names = (  # which restoring another set would hide
            current.is_empty
            and current.classes != Project.classes
            and not current.find_inactive_set(classes=current.classes, is_empty=False)
        )
        previous = self._find_similar_set(project, channels=project.channels, is_empty=False)
        if previous and not has_unused_names:
            rate_hz = previous.required_rate_hz or project.rate_hz
            project = replace(
                previous, inputs=project.inputs, sensors=project.sensors, rate_hz=rate_hz
            )
        return self.commit_project(project)

    def set_simulated(self, is_simulated: bool) -> str | None:
        """Read the simulated sensor if `is_simulated`, or else the board."""
        if is_simulated:
            project = self.sources.switch_to_replay(self.project)
        else:
            project = self.sources.switch_to_pins(self.project, "")
        return self.commit_project(self._find_similar_set(project) or project)

    def set_modality(self, modality: InputModality) -> str | None:
        """Continue with the last example set of `modality`, or start one."""
        previous = self.project.find_inactive_set(modality=modality)
        return self.commit_project(previous or self.sources.switch_modality(self.project, modality))

    def open_example_set(self, set_id: int) -> str | None:
        """Activate the inactive set with `set_id`, unless an earlier click already has."""
        project = self.project.find_inactive_set(set_id=set_id)
        return self.commit_project(project) if project else None

    def delete_example_set(self, set_id: int) -> str:
        """Remove the inactive set with `set_id`."""
        kept = tuple(item for item in self.project.inactive_sets if item.set_id != set_id)
        self.commit_project(replace(self.project, inactive_sets=kept))
        return "Removed the example set. Undo restores it."

    def open_project(self, source: Model | Path) -> str:
        """Load `source`. If its columns name no pins, the current inputs stay where compatible."""
        current = self.project
        project = merge_projects(load_project(source, current), current)
        has_same_count = len(project.channels) == len(current.channels)
        if (
            project.modality is current.modality
            and has_same_count
            and not (project.inputs or project.sensors or project.is_simulated)
        ):
            is_simulated = current.is_simulated and project.signal_format == current.signal_format
            project = replace(
                project, inputs=current.inputs, sensors=current.sensors, is_simulated=is_simulated
            )
        return " ".join([*project.notes, self.commit_project(project) or ""])

    def start_over(self) -> str | None:
        """Start an empty example set with the same source and classes."""
        project = self.project.without_examples(trigger=None)
        return self.commit_project(
            self.sources.switch_to_replay(project) if project.is_simulated else project
        )

    def add_class(self) -> str | None:
        """Add a class, named after an unused one of the recording if the sensor is simulated."""
        names: list[str] = []
        if replay := self.sources.replay:
            used_names = replay.map_classes(self.project).values()
            names = [name for name in replay.classes if name not in used_names]
        return self.commit_project(self.project.with_new_class(names))

    def remove_class(self, name: str) -> str | None:
        """Remove the class `name`, unless an earlier click already has."""
        if name not in self.project.classes:
            return None
        return self.commit_project(self.project.without_class(self.project.classes.index(name)))

    def delete_batch(self, batch_id: int) -> str | None:
        """Remove the batch with `batch_id`, unless an earlier click already has."""
        batches = [batch for batch in self.project.batches if batch.batch_id != batch_id]
        if len(batches) == len(self.project.batches):
            return None
        return self.commit_project(self.project.with_batches(batches))

    def set_segment_duration(self, duration_s: float | None) -> str | None:
        """Make each example last `duration_s` seconds, the recorded ones included."""
        modality, rate_hz = self.project.modality, self.project.rate_hz
        length, valid = round((duration_s or 0) * rate_hz), modality.get_valid_lengths(rate_hz)
        if length not in valid:
            raise InputError(
                f"A {modality.name} takes {valid[0] / rate_hz:g} to {valid[-1] / rate_hz:g} s."
            )
        self.commit_project(self.project.with_model_options().with_segment_length(length))
        if count := sum(len(batch.original_rows) < length for batch in self.project.batches):
            return (
                f"Extended {format_count(count, 'shorter example')} to this duration. "
                "Delete any whose movement was cut off."
            )
        return None

    def set_trigger(self, trigger: float | None) -> str | None:
        """Start segments at the motion `trigger`, in the inputs' units. None estimates it."""
        if trigger and not 1e-9 <= trigger <= 1e9:
            raise InputError("Give a trigger of 0 or more, or empty the box to have it estimated.")
        project = replace(self.project, trigger=trigger)
        return self.commit_project(project.with_segment_length(project.segment_length))

    def simulate_class(self, index: int) -> str | None:
        """Have the simulated sensor play an untaught example of the recording's class `index`."""
        if not (replay := self.sources.replay) or index >= len(replay.classes):
            return None
        if replay.play_test_example(name := replay.classes[index], self.project):
            return None
        return f"The recording has no untaught example of {quote_text(name)}, so this is no test."

    def report_button(
        self, class_index: int | None, press_id: float, duration_s: float = math.inf
    ) -> bool:
        """Pass `class_index`, `press_id` and `duration_s` to `PressTracker.handle_event`.

        Return whether there is a stream to record from.
        """
        if stream := self.sources.stream:
            self.presses.handle_event(class_index, press_id, stream.clock(), duration_s)
        return bool(stream)

    def poll(self) -> bool:
        """Read samples, record those of pending presses and train. Return whether to redraw."""
        previous, is_redraw_due = self.project, False
        self._train_if_idle()  # before reading too, in case the sensor fails
        if stream := self.sources.sync_stream(previous):
            has_samples = stream.poll(previous.trigger)
            is_redraw_due = (
                has_samples and time.monotonic() > self._last_redraw_s + _MIN_REDRAW_INTERVAL_S
            )
            self._recorder.record_presses(stream, self.presses.pending)
            self._train_if_idle()
        if is_redraw_due:
            self._last_redraw_s = time.monotonic()
        return is_redraw_due or self.project is not previous

    def stop(self) -> None:
        """Keep the batches, but show no prediction from a failed sensor or a stale model."""
        self.presses.cancel_all()
        if stream := self.sources.stream:
            stream.last_segment = None
        if self.project.is_stale:
            self._undo_stack.current = replace(self.project, model=None, is_stale=False)

    def _find_similar_set(self, project: Project, **attributes: object) -> Project | None:
        """If `project` is a new, empty set, return an inactive one like it with `attributes`."""
        if not project.is_empty or project.set_id == self.project.set_id:
            return None
        attributes |= {"modality": project.modality, "is_simulated": project.is_simulated}
        return self.project.find_inactive_set(**attributes)

    def _train_if_idle(self) -> None:
        """A board drops samples while it trains, which would corrupt a segment being recorded."""
        if not (self.project.modality.needs_contiguous_samples and self.presses.pending):
            self._undo_stack.current = train_project(self.project, self._connection)
