"""Opens a project's sample source: the board's pins, or a recording."""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..acquisition.sensor_settings import limit_rate
from ..acquisition.sensor_spec import SensorSpecs, format_sensor, parse_sensors
from ..acquisition.wiring import parse_pin_names
from ..boards.connection import Connection
from ..deployment.plan import check_inputs_match
from ..errors import InputError
from ..model import Model
from ..pins import Sampler
from ..pipeline.extractors import MODALITIES
from ..pipeline.extractors.modality import InputModality
from ..pipeline.recorded_sensors import attach_sensors
from .project import DEFAULT_MODALITY, Project
from .project_file import load_project
from .replay import ReplaySource, get_demo_recording
from .sample_stream import SampleSource, SampleStream


class SourceManager:
    """Keeps `stream` open on the source that the current project names, over `connection`.

    `sensor` and `rate_hz` are the user's options; a project's own sensors take precedence. The file
    or directory `replay_path` replaces the synthetic recording of each modality that can read it.
    All three default to None.
    """

    def __init__(
        self,
        connection: Connection,
        sensor: SensorSpecs = None,
        rate_hz: float | None = None,
        replay_path: Path | str | None = None,
    ) -> None:
        self._connection, self._sensor, self._rate_hz = connection, sensor, rate_hz
        self.replay_path, self.clock = replay_path, time.monotonic
        self._recordings: dict[InputModality, Project | None] = {}
        # In the modality that the file itself suggests
        self.recording = self._load_recording(DEFAULT_MODALITY) if replay_path else None
        if self.recording:
            self._recordings[self.recording.modality] = self.recording
        self.stream: SampleStream | None = None
        self._stream_config: object = None

    @property
    def replay(self) -> ReplaySource | None:
        """The open source, if it is the simulated sensor."""
        stream = self.stream
        return stream.source if stream and isinstance(stream.source, ReplaySource) else None

    def get_sensor(self, project: Project) -> SensorSpecs:
        """Return the sensors that `project` reads on the board."""
        return (project.sensors or self._sensor) if project.modality.accepts_sensor else None

    def attach_sensors(self, model: Model, project: Project) -> Model:
        """Return `model`, remembering the sensors that `project` reads."""
        sensors = parse_sensors(None if project.is_simulated else self.get_sensor(project))
        return attach_sensors(model, list(map(format_sensor, sensors)))

    def sync_stream(self, project: Project) -> SampleStream | None:
        """Return the stream for `project`, reopening it if the project's configuration changed.

        A configuration that raised InputError is not retried until it changes.
        """
        if project.stream_config != self._stream_config:
            self.close()
            try:
                self.stream = self._open_stream(project)
            except InputError:
                self._stream_config = project.stream_config
                raise
            self._stream_config = project.stream_config
        return self.stream

    def close(self) -> None:
        """Stop sampling. The next `sync_stream` reopens the source."""
        stream, self.stream, self._stream_config = self.stream, None, None
        if stream:
            stream.source.close()

    def switch_to_pins(
        self, project: Project, inputs: str, sensors: tuple[str, ...] | None = None
    ) -> Project:
        """Return `project` reading `inputs` and `sensors`, or a new set if its channels change.

        `inputs` are comma-separated pins. `sensors` are named parts, by default the project's.
        """
        sensors = project.sensors if sensors is None else sensors
        pins = parse_pin_names(inputs)
        modality = next(m for m in (project.modality, *MODALITIES) if m.accepts_pins(pins))
        has_simulated_examples = any(batch.simulated_class for batch in project.batches)
        is_simulation = project.is_simulated and (project.is_empty or has_simulated_examples)
        if is_simulation or modality is not project.modality:
            classes = Project.classes if project.is_simulated else project.classes
            project = Project.create_empty(modality, self._rate_hz, classes=classes)
        project = replace(project, inputs=", ".join(pins), sensors=sensors, is_simulated=False)
        if not (self._rate_hz or project.required_rate_hz):
            parts = parse_sensors(self.get_sensor(project))
            project = replace(project, rate_hz=limit_rate(parts, modality.default_rate_hz))
        self.close()
        if not (source := self._open_source(project)):
            return project
        source.close()
        channels = modality.fixed_channels or source.features
        accepts_any_names = project.is_from_file and not project.is_empty
        has_same_count = len(channels) == len(project.channels)
        if channels == project.channels or (accepts_any_names and has_same_count):
            return project
        return project.without_examples(channels=channels, is_from_file=False, trigger=None)

    def switch_to_replay(self, project: Project) -> Project:
        """Return `project` reading a recording, or a new set if its examples do not suit that."""
        recording = self._get_recording(project.modality)
        is_new = (
            project.inputs or project.sensors or (project.is_empty and not project.is_simulated)
        )
        if is_new or not self.can_replay(project):
            project = recording.without_examples(classes=recording.classes[:2])
        return replace(project, is_simulated=True, inputs="", sensors=())

    def can_replay(self, project: Project) -> bool:
        """Return whether the simulated sensor's recording could have supplied `project`."""
        recording = self._get_recording(project.modality)
        is_synthetic = self.is_synthetic(project.modality)
        return project.signal_format == recording.signal_format and (
            is_synthetic  # `ReplaySource.map_classes` refuses to add to real examples
            or all(
                not batch.is_synthetic and batch.simulated_class in ("", *recording.classes)
                for batch in project.batches
            )
        )

    def switch_modality(self, project: Project, modality: InputModality) -> Project:
        """Return an empty project of `modality`, with the source of `project` if that suits it.

        A simulated board with no inputs gets the simulated sensor.
        """
        has_inputs = project.inputs or project.sensors or self._sensor
        if project.is_simulated or (self._connection.board.is_simulated and not has_inputs):
            return self.switch_to_replay(Project.create_empty(modality))
        inputs = project.inputs if modality.accepts_pins(parse_pin_names(project.inputs)) else ""
        empty = Project.create_empty(modality, self._rate_hz, classes=project.classes)
        return self.switch_to_pins(empty, inputs, project.sensors)

    def is_synthetic(self, modality: InputModality) -> bool:
        """Return whether the simulated sensor plays built-in samples for `modality`."""
        if self.replay_path and modality not in self._recordings:
            self._recordings[modality] = None
            with suppress(InputError):
                if (recording := self._load_recording(modality)).modality is modality:
                    self._recordings[modality] = recording
        return not self._recordings.get(modality)

    def _get_recording(self, modality: InputModality) -> Project:
        recording = None if self.is_synthetic(modality) else self._recordings[modality]
        return recording or get_demo_recording(modality)

    def _load_recording(self, modality: InputModality) -> Project:
        recording = load_project(
            self.replay_path or "", Project.create_empty(modality, self._rate_hz)
        )
        if not recording.batches:
            raise InputError(
                f"{self.replay_path} holds no readings. "
                "Give --replay a table, or a directory of sounds."
            )
        return replace(recording, inactive_sets=())

    def _open_stream(self, project: Project) -> SampleStream | None:
        if not (source := self._open_source(project)):
            return None
        if not project.modality.fixed_channels:
            model = Model.create("perceptron", project.channels)
            try:
                check_inputs_match(model, source.features, bool(self.get_sensor(project)))
            except InputError:
                source.close()
                raise
        clock = self.clock if project.is_simulated else self._connection.board.get_time_s
        return SampleStream(project, source, clock)

    def _open_source(self, project: Project) -> SampleSource | None:
        if project.is_simulated:
            recording = self._get_recording(project.modality)
            if recording.signal_format != project.signal_format:
                raise InputError(
                    "These examples are from a recording that this studio was not given. "
                    "Start it with that recording, choose The board, or start over."
                )
            return ReplaySource(recording, self.clock, self.is_synthetic(project.modality))
        if not ((sensor := self.get_sensor(project)) or project.inputs):
            return None
        return Sampler(self._connection, project.inputs, sensor=sensor, rate=project.rate_hz)
