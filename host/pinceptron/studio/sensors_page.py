"""The widgets and figures of the sensors page."""

from base64 import b64decode
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bokeh.document import Document
from bokeh.models import Spacer

from pinceptron_device.novelty.detector import UNKNOWN

from ..errors import InputError
from ..figures.traces import TracePlot
from ..pipeline.extractors import MODALITIES
from ..pipeline.extractors.modality import HISTORY_S
from .class_cards import ClassCards
from .deploy_form import DeployForm
from .example_plots import ExamplePlots
from .example_viewer import render_batch
from .notifications import Notification
from .page import MODEL_TYPES, Page
from .page import SENSORS_MACROS as MACROS
from .project import Project
from .project_model import predict_segment, require_complete_model
from .replay import ReplaySource
from .sample_stream import SampleStream
from .sensor_picker import SensorPicker
from .sensor_session import SensorSession
from .storage import Storage
from .worker import Worker

_NO_INPUTS = Notification(
    "Choose a sensor, input pins or the simulated sensor first.", is_error=True
)


class SensorsPage(Page):
    """Shows `session` in `document`, edits it through `worker`, and saves to `storage`."""

    def __init__(
        self, document: Document, worker: Worker, session: SensorSession, storage: Storage
    ) -> None:
        super().__init__(document, worker, "sensors")
        self._session, self._deploy_form = session, DeployForm(self, session)
        self._drawn_project: Project | None = None
        self._drawn_replay: ReplaySource | None = None
        self._drawn_notification, self._drawn_sample_count = worker.notification, -1

        self._add_source_controls()
        self._add_training_controls()
        self._add_output_controls(storage)
        self._plots, self._traces = ExamplePlots(), TracePlot(HISTORY_S)
        self.add_figures(
            live=self._traces.plot,
            boundary=self._plots.boundary.plot,
            weights=self._plots.weights.plot,
        )

    def _add_source_controls(self) -> None:
        session, labels = self._session, [f"{modality.name.title()}s" for modality in MODALITIES]
        self._modality = self.add_radio_group(
            "modality", labels, lambda index: session.set_modality(MODALITIES[index])
        )
        self._source = self.add_radio_group(
            "source", ["The board", "Simulated sensor"], session.set_simulated
        )
        self._recording, self._sensor_picker = (
            self.add_text("recording"),
            SensorPicker(self, session),
        )
        inputs = self.add_text_input("inputs", "Input pins")
        self._inputs = self.bind_handler(inputs, session.set_inputs)
        self._duration = self.bind_handler(
            self.add_number_input("duration", "Seconds an example"), session.set_segment_duration
        )
        self._trigger = self.bind_handler(
            self.add_number_input("trigger", "Motion trigger", placeholder="automatic"),
            session.set_trigger,
        )

    def _add_training_controls(self) -> None:
        session = self._session
        self._cards = ClassCards(self, session)
        self._instructions, self._prediction, self._simulate = map(
            self.add_text, ("instructions", "prediction", "simulate")
        )
        # sensors.js sends its messages by setting the tags of these two.
        self.add_widget("presses", Spacer()).on_change("tags", self._handle_press)
        self.add_widget("requests", Spacer()).on_change("tags", self._handle_request)
        self.add_button("add_class", "Add class", session.add_class)
        self._ignore = self.add_button(
            "ignore",
            "Add sounds to ignore",
            partial(session.apply_edit, Project.with_ignored_class),
        )
        self.add_button("undo", "Undo", session.undo)
        self.add_button("redo", "Redo", session.redo)
        self.add_button("clear", "Start over", session.start_over)
        self._model_type = self.add_model_type_group(lambda name: self._retrain(model_type=name))
        self._rejection = self.add_radio_group(
            "rejection",
            ["Nearest class", "Unknown"],
            lambda index: self._retrain(can_reject=bool(index)),
        )

    def _add_output_controls(self, storage: Storage) -> None:
        session = self._session
        add_save_button = partial(self.add_button, needs_board=False)
        self._save_examples = add_save_button(
            "save_examples", "", lambda: storage.save_examples(session.project)
        )
        add_save_button(
            "save_model",
            "Save model",
            lambda: storage.save_model(
                session.sources.attach_sensors(
                    require_complete_model(session.project), session.project
                )
            ),
        )
        self._example_sets, self._viewer = map(self.add_text, ("example_sets", "viewer"))

    def update_widgets(self) -> None:
        """Redraw the live parts, and the rest if the project has changed."""
        session, notification = self._session, self.worker.notification
        project, stream, replay = session.project, session.sources.stream, session.sources.replay
        if stream and (self.worker.is_disconnected or stream.config != project.stream_config):
            stream = None  # the worker has not reopened it yet
        # After a new error, redraw everything to revert the input that was rejected.
        is_rejected = notification.is_error and notification is not self._drawn_notification
        previous = None if is_rejected else self._drawn_project
        if project is not previous or replay is not self._drawn_replay:
            self._update_controls(project, previous)
            self._cards.update_batches(project, previous, replay)
        self._drawn_project, self._drawn_notification = project, notification
        self._drawn_replay = replay
        self._plots.update_project(project, stream)
        self._update_live_widgets(project, stream)
        self._simulate.text = MACROS.render_simulate_buttons(replay.classes if replay else ())
        self._recording.visible = bool(replay)
        self._recording.text = MACROS.render_recording(replay, session.sources.replay_path)
        self._deploy_form.update_widgets(project)

    def _update_controls(self, project: Project, previous: Project | None) -> None:
        modality = project.modality
        self._modality.active = MODALITIES.index(modality)
        self._source.active = int(project.is_simulated)
        self._inputs.update(
            visible=not project.is_simulated, placeholder=f"such as {modality.example_pins}"
        )
        if not previous or previous.inputs != project.inputs:
            self._inputs.value = project.inputs
        self._duration.update(
            visible=len(modality.get_valid_lengths(project.rate_hz)) > 0,
            value=project.segment_length / project.rate_hz,
        )
        self._trigger.update(visible=modality.has_trigger, value=project.trigger)
        self._sensor_picker.update_widgets(project, previous)
        self._ignore.visible = bool(modality.clip_directory) and UNKNOWN not in project.classes
        self._model_type.active = MODEL_TYPES.index(project.model_type)
        self._rejection.active = int(project.can_reject)
        self._save_examples.label = "Save WAVs" if modality.clip_directory else "Save CSV"
        self._instructions.text = MACROS.render_instructions(project)
        self._example_sets.text = MACROS.render_example_sets(project.inactive_sets)

    def _update_live_widgets(self, project: Project, stream: SampleStream | None) -> None:
        segment = stream.last_segment if stream else None
        prediction = predict_segment(project, segment) if segment else None
        self._prediction.text = MACROS.render_prediction(
            project, prediction, stream, self._cards.shadowed_classes, self.worker.is_disconnected
        )
        self._cards.update_meters(project, prediction)
        self._plots.update_cursor(project, segment, prediction)
        self._traces.plot.visible = bool(stream)
        if stream and stream.sample_count != self._drawn_sample_count and len(stream.trace.rows):
            self._drawn_sample_count = stream.sample_count
            self._traces.set_samples(*stream.trace)

    def _retrain(self, **changes: Any) -> str | None:
        return self._session.apply_edit(lambda project: project.with_model_options(**changes))

    def _handle_press(self, _name: str, old: list[Any], new: list[Any]) -> None:
        index, press_id, duration_s = new
        if self.worker.is_disconnected or index >= len(self._session.project.classes):
            return
        if not self._session.report_button(index if index >= 0 else None, press_id, duration_s):
            self.worker.notify(_NO_INPUTS)
        elif old[1:2] != [press_id]:
            self.worker.submit_job(lambda: None)  # wakes the worker, so that it polls at once

    def _handle_request(self, _name: str, _old: list[Any], new: list[Any]) -> None:
        _, action, *arguments = new
        if action == "view":  # needs no board, and concerns this tab alone
            self._viewer.text = render_batch(self._session.project, *arguments)
            return
        handlers: Any = {
            "open_set": self._session.open_example_set,
            "delete_set": self._session.delete_example_set,
            "delete": self._session.delete_batch,
            "simulate": self._session.simulate_class,
            "open": self._open_upload,
        }
        self.worker.submit_job(partial(handlers[action], *arguments))

    def _open_upload(self, name: str, base64_data: str | None) -> str:
        if base64_data is None:
            raise InputError(f"{name} is too large for the studio. Train a model, and open that.")
        with TemporaryDirectory() as directory:
            (path := Path(directory, Path(name).name)).write_bytes(b64decode(base64_data))
            try:
                return f"Opened {name}. {self._session.open_project(path)}".replace(str(path), name)
            except InputError as error:
                raise InputError(str(error).replace(str(path), name)) from None
