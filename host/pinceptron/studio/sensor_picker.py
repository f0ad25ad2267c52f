"""The sensors page's list of named parts, with a box for the chosen one's pins and options."""

from bokeh.models import Select

from ..acquisition.sensor_catalog import SENSOR_TYPES
from .page import Page, apply_style
from .project import Project
from .sensor_session import SensorSession


class SensorPicker:
    """The widgets on `page` that set the first sensor of `session`. Any others stay."""

    def __init__(self, page: Page, session: SensorSession) -> None:
        self._session = session
        choices = [("", "none"), *((name, part.title) for name, part in SENSOR_TYPES.items())]
        self._name = page.add_widget("sensor", apply_style(Select(title="Sensor", options=choices)))
        self._options = page.add_text_input("sensor_options", "Its pins and options")
        page.bind_handler(self._name, self._set_name)
        page.bind_handler(self._options, self._set_options)
        self._chosen_name = ""  # stays after a failure, so that the user can give its pins

    def update_widgets(self, project: Project, previous: Project | None) -> None:
        """Show the sensor of `project`, if it differs from that of `previous`."""
        name, _, options = "".join(project.sensors[:1]).partition(":")
        if (previous and previous.sensors != project.sensors) or not self._chosen_name:
            self._chosen_name, self._options.value = name, options
        part = SENSOR_TYPES.get(self._chosen_name)
        is_available = project.modality.accepts_sensor and not project.is_simulated
        self._name.update(value=self._chosen_name, visible=is_available)
        self._options.visible = is_available and bool(part)
        self._options.placeholder = ",".join(f"{pin}=" for pin in part.pins) if part else ""

    def _set_name(self, name: str) -> str | None:
        self._chosen_name = name
        return self._set_options("")

    def _set_options(self, options: str) -> str | None:
        project, name = self._session.project, self._chosen_name
        first = (f"{name}:{options.strip().removeprefix(':')}".removesuffix(":"),) if name else ()
        return self._session.set_inputs(project.inputs, (*first, *project.sensors[1:]))
