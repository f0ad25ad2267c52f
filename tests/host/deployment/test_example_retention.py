"""Taught examples survive redeployment, blocking user code and full flash, or that is reported."""

import json
import shutil

import pytest

from pinceptron import Model
from pinceptron.boards.connection import Connection
from pinceptron.boards.unix.board import UnixBoard
from pinceptron.errors import BoardError, InputError
from pinceptron.pins import Signals, deploy, undo_deploy, watch
from pinceptron_device.storage.backups import MAX_BACKUP_COUNT

pytestmark = pytest.mark.pinceptron_boards("unix")

DAY, NIGHT, FAULT, OUTPUT = 10, 11, 14, 15
WIRING = {"teach": "10,11", "outputs": OUTPUT}
UNTRAINED = WIRING | {"inputs": "adc26", "classes": "day,night"}
DUSK = 0.56
GATE = Model.create("perceptron", ["pin2", "pin3"], weights=[-1.5, 1, 1])


def train_light_model(night_reading=10_000):
    model = Model.create("logistic", ["adc26"], classes=("day", "night"))
    rows = [[reading + 500 * step] for reading in (50_000, night_reading) for step in range(10)]
    model.fit(rows, ["day"] * 10 + ["night"] * 10)
    return model


def teach_reading(board, button, reading):
    board.set_analog(26, reading)
    board.press(button, seconds=0.3)


def fine_tune_at_dusk(board, model):
    """Deploy `model`, which predicts "day" at DUSK, and teach it "night" there."""
    board.set_analog(26, DUSK)
    board.deploy(model, **WIRING)
    assert not board.level(OUTPUT)
    teach_reading(board, NIGHT, DUSK)
    board.expect(OUTPUT, 1, within_s=5)


@pytest.mark.parametrize("step", ["none", "undo", "other model", "no index"])
@pytest.mark.parametrize("options", [{}, {"fault_pin": FAULT}])
def test_redeploying_a_model_keeps_its_fine_tuning(board, step, options):
    model = train_light_model()
    fine_tune_at_dusk(board, model)
    if step == "undo":
        undo_deploy(board.connect())
    elif step == "other model":
        board.deploy(GATE, outputs=OUTPUT, wait_s=0)
    elif step == "no index":  # as release 0.2.0 left it
        board.connect().files.remove("pinceptron/lessons.json")
    deployed = board.deploy(model, **WIRING, **options)
    assert deployed.resumed and not deployed.taught_copy
    assert board.level(OUTPUT)


@pytest.mark.parametrize(
    ("night_reading", "options", "reason"),
    [
        (4000, WIRING, "the model differs"),
        (10_000, {"outputs": OUTPUT}, "there is no --teach"),
        (10_000, WIRING | {"forget": True}, "of --forget"),
        (10_000, WIRING | {"inputs": "adc27"}, "the inputs differ"),
    ],
)
def test_examples_that_no_longer_apply_are_reported_and_kept(board, night_reading, options, reason):
    fine_tune_at_dusk(board, train_light_model())
    board.set_analog(27, DUSK)
    deployed = board.deploy(train_light_model(night_reading), **options)
    assert not (deployed.resumed or board.level(OUTPUT))
    assert deployed.taught_copy_reason == reason
    assert {label for _, label in board.pull(deployed.taught_copy).examples} == {"night"}
    assert not board.deploy(train_light_model(night_reading), **options).resumed


def test_a_pulled_model_keeps_later_examples_and_leaves_no_duplicates(board):
    board.deploy(**UNTRAINED)
    teach_reading(board, DAY, 0.8)
    teach_reading(board, NIGHT, 0.2)
    model = board.pull().model
    for _ in range(3):
        assert not board.deploy(model, **WIRING).taught_copy
    teach_reading(board, NIGHT, DUSK)
    assert board.deploy(model, **WIRING).resumed and board.level(OUTPUT)
    assert len(board.pull().other_paths) == 1


def test_examples_apply_with_and_without_novelty_detection(board):
    board.deploy(**UNTRAINED)
    teach_reading(board, DAY, 0.8)
    teach_reading(board, NIGHT, 0.7)
    board.set_analog(26, 0.05)
    for unknown, expected in (True, "unknown"), (False, "night"):
        assert board.deploy(**UNTRAINED, signals=Signals(unknown=unknown), wait_s=3).resumed
        assert next(watch(board.board)).answer == expected


@pytest.mark.pinceptron_boards("unix", "pico-emulator")
@pytest.mark.parametrize("role", ["on_change", "sensor"])
def test_user_code_that_blocks_loses_no_example(board, tmp_path, role):
    script = tmp_path / "script.py"
    script.write_text(
        "import machine, time\n"
        "def on_change(answer): time.sleep(9)\n"
        "def read():\n if machine.Pin(5, machine.Pin.IN)(): time.sleep(60)\n return 1"
    )
    board.set(5, 0)
    board.deploy(**UNTRAINED, **{role: script}, rate=20, wait_s=2)
    teach_reading(board, DAY, 0.8)
    teach_reading(board, NIGHT, 0.2)
    board.set(5, 1)
    board.wait(6)
    board.set(5, 0)
    board.wait(5)
    status = next(watch(board.board))
    assert status.uptime_s < 6 and status.answer == "night"


def teach_range(board, button, reading):
    """Teach many examples, since littlefs needs no free block for a file below 1 KB."""
    board.set(button, 0)
    for step in range(25):
        board.set_analog(26, reading + step / 1000)
        board.wait(0.05)
    board.press(button, seconds=0)


def teach_with_full_flash(board):
    """Teach day and night, fill the flash, and teach DUSK as night."""
    board.deploy(**UNTRAINED, fault_pin=FAULT, wait_s=2)
    teach_range(board, DAY, 0.8)
    teach_range(board, NIGHT, 0.1)
    board.wait(3)
    repl = board.connect().repl
    if board.name == "unix":
        (board.board.storage / "pinceptron/taught-1.model.draft").symlink_to("missing/directory")
    else:
        free_bytes = repl.run("import os;s=os.statvfs('/');result=s[0]*s[3]")
        assert board.board.preload({"log": bytes(free_bytes - 24_000)})
        board.connect().repl.run("""try:
 for index in range(99):
  with open('log%d' % index, 'wb') as stream: stream.write(bytes(3000))
except OSError: pass""")
    board.power_cycle(wait_s=2)
    assert not board.level(FAULT)
    teach_range(board, NIGHT, DUSK)
    board.expect(FAULT, 1, within_s=5)
    assert board.level(OUTPUT)


@pytest.mark.pinceptron_boards("unix", "pico-emulator")
def test_pull_fetches_examples_that_could_not_be_saved(board):
    teach_with_full_flash(board)
    pulled = board.pull()
    assert "cannot save" in pulled.save_error and pulled.is_cross_checked
    assert pulled.model.predict([[DUSK * 65535]]).tolist() == ["night"]


def test_other_commands_back_up_unsaved_examples_and_abort(board, tmp_path, monkeypatch):
    teach_with_full_flash(board)
    monkeypatch.setenv("PINCEPTRON_CACHE", str(tmp_path))
    with pytest.raises(BoardError, match="could not save its latest examples"):
        deploy(GATE, board.board)
    backup = Model.load(tmp_path / "unsaved/examples.model")
    assert backup.predict([[DUSK * 65535]]).tolist() == ["night"]
    (board.board.storage / "pinceptron/taught-1.model.draft").unlink()
    board.deploy(backup, **WIRING)
    assert board.level(OUTPUT) and board.pull().model.checksum == backup.checksum


def test_a_rejected_call_keeps_the_undo_snapshot(unix_connection):
    source = """from pinceptron_device import Teacher
teacher = Teacher(2, classes=("a", "b"))
teacher.teach((1, 2), "a")
result = []
for invalid_call in (lambda: teacher.teach((1,), "b"), lambda: teacher.forget("c")):
    teacher.teach((3, 4), "b")
    try: invalid_call()
    except ValueError: teacher.undo()
    result.append(teacher.store.counts())"""
    assert unix_connection.repl.run(source) == [[1, 0], [1, 0]]


def test_only_the_newest_forgotten_models_are_kept(board):
    board.deploy(**UNTRAINED)
    readings = [step / 20 for step in range(1, MAX_BACKUP_COUNT + 4)]
    for index, reading in enumerate(readings):
        teach_reading(board, DAY, reading)
        if index % 5 == 3:
            board.deploy(**UNTRAINED, forget=True)
        else:
            board.press(DAY, NIGHT, seconds=3.3)
    backups = [path for path in board.pull().other_paths if ".forgotten-" in path]
    restored = [board.pull(path).examples[0].readings[0] / 65535 for path in backups]
    assert restored == pytest.approx(readings[-MAX_BACKUP_COUNT:], abs=1e-3)


@pytest.mark.parametrize("user_main", [None, "print('mine')"])
@pytest.mark.parametrize("redeploy", [False, True])
def test_undo_removes_an_edited_main_and_keeps_a_copy(unix_board, user_main, redeploy):
    main = unix_board.storage / "main.py"
    if user_main:
        main.write_text(user_main)
    deploy(GATE, unix_board, confirm=lambda _: True)
    edited = main.read_text() + "# by the door\n"
    main.write_text(edited)
    if redeploy:
        copy = deploy(GATE, unix_board, confirm=lambda _: True).main_copy
    undone = undo_deploy(unix_board)
    assert (main.read_text() if main.exists() else None) == user_main
    assert undone.restored == bool(user_main)
    assert (unix_board.storage / (undone.edited_main_copy or copy)).read_text() == edited


def test_a_program_that_cannot_start_leaves_the_earlier_one(unix_storage, tmp_path):
    with UnixBoard(shutil.copytree(unix_storage, tmp_path / "flash"), heap="200K") as board:
        deploy(GATE, board, outputs=OUTPUT)
        earlier_files = Connection(board).files.get_checksums("pinceptron")
        with pytest.raises(InputError, match=r"cannot start on unix \(MemoryError"):
            deploy(None, board, **UNTRAINED, signals=Signals(window=2000))
        assert Connection(board).files.get_checksums("pinceptron") == earlier_files
        board.power_cycle()
        assert next(watch(board)).answer == "0"


def test_the_command_reports_when_examples_no_longer_apply(cli, tmp_path):
    command = ("deploy", "--board", "unix", "--inputs", "adc26", "--teach", "10,11")
    cli(*command)
    with Connection(UnixBoard(tmp_path / "cache/boards/unix")) as connection:
        connection.repl.run("""from pinceptron_device import standalone
teacher = standalone.create_controller(standalone.read_settings()).model
teacher.teach((5,), 0)
teacher.save()""")
    assert json.loads(cli(*command, "--json").stdout)["resumed"]
    output = cli(*command, "--model", "mlp").stdout
    assert "no longer apply, because the learner differs" in output
