"""The sensors page's form for deploying its model."""

from bokeh.models import PasswordInput

from ..errors import InputError
from ..pins import Mqtt
from .deployer import Deployer
from .page import SENSORS_MACROS as MACROS
from .page import Page, apply_style
from .project import Project
from .sensor_session import SensorSession


class DeployForm:
    """The widgets on `page` that deploy the model of `session`."""

    def __init__(self, page: Page, session: SensorSession) -> None:
        self._deployer = Deployer(page.worker.connection, session)
        self._inputs = page.add_text_input("deploy_inputs", "")
        self._outputs = page.add_text_input("outputs", "")
        self._wifi = page.add_text_input("wifi", "Wi-Fi network")
        self._url = page.add_text_input("broker", "MQTT broker", placeholder="mqtt://USER@HOST")
        self._name = page.add_text_input("device_name", "Device name", placeholder="such as washer")
        self._wifi_password, self._password = (
            page.add_widget(name, apply_style(PasswordInput(title=title)))
            for name, title in (
                ("wifi_password", "Wi-Fi password"),
                ("password", "Broker password"),
            )
        )
        page.add_button("deploy", "Deploy", self._deploy_model)
        self._confirm = page.add_button(
            "confirm", "Replace my main.py", lambda: self._deploy_model(is_confirmed=True)
        )
        self._result, self._message = page.add_text("deployment"), ""

    def update_widgets(self, project: Project) -> None:
        """Ask for the pins that `project` needs, and show the last deployment's."""
        labels = project.model.answer_names if project.model else project.labels
        self._inputs.update(
            title=f"Input pins on the board, for: {', '.join(project.channels[:12])}",
            placeholder=f"such as {project.modality.example_pins}",
            visible=project.is_simulated,
        )
        self._outputs.title = f"Output pins, in this order: {', '.join(labels)}"
        self._confirm.visible = self._deployer.unconfirmed_main is not None
        self._result.text = MACROS.render_deployment(self._message)

    def _deploy_model(self, *, is_confirmed: bool = False) -> str:
        self._message = self._deployer.deploy_model(
            self._outputs.value,
            inputs=self._inputs.value,
            mqtt=self._read_mqtt(),
            is_confirmed=is_confirmed,
        )
        return self._message

    def _read_mqtt(self) -> Mqtt | None:
        """The passwords stay in this tab's widgets, and reach no file but the board's."""
        values = self._url.value.strip(), self._wifi.value, self._name.value.strip()
        if any(values) and not all(values):
            raise InputError(
                "MQTT needs a Wi-Fi network, a broker and a device name. Fill in each."
            )
        return (
            Mqtt(*values, self._wifi_password.value, self._password.value) if all(values) else None
        )
