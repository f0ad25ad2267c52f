# ruff: noqa: F811
"""Which example set a command or a control activates, and that the other sets stay."""

import os
import shutil

import numpy as np
import pytest

from pinceptron import connect
from pinceptron.pipeline.recorded_sensors import read_recorded_sensors
from pinceptron.studio.project import ExampleBatch
from pinceptron.studio.startup import StartupOptions, start_session
from pinceptron.studio.storage import Storage
from support.paths import ROOT
from support.sensor_mocks import attach_motion_sensor
from support.studio_fixtures import output_directory  # noqa: F401
from support.studio_harness import GESTURES, READINGS, WORDS

RELEASED_PROJECTS = ROOT / "tests/data/projects/1"


@pytest.fixture
def start_studio(unix_connection, output_directory):
    return lambda **options: start_session(
        unix_connection, Storage(output_directory), StartupOptions(**options)
    )[0]


def add_examples(session, *simulated_classes):
    """Add one example to each of the first two classes of `session`."""
    project, sources = session.project, simulated_classes or ("", "")
    shape = project.segment_length or 1, len(project.channels)
    batches = (
        ExampleBatch(project.classes[index], np.full(shape, 100.0 + 800 * index), sources[index])
        for index in (0, 1)
    )
    session.commit_project(project.with_batches([*project.batches, *batches]))


def count_examples(project):
    """Return the number of examples in each set of `project` that has any, the active one last."""
    sets = *project.inactive_sets, project
    return [sum(item.example_counts) for item in sets if item.batches]


def test_same_classes_continue_a_set_that_was_started_on_the_page(start_studio):
    options = {"inputs": "adc26", "classes": "day,night"}
    (session := start_studio(**options)).set_modality(GESTURES)
    session.apply_edit(lambda project: project.with_class_name(0, "a").with_class_name(1, "b"))
    add_examples(session)
    project = start_studio(**options).project
    assert (project.modality, project.classes) == (GESTURES, ("a", "b"))
    assert start_studio(inputs="adc26", classes="up,down").project.is_empty


def test_resuming_the_autosave_duplicates_no_set(start_studio, output_directory):
    add_examples(session := start_studio(inputs="adc26"))
    session.set_inputs("adc27")
    for example_count in 2, 4:
        add_examples(session)
        session = start_studio(resume=output_directory / "autosave.studio")
        assert count_examples(session.project) == [2, example_count]
    backup = shutil.copy(output_directory / "autosave.studio", output_directory / "backup.studio")
    session.start_over()
    add_examples(session)
    session.open_project(backup)
    assert count_examples(session.project) == [2, 2, 4]
    session.set_modality(WORDS)
    project = start_studio(resume=output_directory / "autosave.studio").project
    assert count_examples(project) == [2, 2, 4]


def test_resumed_model_moves_from_a_recording_to_pins(start_studio, tmp_path):
    (room := tmp_path / "room.csv").write_text("lux,state\n1,dark\n900,lit\n")
    start_studio(resume=room).project.model.save(model := tmp_path / "room.model")
    add_examples(start_studio(resume=model, replay=room), "dark", "lit")
    project = start_studio(resume=model, inputs="adc26").project
    assert project.base_model and project.inputs == "adc26" and not project.batches
    assert start_studio(resume=model, replay=room).project.example_counts == [1, 1]
    assert start_studio(resume=model, inputs="adc27").project.base_model
    assert start_studio(classes="dark,dim").project.classes == ("dark", "dim")


def test_each_recording_continues_its_own_set(start_studio, tmp_path):
    tables = "lux,state\n1,a\n9,b\n", "lux,state\n1,c\n9,d\n", "volts,state\n1,a\n9,b\n"
    for index, text in enumerate(tables):
        (path := tmp_path / f"{index}.csv").write_text(text)
        session = start_studio(replay=path)
        assert session.project.is_empty
        add_examples(session, *session.project.classes)
    project = start_studio(replay=tmp_path / "0.csv").project
    assert (project.channels, project.classes) == (("lux",), ("a", "b"))
    assert count_examples(project) == [2, 2, 2] and project.batches


def test_opened_examples_return_from_the_simulated_sensor(start_studio, tmp_path):
    (room := tmp_path / "room.csv").write_text("lux,state\n1,dark\n900,lit\n")
    session = start_studio(resume=room, replay=room)
    session.set_simulated(False)
    session.set_inputs("adc26")
    assert session.project.example_counts == [1, 1] and session.sources.stream


def test_restored_set_reads_the_typed_pins(start_studio):
    session = start_studio(resume=RELEASED_PROJECTS / "words.studio")
    session.start_over()
    session.set_inputs("mic27")
    assert session.project.inputs == "mic27" and session.project.is_empty

    add_examples(session := start_studio(inputs="adc26"))
    for inputs in "", "adc27", "adc26":
        session.set_inputs(inputs)
    assert session.project.example_counts == [1, 1] and session.sources.stream

    session.start_over()
    session.apply_edit(lambda project: project.with_class_name(0, "new"))
    for inputs in "adc27", "adc26":
        session.set_inputs(inputs)
    assert session.project.classes[0] == "new"


def test_set_is_opened_and_edited_without_its_sensor(start_studio):
    add_examples(session := start_studio(inputs="adc26"))
    unplugged = session.project.without_examples(sensors=("adxl345",))
    unplugged = unplugged.with_batches(session.project.batches[:1])
    assert "does not respond" in session.commit_project(unplugged)
    session.set_simulated(True)
    assert "does not respond" in session.set_simulated(False)
    session.add_class()
    assert session.project.example_counts == [1, 0, 0]


def test_csv_file_names_its_sensor(unix_board, output_directory):
    attach_motion_sensor(unix_board.storage, "mpu6050", "(0, 0, 1000, 0, 0, 0)")
    storage, options = Storage(output_directory), StartupOptions(sensor="mpu6050:range=4")
    add_examples(session := start_session(connect(unix_board), storage, options)[0])
    assert read_recorded_sensors([storage.backup_path]) == ("mpu6050:range=4",)
    storage.save_examples(session.project)
    session.set_simulated(True)
    session.open_project(output_directory / "examples.csv")
    assert (session.project.modality, session.project.sensors) == (READINGS, ("mpu6050:range=4",))


def test_users_copy_of_an_autosave_is_not_modified(start_studio, output_directory):
    add_examples(start_studio(inputs="adc26"))
    copies = [
        shutil.copy(path, path.with_stem("autosave-backup"))
        for path in [*output_directory.iterdir()]
    ]
    (output_directory / "autosave.csv").unlink()
    expected = [path.read_bytes() for path in copies]
    add_examples(start_studio())
    assert [path.read_bytes() for path in copies] == expected


def test_released_directory_has_all_its_autosaves_as_sets(start_studio, output_directory):
    names = {"readings": "autosave", "gestures": "autosave-2", "words": "autosave-3"}
    for time_s, (source, name) in enumerate(names.items()):
        path = shutil.copy(
            RELEASED_PROJECTS / f"{source}.studio", output_directory / f"{name}.studio"
        )
        os.utime(path, (time_s, time_s))
    (path := output_directory / "autosave-4.studio").write_text("damaged")
    os.utime(path, (0, 0))
    project = (session := start_studio()).project
    modalities = [item.modality for item in (*project.inactive_sets, project)]
    assert modalities == [READINGS, GESTURES, WORDS]
    session.delete_example_set(project.inactive_sets[0].set_id)
    assert [item.modality for item in start_studio().project.inactive_sets] == [GESTURES]
