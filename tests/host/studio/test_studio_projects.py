# ruff: noqa: F811
"""The studio's projects: edits, undo, startup options and saved files."""

import json
import shutil
from contextlib import suppress
from io import BytesIO

import numpy as np
import pytest

from pinceptron import Model, connect, read_table, samples, train
from pinceptron.errors import BoardError, InputError
from pinceptron.studio.deployer import Deployer
from pinceptron.studio.project import ExampleBatch, Project
from pinceptron.studio.project_file import load_project, serialize_project
from pinceptron.studio.project_model import get_trainable_classes, require_complete_model
from pinceptron.studio.startup import StartupOptions, start_session
from pinceptron.studio.storage import Storage
from pinceptron.studio.worker import Worker
from pinceptron_device.window import Window
from support.paths import ROOT
from support.studio_fixtures import output_directory, removable_board  # noqa: F401
from support.studio_harness import (  # noqa: F401
    GESTURES,
    READINGS,
    WORDS,
    SessionHarness,
    long_heartbeat_timeout,
    trained_session,
)


@pytest.fixture
def start_studio(unix_connection, output_directory):
    """A function that starts a session in `output_directory` with the given options."""
    return lambda **options: start_session(
        unix_connection, Storage(output_directory), StartupOptions(**options)
    )


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def make_project(classes, *readings):
    """Return a project on adc26 with one of `readings` for each of the first `classes`."""
    pairs = zip(classes, readings, strict=False)
    batches = [ExampleBatch(name, np.array([[reading]], float)) for name, reading in pairs]
    project = Project(inputs="adc26", channels=("adc26",), classes=tuple(classes))
    return project.with_batches(batches)


def test_renaming_during_a_press_continues_its_batch(unix_connection, output_directory):
    session = SessionHarness(unix_connection, output_directory)
    session.advance_clock(0.2, 0, press_id=1)
    session.apply_edit(lambda project: project.with_class_name(0, "day"))
    session.advance_clock(2.8, 0, press_id=1)
    session.report_button(None, 1)
    session.advance_clock(1)
    [batch] = session.project.batches
    assert batch.label == "day" and 57 <= len(batch.rows) <= 61


def test_recording_stops_at_the_last_heartbeat(unix_connection, output_directory):
    session = SessionHarness(unix_connection, output_directory)
    session.advance_clock(1.1, 0, press_id=1)
    session.advance_clock(2)
    assert 17 <= session.project.example_counts[0] <= 22
    session.report_button(None, 1, duration_s=1.5)  # a delayed release event
    session.advance_clock(0.2)
    assert 29 <= session.project.example_counts[0] <= 31


def test_every_edit_is_undone_and_redone(trained_session):
    session, options = trained_session, {"model_type": "adaline", "can_reject": True}
    states = [session.project]
    for edit in (
        session.add_class,
        lambda: session.apply_edit(lambda project: project.with_model_options(**options)),
        lambda: session.delete_batch(session.project.batches[0].batch_id),
        lambda: session.apply_edit(lambda project: project.without_class(0)),
        session.start_over,
        lambda: session.set_inputs("adc27"),
        lambda: session.set_modality(GESTURES),
    ):
        edit()
        states.append(session.project)
    assert [sum(state.example_counts) > 0 for state in states] == [True] * 5 + [False] * 3
    for state in states[-2::-1]:
        session.undo()
        assert session.project is state
    assert len(read_table(session.storage.backup_path).rows) == sum(states[0].example_counts)
    assert [session.predict_class(index) for index in (0, 1)] == ["empty", "in use"]
    for state in states[1:]:
        session.redo()
        assert session.project is state


def test_edit_is_atomic_on_a_board_or_disk_error(removable_board, output_directory):
    session = SessionHarness(connect(removable_board), output_directory)
    session.commit_project(make_project("abc", 100, 30_000, 60_000))
    project, saved_files = session.project, read_files(output_directory)
    edits = (
        session.add_class,
        lambda: session.apply_edit(lambda project: project.with_class_name(0, "z")),
        lambda: session.delete_batch(project.batches[0].batch_id),
    )
    removable_board.connected.clear()
    for edit in edits:
        with pytest.raises(BoardError):
            edit()
    assert session.project is project and read_files(output_directory) == saved_files
    removable_board.connected.set()
    shutil.rmtree(output_directory)
    for edit in (*edits, session.undo, session.start_over):
        with pytest.raises(InputError, match=r"^Cannot save in .*\(No such file or directory\)"):
            edit()
    assert session.project is project


def test_next_session_resumes_the_autosave(trained_session, start_studio, output_directory):
    trained_session.add_class()
    trained_session.apply_edit(lambda project: project.with_class_name(0, "=night"))
    names, expected = set(read_files(output_directory)), trained_session.project
    session, notification = start_studio()
    session.poll()
    actual = session.project
    assert (actual.classes, actual.example_counts) == (expected.classes, expected.example_counts)
    assert actual.model.checksum == expected.model.checksum and "Continuing" in notification.text
    session.delete_batch(actual.batches[0].batch_id)
    assert set(read_files(output_directory)) == names == {"autosave.csv", "autosave.studio"}


def test_conflicting_options_keep_the_autosave(trained_session, start_studio, output_directory):
    session, notification = start_studio(inputs="adc26", classes="day,night")
    assert session.project.classes == ("day", "night") and "Kept" in notification.text
    assert set(read_files(output_directory)) == {"autosave.studio"}
    session = start_studio()[0]
    session.set_simulated(True)
    assert session.project.example_counts == trained_session.project.example_counts


def test_same_command_continues_after_any_edit(start_studio, tmp_path):
    options = {"inputs": "adc26", "classes": "day,night"}
    session = start_studio(**options)[0]
    session.apply_edit(lambda project: project.with_class_name(0, "a").with_class_name(1, "b"))
    session = start_studio(**options)[0]
    assert session.project.classes == ("a", "b")
    session.commit_project(session.project.with_batches(make_project("ab", 1, 900).batches))
    session.project.model.save(model := tmp_path / "a.model")
    session.set_modality(WORDS)
    assert start_studio(**options)[0].project.example_counts == [1, 1]

    session = start_studio(resume=model)[0]
    session.commit_project(session.project.with_batches(make_project("ab", 5).batches))
    project = start_studio(resume=model)[0].project
    assert project.base_model and project.example_counts == [1, 0]


def test_examples_outlast_other_settings(unix_connection, start_studio, output_directory):
    session = SessionHarness(unix_connection, output_directory, GESTURES)
    session.click_buttons(0, 1)
    expected = [batch.rows.tolist() for batch in session.project.batches]
    assert "Extended 2" in session.set_segment_duration(2)
    session.set_segment_duration(0.5)
    session.set_modality(WORDS)
    session = start_studio()[0]
    session.set_modality(GESTURES)
    assert [len(batch.rows) for batch in session.project.batches] == [25, 25]
    session.set_segment_duration(1)
    assert [batch.rows.tolist() for batch in session.project.batches] == expected

    set_id = session.project.set_id
    session.start_over()
    assert session.project.find_inactive_set(set_id=set_id).example_counts == [1, 1]
    session.delete_example_set(set_id)
    assert not start_studio()[0].project.find_inactive_set(is_empty=False)
    assert set(read_files(output_directory)) == {"autosave.studio"}


def test_model_that_lacks_a_taught_class_is_not_saved(trained_session):
    trained_session.commit_project(make_project("abc", 100, 100, 60_000))
    with pytest.raises(InputError, match="lacks the class 'a'"):
        require_complete_model(trained_session.project)
    gestures = Project.create_empty(GESTURES, batches=(ExampleBatch("first", np.zeros((50, 1))),))
    with pytest.raises(InputError, match=r"class 'first'\. Teach 4 more"):
        require_complete_model(gestures)


def test_new_project_inherits_no_setting(unix_connection, start_studio, output_directory):
    SessionHarness(unix_connection, output_directory, GESTURES).click_buttons(0)
    project = start_studio(inputs="adc26")[0].project
    assert (project.modality, project.rate_hz, project.can_reject) == (READINGS, 20, False)


def test_replay_and_resume_options(start_studio, tmp_path):
    (room := tmp_path / "room.csv").write_text("id,lux,state\nk,1,dark\nl,900,lit\nm,3,dark\n")
    session, _ = start_studio(replay=room, classes="night,day")
    assert session.project.classes == ("night", "day") and session.project.is_empty
    assert session.sources.sync_stream(session.project).source.classes == ("dark", "lit")
    session.commit_project(session.project.with_batches([ExampleBatch("day", np.array([[800.0]]))]))
    assert start_studio(replay=room, classes="night,day")[0].project.example_counts == [0, 1]

    session, notification = start_studio(resume=room, inputs="adc26")
    assert session.project.example_counts == [2, 1] and session.sources.stream
    assert "'id'" in notification.text and "Kept 1 example" in notification.text
    session.project.model.save(model := tmp_path / "room.bin")
    project = start_studio(resume=model, replay=room)[0].project
    assert project.is_simulated and project.base_model.predict([[800]]).tolist() == ["lit"]

    (wide := tmp_path / "wide.csv").write_text("lux,volts,state\n1,2,dark\n900,3,lit\n")
    for options, message in (
        ({"resume": model, "replay": wide}, "other inputs than --replay"),
        ({"resume": model, "inputs": "adc26,adc27"}, "other inputs than --inputs"),
        ({"resume": model, "classes": "a,b"}, "its own classes"),
        ({"resume": tmp_path / "missing.studio"}, "Check the path"),
        ({"replay": model}, "holds no readings"),
        ({"replay": room, "inputs": "adc26"}, "stands in"),
        ({"classes": "alone"}, "two names or more"),
        ({"rate": 0}, "--rate"),
    ):
        with pytest.raises(InputError, match=message):
            start_studio(**options)
    assert start_studio(replay=room)[0].project.base_model


def test_user_files_are_never_overwritten(unix_connection, output_directory):
    for name in ("examples.csv", "studio.model", "autosave.csv", "autosave.studio"):
        (output_directory / name).write_text("mine")
    storage, project = Storage(output_directory), make_project("ab", 1, 2)
    assert "damaged" in start_session(unix_connection, storage, StartupOptions())[1].text
    storage.save_examples(project)
    storage.save_model(Model.create("perceptron", 1))
    storage.autosave(project)
    storage.autosave(project.with_batches(project.batches[:1]))
    assert (output_directory / "autosave-2.csv").read_text() == "adc26,label\n1,a\n"
    storage.backup_path.write_text("mine")
    storage.autosave(project)
    assert list(read_files(output_directory).values()).count(b"mine") == 5
    assert storage.backup_path.name == "autosave-3.csv"


def test_empty_and_shadowed_classes_are_not_trained(trained_session):
    trained_session.commit_project(make_project("abcd", 100, 100, 60_000))
    project = trained_session.project
    assert project.model.answer_names == get_trainable_classes(project) == ("b", "c")
    trained_session.commit_project(make_project("ab", 100, 100))
    assert trained_session.project.model is None


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("1.50", "same number"),
        ("DAY", "'DAY' is taken by 'day', as letter case"),
        ("day", "is taken. Ch"),
        ("Unknown", "never"),
    ],
)
def test_duplicate_or_reserved_class_name_is_rejected(name, message):
    with pytest.raises(InputError, match=message):
        Project(classes=("other", "day", "1.5")).with_class_name(0, name)


def test_notifications_omit_command_line_hints(unix_connection):
    def raise_error():
        raise InputError("It has 3.5 rows. Add --regress, or --target. Fix it, or give --missing.")

    worker = Worker(unix_connection)
    worker.run_job(raise_error)
    assert worker.notification.text == "It has 3.5 rows. Fix it."


def test_confirmation_applies_to_one_main_py_and_one_deploy(unix_board, output_directory):
    main, connection = unix_board.storage / "main.py", connect(unix_board)
    session = SessionHarness(connection, output_directory)
    session.commit_project(make_project("ab", 100, 60_000))
    deployer = Deployer(connection, session)
    for text, is_confirmed in (("# mine", True), ("# mine", False), ("# another", True)):
        main.write_text(text)
        with pytest.raises(InputError, match="To agree"):
            deployer.deploy_model("15", is_confirmed=is_confirmed)
        assert main.read_text() == text
    assert "pin15 is high for 'b'" in deployer.deploy_model("15", is_confirmed=True)
    main.write_text("# another")
    with pytest.raises(InputError, match="To agree"):
        deployer.deploy_model("15", is_confirmed=True)


def test_too_few_examples_give_no_confidence(unix_connection, output_directory):
    session = SessionHarness(unix_connection, output_directory)
    session.click_buttons(0, 1)
    assert session.get_prediction()[1:] == (None, {})
    for index in (0, 1):
        session.hold_button(index, 0.5)
    assert session.get_prediction().confidence > 0.5


def test_sensor_failure_clears_the_last_segment(trained_session):
    assert trained_session.sources.stream.last_segment
    trained_session.stop()
    assert trained_session.sources.stream.last_segment is None


def test_corrupt_project_loads_completely_or_is_rejected(output_directory):
    data, path = serialize_project(make_project("ab", 1, 2)), output_directory / "corrupt.studio"
    for offset in range(len(data) - 240, len(data)):  # the ZIP central directory
        path.write_bytes(data[:offset] + bytes([data[offset] ^ 1]) + data[offset + 1 :])
        with suppress(InputError):
            assert [batch.rows.item() for batch in load_project(path, Project()).batches] == [1, 2]


def test_opened_table_or_model_accepts_pins_later(trained_session, unix_connection, tmp_path):
    session = trained_session
    (path := tmp_path / "room.csv").write_text("lux;state\n1,5;dark\n900;lit\n3;dark\n")
    session.open_project(path)
    assert session.project.example_counts == [2, 1] and session.sources.stream is None
    session.set_inputs("adc26")
    assert session.project.model.predict([[800]]).tolist() == ["lit"] and session.sources.stream

    table = samples.make_gestures(("push", "shake"), count=6, length=20)
    model = train(table, unix_connection, window=Window(3, 20, rate=25), epochs=2).model
    session.open_project(model)
    assert (session.project.modality, session.project.rate_hz) == (GESTURES, 25)
    with pytest.raises(InputError, match="keeps its classes"):
        session.add_class()
    path.write_text("label,lux\ndark,1\nlit,900\n")
    with pytest.raises(InputError, match=r"'lux'\. Save it as"):
        session.open_project(path)
    assert session.project.model is model


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("readings", {"modality": READINGS, "rate_hz": 10, "example_counts": [2, 1]}),
        ("gestures", {"modality": GESTURES, "segment_length": 50, "trigger": 500}),
        ("words", {"modality": WORDS, "inputs": "mic26", "example_counts": [1, 0, 0]}),
    ],
)
def test_released_project_file_loads_without_loss(name, expected):
    """Release 0.2.0 wrote these files."""
    path = ROOT / f"tests/data/projects/1/{name}.studio"
    project = load_project(path, Project())
    assert {field: getattr(project, field) for field in expected} == expected
    with np.load(path) as stored, np.load(BytesIO(serialize_project(project))) as saved:
        assert saved.files == stored.files
        old, new = (json.loads(str(archive["settings"])) for archive in (stored, saved))
        assert new | old == new | {"format": 1}
        assert all(np.array_equal(saved[key], stored[key]) for key in stored if "arr_" in key)
    if name == "readings":
        assert project.base_model.predict([[0.1], [0.9]]).tolist() == ["dark", "lit"]
