"""Writes a deployment's files to a board, checks that it starts, and only then commits it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pinceptron_device.gpio.chips import has_microphone
from pinceptron_device.training.replay_buffer import EXAMPLES_SECTION

from ..acquisition.user_modules import UserModule, merge_imports
from ..acquisition.wiring import Wiring
from ..boards.connection import Connection
from ..boards.repl import BUSY_MARKER
from ..errors import InputError, LinkLostError, PinceptronError, RemoteError
from ..toolchain.module_graph import PACKAGE
from .board_directory import DIRECTORY, MAIN_PATH, BoardDirectory
from .low_confidence import plan_low_confidence_file
from .plan import DeploymentPlan
from .pruned_package import install_pruned_package
from .task_index import Task, TaskIndex

_CHECK_STARTUP = f"""print({BUSY_MARKER!r})
from {PACKAGE}.standalone import create_controller
data=_j.loads(data);controller=create_controller(data)
from {PACKAGE}.startup_check import check_startup
result=check_startup(controller,data)"""
_SMALL_HEAP_BYTES = 200_000  # a plain ESP32 and a Pico W have less, and must save some for MQTT
# Of ESP-IDF's heap. Joining takes 7 KB, native code up to 4 KB, and Wi-Fi's frames the rest.
_NETWORK_BYTES, _I2S_BYTES = 22_000, 13_300
_I2S_BUFFER_MS = 64  # half the usual length, which saves 8 KB
_MEMORY_HINT = "Use a smaller model, fewer classes or shorter windows, or free RAM in boot.py."


@dataclass(frozen=True)
class DeploymentResult:
    """The result of `deploy`. Its fields, except `wiring`, are keys of `deploy --json`."""

    board: str
    wiring: Wiring
    features: tuple[str, ...]
    classes: tuple[str, ...]
    span: tuple[float, ...] | None  # each regression output's values at 0% and 100% duty
    resumed: bool  # whether it continues from the examples that the board had been taught
    main_copy: str | None  # the path on the board of the copy of the user's own main.py
    is_main_copy_restorable: bool  # false for an edited copy of the generated main.py
    taught_copy: str | None  # the path of the taught model that this deployment displaced
    taught_copy_reason: str | None  # why that model's examples no longer apply
    shows: tuple[str, ...]  # the label that each output indicates
    rate: float | None  # in Hz; None for the board's default
    fault_pin: str | None
    sensors: tuple[str, ...]  # each as `--sensor` takes it, with a part's wiring
    mqtt_topic: str | None  # the prefix of the board's topics
    interval_s: int | None  # between two wakes of a board that sleeps
    wake_pins: tuple[int, ...] | None  # the buttons that end a deep sleep; None without one


def install_plan(
    plan: DeploymentPlan,
    connection: Connection,
    forget: bool,
    confirm: Callable[[str], bool],
    report: Callable[[str], None],
) -> DeploymentResult:
    """Deploy `plan` through `connection`. `forget`, `confirm` and `report` are as for `deploy`."""
    directory, settings = BoardDirectory(connection.files), plan.to_settings()
    warning = f"This replaces the {MAIN_PATH} on {connection.board.name}, keeping a copy."
    if directory.has_custom_main and not confirm(warning):
        raise InputError(f"The board has a {MAIN_PATH} of its own. To replace it, add --yes.")

    # A taught model on the board is resumed, duplicated by the new model, or displaced.
    index = TaskIndex(directory)
    task = Task.from_settings(settings, plan.model if plan.is_pretrained else None)
    matches = index.find_matches(task) if plan.wiring.teach else []
    resumed_path, duplicate_path = matches[-1] if matches and not forget else None, None
    has_examples = EXAMPLES_SECTION in plan.model.sections
    if resumed_path and has_examples and not index.has_new_examples(resumed_path, plan.model):
        resumed_path, duplicate_path = None, resumed_path
    displaced_path = index.active_path if index.active_path != resumed_path else None
    if displaced_path and not index.has_new_examples(displaced_path, plan.model):
        displaced_path = None

    paths, contents = _plan_files(plan, directory, forget, resumed_path)
    is_continued = bool(resumed_path) and resumed_path == index.active_path
    settings |= paths | {"least_sure": None}
    if not plan.sleep:  # these examples would cost a flash write at each wake
        settings["least_sure"] = plan_low_confidence_file(directory, plan, is_continued)
    if plan.mqtt and connection.identity.free_bytes < _SMALL_HEAP_BYTES:
        _limit_memory_use(settings, plan, connection.identity.machine.endswith("ESP32"))
    if settings.get("prunes_code") and plan.model.feature_extractor.traits.computes_features:
        settings["code"] = directory.allocate_path("code", ".d")
        settings["build_id"] = connection.package.build_id
    if plan.mqtt:
        earlier_path = directory.find_file((directory.settings.get("mqtt") or {}).get("discovery"))
        discovery = connection.files.read(earlier_path) if earlier_path else b""
        for role, data in plan.mqtt.create_files(
            plan.model, len(plan.wiring.teach), discovery, plan.sleep and plan.sleep.expiry_s
        ).items():
            settings["mqtt"][role] = directory.allocate_path(role, ".bin")
            contents[settings["mqtt"][role]] = data
    report("Copying the model and its settings" + ", and joining Wi-Fi" * bool(plan.mqtt))
    _write_and_check(connection, plan, contents, settings, resumed_path)

    reason = None
    if displaced_path:
        reason = task.find_conflict(index.tasks[displaced_path]) or "other examples replace them"
        reason = "of --forget" if forget else reason if plan.wiring.teach else "there is no --teach"
    if settings["taught"]:
        index.add(settings["taught"], task)
    index.write()
    main_copy = directory.back_up_main()
    settings["replaced"] = directory.find_replaced_main() if directory.is_deployed else main_copy
    directory.commit(settings)
    if duplicate_path:
        directory.files.remove(duplicate_path)
    if forget:
        for path in (path for path in matches if path != displaced_path):
            index.move_to_backup(path)
        displaced_path = displaced_path and index.move_to_backup(displaced_path)
    return DeploymentResult(
        board=connection.board.name,
        wiring=plan.wiring,
        features=plan.features,
        classes=plan.model.classes,
        span=plan.span,
        resumed=bool(resumed_path),
        main_copy=main_copy,
        is_main_copy_restorable=main_copy == settings["replaced"],
        taught_copy=displaced_path,
        taught_copy_reason=reason,
        shows=plan.output_labels,
        rate=plan.rate,
        fault_pin=plan.wiring.fault_pin,
        sensors=plan.describe_sensors(),
        mqtt_topic=plan.mqtt.topic if plan.mqtt else None,
        interval_s=plan.sleep.interval_s if plan.sleep else None,
        wake_pins=plan.sleep.wake_pins if plan.sleep else None,
    )


def _limit_memory_use(settings: dict[str, Any], plan: DeploymentPlan, is_plain_esp32: bool) -> None:
    """Change the `settings` of `plan` so that it fits a small heap beside Wi-Fi."""
    if plan.model.feature_extractor.traits.computes_features:
        settings["least_sure"] = None
    if is_plain_esp32:
        settings["defers_training"] = True
        microphone_bytes = _I2S_BYTES * has_microphone(plan.wiring.inputs)
        settings["mqtt"]["reserve_bytes"] = _NETWORK_BYTES + microphone_bytes
        settings["microphone_buffer_ms"] = _I2S_BUFFER_MS
        settings["prunes_code"] = not (plan.sleep or _uses_package(plan))  # it would delay a wake


def _uses_package(plan: DeploymentPlan) -> bool:
    """Return whether the user's code in `plan` may call any function of the device package."""
    modules = [each for each in (*plan.wiring.sensors, plan.hook) if isinstance(each, UserModule)]
    sources = [*(module.source for module in modules), *merge_imports(modules).values()]
    return any(PACKAGE.encode() in source for source in sources)


def _plan_files(
    plan: DeploymentPlan, directory: BoardDirectory, forget: bool, resumed_path: str | None
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Return the paths that go in the settings, and the contents of the files to write."""
    wiring, model = plan.wiring, plan.model
    paths: dict[str, Any] = dict.fromkeys(("model", "sensor", "taught"))
    contents = {}

    def add_file(key: str, role: str, suffix: str, data: bytes) -> None:
        paths[key] = directory.allocate_path(role, suffix)
        contents[paths[key]] = data

    has_examples = EXAMPLES_SECTION in model.sections
    if wiring.teach:
        paths["taught"] = resumed_path or directory.allocate_path("taught", ".model")
    if wiring.teach and has_examples and not forget:
        if not resumed_path:
            contents[paths["taught"]] = model.to_bytes()
    elif plan.is_pretrained:
        needs_sample = wiring.teach and not has_examples  # which fine-tuning replays
        pretrained = model if needs_sample else model.without_examples()
        add_file("model", "given", ".model", pretrained.to_bytes())
    sensor_files = [sensor for sensor in wiring.sensors if isinstance(sensor, UserModule)]
    modules = merge_imports(filter(None, [*sensor_files, plan.hook]))
    modules_path = directory.allocate_path("modules", ".d")
    if len(sensor_files) == len(wiring.sensors) == 1:  # which a board reads with less heap
        add_file("sensor", "sensor", ".py", sensor_files[0].source)
    elif wiring.sensors:
        paths["sensor"] = list(plan.driver_settings)
        for index, sensor in enumerate(wiring.sensors):
            if isinstance(sensor, UserModule):
                modules[f"sensor-{index}.py"] = sensor.source
                paths["sensor"][index] = f"{modules_path}/sensor-{index}.py"
    if modules:
        paths["modules"] = modules_path
        contents |= {f"{modules_path}/{name}": data for name, data in modules.items()}
    if plan.hook:
        add_file("on_change", "hook", ".py", plan.hook.source)
    return paths, contents


def _write_and_check(
    connection: Connection,
    plan: DeploymentPlan,
    contents: dict[str, bytes],
    settings: dict[str, Any],
    resumed_path: str | None,
) -> None:
    """Write `contents`, and start `settings` on an empty heap. A failure removes the files."""
    files, repl = connection.files, connection.repl
    files.make_directory(DIRECTORY)
    try:
        files.write_tree(contents)
        if "code" in settings:
            install_pruned_package(connection, settings, plan.model.feature_extractor.traits)
        repl.soft_reset()
        try:
            encoded = json.dumps(settings, ensure_ascii=False).encode()
            network_error = repl.run(_CHECK_STARTUP, encoded)
        finally:
            repl.soft_reset()
        if plan.mqtt and network_error:
            raise InputError(
                f"{connection.board.name} cannot connect ({' '.join(network_error.split())}), so "
                f"it keeps its earlier program. {plan.mqtt.explain_failure(network_error)}"
            )
    except PinceptronError as error:
        if not isinstance(error, LinkLostError):
            for path in filter(None, [*contents, settings.get("modules"), settings.get("code")]):
                files.remove_tree(path)
        if not isinstance(error, RemoteError):
            raise
        hints = [_MEMORY_HINT] if error.exception_name == "MemoryError" else []
        hints += [f"--forget starts without {resumed_path}."] if resumed_path else []
        raise InputError(
            f"The program cannot start on {connection.board.name} "
            f"({error.exception_name}: {error.exception_message}), "
            f"so the board keeps its earlier program. {' '.join(hints)}".rstrip()
        ) from None
