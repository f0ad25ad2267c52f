"""The entry point of a deployed main.py. All that differs between boards is in SETTINGS."""

import gc
import json
import os
import sys

import machine

from .core.manifest import LOADER_MODULES, STARTUP_MODULES, TRAINING_MODULES
from .core.protocols import Controller, Settings
from .core.viper import Any, const
from .runtime.unloading import TRAINING_MARKER, unload_modules

SETTINGS = "pinceptron/settings.json"
# Teaching sounds nearly fills an ESP32. Collecting this often leaves a block for training intact.
_ESP32_GC_THRESHOLD_BYTES = const(2000)
_SHARED_MODULE_COUNT = const(3)  # the package itself, this module and module_unloader


def read_settings() -> Settings:
    """Return the deployment's settings."""
    try:
        stream = open(SETTINGS)
    except OSError:
        stream = open(SETTINGS + ".draft")  # on FAT, a power loss during a rename leaves only this
    with stream:
        return json.load(stream)


def create_controller(settings: Settings) -> Controller:
    """Return the Controller for `settings`, and unload the modules that only start-up needs."""
    is_outdated = "code" in settings and not _select_pruned_package(settings)
    from .core.heap import CompactHeap

    mqtt: Any = settings.get("mqtt")
    tls = None
    with CompactHeap():
        if (settings["teach"] or mqtt) and sys.platform == "esp32":
            gc.threshold(_ESP32_GC_THRESHOLD_BYTES)
        if mqtt:
            from .runtime.mqtt.network_startup import start_network

            tls = start_network(mqtt)
        from .runtime.startup import create_supervised_controller

        controller = create_supervised_controller(settings)
    unload_modules(STARTUP_MODULES if settings["teach"] else STARTUP_MODULES + LOADER_MODULES)
    if is_outdated:
        controller.faults.report("upgrade", "low on memory since the upgrade: deploy again")
    if settings.get("defers_training"):
        unload_modules(TRAINING_MODULES)  # some of which an untrained model has needed
    if mqtt:
        del CompactHeap, create_supervised_controller  # which keep their modules in the heap
        gc.collect()
        from .runtime.mqtt.mqtt_client import MqttClient
        from .runtime.mqtt.mqtt_publisher import MqttPublisher

        MqttPublisher(MqttClient(mqtt, tls), controller, settings)
    return controller


def _select_pruned_package(settings: Settings) -> bool:
    """Import all further modules from the deployment's own directory, `settings["code"]`.

    Their identifiers differ from the complete package's, so the two cannot be mixed. That package
    stays if boot.py or a failed training has loaded more of it. It also stays if it has been
    upgraded since the deployment, and only then is the result False.
    """
    package: Any = sys.modules["pinceptron_device"]
    with open(package.__path__ + "/installed") as stamp:
        if not stamp.read().startswith(settings["build_id"]):
            return False
    if sum(name.startswith(package.__name__) for name in sys.modules) == _SHARED_MODULE_COUNT:
        package.__path__ = settings["code"]
    return True


def main():
    """Run the deployment until Ctrl-C."""
    settings = read_settings()
    if settings.get("every"):
        from .runtime.sleep.duty_cycle import DutyCycle

        return DutyCycle(settings).run(create_controller)
    training_error = _finish_deferred_training(settings) if settings["teach"] else None
    controller = create_controller(settings)
    if training_error:
        controller.faults.report("training", training_error)
    supervisor: Any = controller.supervisor
    try:
        supervisor.run(settings["rate"])
    except KeyboardInterrupt as interrupt:
        if TRAINING_MARKER in interrupt.args:
            machine.reset()  # a soft reset would leave Wi-Fi its memory
        raise


def _finish_deferred_training(settings: Settings) -> "str | None":
    """If training is due, do it and soft-reset. Return why that failed, or None."""
    try:
        os.stat(TRAINING_MARKER)
    except OSError:
        return None
    try:
        gc.threshold(_ESP32_GC_THRESHOLD_BYTES)
        from .runtime.startup import train_saved_examples

        train_saved_examples(dict(settings, defers_training=False))
        os.remove(TRAINING_MARKER)
    except Exception as error:
        return "cannot train: %r" % error
    machine.soft_reset()
