"""The Deploy button, and the user's confirmation to overwrite their own main.py."""

from ..acquisition.wiring import parse_output_names
from ..boards.connection import Connection
from ..deployment.board_directory import MAIN_PATH
from ..errors import InputError
from ..formatting import format_quoted_names, quote_text
from ..pins import DeploymentResult, Mqtt, deploy
from .project_model import require_complete_model
from .sensor_session import SensorSession


class Deployer:
    """Deploys the model of `session` to the board at `connection`.

    A confirmation is valid for one attempt, and only for the main.py content that prompted it.
    """

    def __init__(self, connection: Connection, session: SensorSession) -> None:
        self._connection, self._session = connection, session
        self.unconfirmed_main: bytes | None = None

    def deploy_model(
        self,
        outputs: str,
        *,
        inputs: str = "",
        mqtt: Mqtt | None = None,
        is_confirmed: bool = False,
    ) -> str:
        """Deploy with the comma-separated pins `outputs`, and return a message.

        `inputs` ("") names the pins that replace a simulated sensor. With `mqtt` (None) the board
        reports to a broker, and needs no outputs.
        `is_confirmed` (False) allows overwriting the main.py that stopped the previous attempt.
        """
        project, sources = self._session.project, self._session.sources
        confirmed_main = self.unconfirmed_main if is_confirmed else None
        self.unconfirmed_main, model = None, require_complete_model(project)
        inputs = inputs if project.is_simulated else project.inputs
        if not (inputs.strip() or sources.get_sensor(project)):
            raise InputError("A board that runs alone needs real inputs. Fill in its input pins.")
        if not (mqtt or parse_output_names(outputs)):
            raise InputError(f"Name a pin for each of {format_quoted_names(model.answer_names)}.")
        if project.modality.has_trigger and project.trigger is None:
            raise InputError(f"Give the motion trigger, or teach one {project.modality.name}.")

        def confirm_overwrite(warning: str) -> bool:
            if (main := self._connection.files.read(MAIN_PATH)) != confirmed_main:
                self.unconfirmed_main = main
                raise InputError(f"{warning} To agree, press Replace my main.py.")
            return True

        sources.close()
        result = deploy(
            model,
            self._connection,
            inputs=inputs,
            sensor=sources.get_sensor(project),
            outputs=outputs,
            rate=project.required_rate_hz,
            mqtt=mqtt,
            confirm=confirm_overwrite,
        )
        is_synthetic = any(batch.is_synthetic for batch in project.batches)
        message = _format_result(result) + " It learned from synthetic samples." * is_synthetic
        return message + (f" It reports to the broker as {quote_text(mqtt.name)}." if mqtt else "")


def _format_result(result: DeploymentResult) -> str:
    roles = ", ".join(
        f"{pin} {'shows the chance of' if pin.startswith('pwm') else 'is high for'} "
        + quote_text(label)
        for pin, label in zip(result.wiring.outputs, result.shows, strict=True)
        if pin != "-"
    )
    message = f"Deployed. From the board's next power-on, {roles or 'no pin shows its answer'}."
    if result.main_copy:
        message += f" Your main.py is kept as {result.main_copy}."
    if result.taught_copy:
        message += (
            f" What its buttons taught no longer applies, and is kept as {result.taught_copy}."
        )
    return message
