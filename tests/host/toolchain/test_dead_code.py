"""Pruning deletes what a deployment never calls, and changes none of its answers."""

import pytest

from pinceptron import samples, train
from pinceptron.boards.connection import Connection
from pinceptron.deployment.board_directory import BoardDirectory
from pinceptron.deployment.pruned_package import install_pruned_package
from pinceptron.pins import Signals, deploy
from pinceptron.pipeline.extractors.windows import WindowExtractor
from pinceptron.toolchain.compiler import DevicePackage
from pinceptron.toolchain.dead_code import list_dead_code
from pinceptron_device.runtime.pruning import DEAD_CODE_FILE
from pinceptron_device.window import Window

RUN_DEPLOYMENT = """import gc, json
from pinceptron_device import standalone
settings = dict(standalone.read_settings(), least_sure=None, **SETTINGS)
controller = standalone.create_controller(settings)
gc.collect()
used_bytes = gc.mem_alloc()
answers = [controller.step(readings) for readings in json.loads(data)]
result = used_bytes, answers, controller.faults.count"""


@pytest.fixture(scope="module")
def dead_code():
    package = DevicePackage("x64")
    return list_dead_code(package.sources, package.driver_names, {})


def get_paths(dead_code, prefix):
    [line] = [line for line in dead_code.splitlines() if line.startswith(prefix + " ")]
    return line.split()


def test_each_phase_keeps_what_it_still_needs(dead_code):
    assert "Cautious.iter_fit_steps" in get_paths(dead_code, "predict loading unknown")
    assert "Cautious.__init__" not in get_paths(dead_code, "predict loading unknown")
    assert "Cautious.__init__" in get_paths(dead_code, "predict running unknown")
    assert "Cautious.__init__" not in get_paths(dead_code, "teach running unknown")
    assert "Trainer.write" not in get_paths(dead_code, "teach running trainer")


def test_a_pruned_model_gives_the_same_answers_with_less_heap(dead_code, unix_board):
    connection = Connection(unix_board)
    table = samples.make_gestures(("lift", "push"))
    model = train(table, connection, window=Window(3, 50)).model
    signals = Signals(trigger=0, vote=3)
    deploy(model, connection, inputs="adc26,adc27,adc28", rate=50, signals=signals)
    path = f"{connection.identity.package_directory}/{DEAD_CODE_FILE}"
    connection.files.write(path, dead_code.encode())
    readings = str([[index % 50 * 20, index % 7, 1000] for index in range(300)]).encode()
    copy = {"prunes_code": True, "code": "code", "build_id": connection.package.build_id}
    install_pruned_package(
        connection, BoardDirectory(connection.files).settings | copy, WindowExtractor.traits
    )
    results = []
    for settings in {}, {"prunes_code": True}, copy, copy | {"build_id": "outdated"}:
        connection.repl.soft_reset()
        program = RUN_DEPLOYMENT.replace("SETTINGS", repr(settings))
        results.append(connection.repl.run(program, readings))
    used_bytes, answers, fault_counts = zip(*results, strict=True)
    full_bytes, pruned_bytes, copy_bytes, outdated_bytes = used_bytes
    assert answers == 4 * (answers[0],) and any(answers[0])
    assert fault_counts == (0, 0, 0, 1)
    assert pruned_bytes < full_bytes - 8000
    assert copy_bytes < min(pruned_bytes, outdated_bytes) - 4000
