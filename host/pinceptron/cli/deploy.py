"""The `pinceptron deploy` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..errors import InputError
from . import options
from .terminal import (
    open_progress,
    open_progress_with_confirmation,
    print_json,
    print_stderr,
    read_password,
)

if TYPE_CHECKING:
    from ..pins import DeploymentResult, Mqtt


def deploy(
    model_path: Annotated[
        Path | None, Argument(metavar="[MODEL]", help="A stored model; --teach needs none.")
    ] = None,
    board: options.Board = None,
    outputs: Annotated[
        str,
        Option(
            metavar="PINS",
            help="A pin for each class (- for none), or one for the second of two. "
            "pwm15 shows a probability or a regression's value.",
        ),
    ] = "",
    inputs: options.Inputs = "",
    sensor: options.Sensor = None,
    teach: Annotated[
        str, Option(metavar="PINS", help="A button to ground for each class, such as 10,11.")
    ] = "",
    classes: options.Classes = "",
    model_type: Annotated[
        str | None,
        Option(
            "--model", help="What buttons teach: perceptron, adaline, mlp or [default: logistic]"
        ),
    ] = None,
    span: Annotated[
        str | None, Option(metavar="LOW,HIGH", help="A regression's 0% and 100% duty.")
    ] = None,
    rate: Annotated[
        float | None,
        Option(help="Samples per second. [default: 100; with digital inputs, each edge]"),
    ] = None,
    window: options.Window = None,
    stride: options.Stride = None,
    trigger: options.Trigger = None,
    steady: options.Steady = None,
    unknown: options.Unknown = False,
    tolerance: options.Tolerance = None,
    confidence: options.Confidence = None,
    unknown_pin: Annotated[
        str, Option(metavar="PIN", help='High while the answer is "unknown".')
    ] = "",
    fault_pin: Annotated[
        str, Option(metavar="PIN", help="High while the board cannot read or decide.")
    ] = "",
    on_change: Annotated[
        Path | None,
        Option(
            metavar="F.py", help="A module whose on_change(answer) is called with each new answer."
        ),
    ] = None,
    wifi: Annotated[
        str | None,
        Option(
            metavar="SSID",
            help="The network to join. Its password is asked for, or read from "
            "PINCEPTRON_WIFI_PASSWORD.",
        ),
    ] = None,
    mqtt: Annotated[
        str | None,
        Option(
            metavar="URL",
            help="The broker to report to: mqtt://USER@HOST:PORT, or mqtts:// for TLS. "
            "A USER's password is asked for, or read from PINCEPTRON_MQTT_PASSWORD.",
        ),
    ] = None,
    name: Annotated[
        str | None, Option(help="The board's name in topics and Home Assistant.")
    ] = None,
    mqtt_ca: Annotated[
        Path | None, Option(metavar="F.pem", help="The authority of the broker's certificate.")
    ] = None,
    remote_teach: Annotated[
        bool, Option("--remote-teach", help="Give Home Assistant a button for each class.")
    ] = False,
    min_interval: Annotated[
        float, Option(metavar="S", help="Seconds between two numbers for --mqtt and --on-change.")
    ] = 1,
    every: Annotated[
        str | None,
        Option(metavar="TIME", help="Decide once in 30s, 5m or 2h, and sleep in between."),
    ] = None,
    hold: options.Hold = None,
    vote: options.Vote = None,
    forget: Annotated[
        bool, Option("--forget", help="Back up what was taught, and start from scratch.")
    ] = False,
    undo: Annotated[
        bool, Option("--undo", help="Stop running standalone, and restore your main.py.")
    ] = False,
    yes: Annotated[
        bool, Option("--yes", "-y", help="Replace your main.py without asking.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Make the board read, decide and drive its pins from power-on."""
    from .. import pins
    from ..model import Model
    from ..pipeline.companion import describe_missing_rows

    if undo:
        has_pins = outputs or inputs or sensor or teach or fault_pin
        if model_path or has_pins or on_change or wifi or mqtt or every or forget:
            raise InputError("--undo takes no model and no pins. Give it with --board alone.")
        return _undo_deployment(board, as_json)
    model = Model.load(model_path) if model_path else None
    if model_path and model and teach:
        for message in describe_missing_rows(model, model_path):
            print_stderr(message)
    novelty_options = options.create_novelty_options(False, tolerance, confidence) or unknown
    signals = pins.Signals(
        window, stride, novelty_options, unknown_pin, trigger, hold, vote, steady
    )
    mqtt_options = _create_mqtt_options(mqtt, wifi, name, mqtt_ca, remote_teach)
    with open_progress_with_confirmation(yes) as (show_progress, confirm):
        result = pins.deploy(
            model,
            board,
            outputs=outputs,
            inputs=inputs,
            sensor=sensor,
            teach=teach,
            classes=classes,
            kind=model_type,
            span=None if span is None else options.parse_number_list(span, float, "--span"),
            rate=rate,
            signals=signals,
            fault_pin=fault_pin,
            on_change=on_change,
            mqtt=mqtt_options,
            min_interval_s=min_interval,
            every=every,
            forget=forget,
            confirm=confirm,
            report=show_progress,
        )
    if as_json:
        wiring = {"outputs": result.wiring.outputs, "teach": result.wiring.teach}
        print_json({key: value for key, value in vars(result).items() if key != "wiring"} | wiring)
    else:
        _print_text(result, remote_teach)


def _create_mqtt_options(
    url: str | None, wifi: str | None, name: str | None, ca_path: Path | None, remote_teach: bool
) -> Mqtt | None:
    from ..deployment.mqtt import BROKER_PASSWORD_VARIABLE, WIFI_PASSWORD_VARIABLE, Broker, Mqtt

    if (url, wifi, name, ca_path, remote_teach) == (None, None, None, None, False):
        return None
    if url is None or wifi is None or name is None:
        raise InputError("MQTT needs all of --wifi SSID, --mqtt mqtt://HOST and --name NAME.")
    user = Broker.parse(url).user
    wifi_password = read_password(WIFI_PASSWORD_VARIABLE, f"Password of the network {wifi!r}")
    password = read_password(BROKER_PASSWORD_VARIABLE, f"Password of {user!r}") if user else None
    return Mqtt(url, wifi, name, wifi_password, password, ca_path, remote_teach)


def _print_text(result: DeploymentResult, remote_teach: bool) -> None:
    from pinceptron_device.storage.backups import MAX_BACKUP_COUNT

    wiring = result.wiring
    print(f"Deployed. From power-on, {result.board} reads {', '.join(result.features)}.")
    for sensor in result.sensors:
        print(f"  It uses the sensor {sensor}.")
    span = result.span or ()
    for pin, low, high in zip(wiring.outputs, span[::2], span[1::2], strict=False):
        if pin != "-":
            print(f"  {pin} goes from 0% at {low:.4g} to 100% at {high:.4g} (--span).")
    for output, label in zip(wiring.outputs, result.shows, strict=False):
        if output != "-":
            meaning = "shows the probability of" if output.startswith("pwm") else "is high for"
            print(f"  {output} {meaning} {label!r}.")
    if result.fault_pin:
        print(f"  {result.fault_pin} is high while it cannot read or decide.")
    if result.mqtt_topic:
        print(f"  It has reached the broker, and publishes to {result.mqtt_topic}/state.")
    elif not set(wiring.outputs) - {"-"}:
        print("  No pin shows its answer (--outputs), but `pinceptron watch` does.")
    if result.interval_s:
        _print_sleep(result)
    if remote_teach:
        print("  Home Assistant shows a button to teach each class.")
    buttons = [button for button in wiring.teach if button != "-"]
    for button, label in zip(buttons, result.classes, strict=False):
        print(f"  Hold {button} to teach {label!r}.")
    if len(buttons) > 1:
        print("  Hold two buttons for 3 seconds, and let go, to forget everything.")
        print(f"  It keeps the last {MAX_BACKUP_COUNT} forgotten models, for `pull --from`.")
    if result.resumed:
        print("It goes on from what it was taught. --forget starts afresh.")
    if result.taught_copy:
        print(f"Its earlier examples no longer apply, because {result.taught_copy_reason}.")
        print(f"  `pinceptron pull --from {result.taught_copy}` fetches them.")
    if result.main_copy:
        undo_hint = " `deploy --undo` puts it back." * result.is_main_copy_restorable
        print(f"Your main.py is kept as {result.main_copy}.{undo_hint}")


def _print_sleep(result: DeploymentResult) -> None:
    from ..boards.repl import AWAKE_AFTER_RESET_S

    print(f"  It decides every {result.interval_s} seconds, and sleeps in between.")
    if result.wake_pins is not None:
        print(f"  To reach it, press RST or EN: it then stays awake for {AWAKE_AFTER_RESET_S} s.")
    if result.wake_pins:
        print(f"  A button on pin {' or '.join(map(str, result.wake_pins))} wakes it for teaching.")


def _undo_deployment(board: str | None, as_json: bool) -> None:
    from ..pins import undo_deploy

    with open_progress() as show_progress:
        result = undo_deploy(board, report=show_progress)
    if as_json:
        return print_json(vars(result))
    print(f"{result.board} no longer runs alone." + " Your main.py is back." * result.restored)
    if result.edited_main_copy:
        print(f"The generated main.py with your edits is kept as {result.edited_main_copy}.")
    if result.taught_copies:
        print("What it was taught is still there for `pinceptron pull`.")
