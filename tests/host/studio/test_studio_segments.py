# ruff: noqa: F811
"""Recording gestures and words in the studio, one segment at a time."""

import json
from dataclasses import replace

import numpy as np
import pytest

from pinceptron import Model, connect
from pinceptron.boards.simulation.stimuli import Waveform
from pinceptron.errors import InputError
from pinceptron.pipeline.extractors.modality import Segment
from pinceptron.pipeline.extractors.trigger import estimate_live_trigger
from pinceptron.studio.deployer import Deployer
from pinceptron.studio.notifications import NonFatalError
from pinceptron.studio.project import ExampleBatch, Project
from pinceptron.studio.project_file import load_project
from pinceptron.studio.project_model import predict_segment, require_complete_model, train_project
from pinceptron.studio.replay import ReplaySource, get_demo_recording
from pinceptron.studio.sample_stream import SampleStream
from pinceptron.studio.storage import Storage
from support import synthetic_audio
from support.studio_fixtures import output_directory, wait_until  # noqa: F401
from support.studio_harness import (  # noqa: F401
    GESTURES,
    PRESS_IDS,
    READINGS,
    WORDS,
    SessionHarness,
    long_heartbeat_timeout,
)


@pytest.mark.parametrize(
    ("modality", "duration_s", "saved_name"),
    [(GESTURES, 7, "examples.csv"), (WORDS, 4.5, "words")],
    ids=["gestures", "words"],
)
def test_segments_are_recorded_saved_and_reopened(
    unix_connection, output_directory, modality, duration_s, saved_name
):
    session = SessionHarness(unix_connection, output_directory, modality)
    session.hold_button(0, duration_s)
    session.click_buttons(1, 1, 1, 1)
    assert session.project.missing_counts == [0, 1] and session.project.model is None
    session.click_buttons(1)
    trained = session.project
    assert [session.predict_class(index) for index in range(3)] == [*trained.classes, "unknown"]

    session.storage.save_examples(trained)
    session.open_project(output_directory / saved_name)
    assert session.project.modality is modality
    assert sorted(session.project.example_counts) == sorted(trained.example_counts)
    session.set_inputs("")
    session.open_project(Model.from_bytes(trained.model.to_bytes()))
    session.set_simulated(True)
    with pytest.raises(NonFatalError, match="synthetic samples"):
        session.hold_button(0, 0.5)
    session.sources.close()
    session.sources.replay_path = output_directory / saved_name
    session.advance_clock(1)
    session.hold_button(0, 0.5)
    assert session.project.example_counts == [1, 0]
    assert session.project.model is not session.project.base_model
    assert session.predict_class(1) == session.sources.replay.classes[1]


@pytest.mark.parametrize("modality", [READINGS, WORDS], ids=["readings", "words"])
def test_adjacent_presses_record_only_their_own_class(unix_connection, output_directory, modality):
    session = SessionHarness(unix_connection, output_directory, modality)
    for number in range(1, 7):  # each button is pressed as the other is released
        session.advance_clock(0.1 * number, number % 2, -number)
        session.report_button(None, -number)
    session.finish_presses()
    assert len(session.project.batches) == 6
    for batch in session.project.batches:
        sources = get_demo_recording(modality).batches
        expected = [source.rows.tobytes() for source in sources if source.label == batch.label]
        rows = batch.rows
        for excerpt in [rows[len(rows) // 2 :][:8]] if modality is WORDS else rows[[0, -1]]:
            assert any(excerpt.tobytes() in data for data in expected)


def test_simulated_sensor_keeps_classes_and_test_examples_apart(unix_board, output_directory):
    recording, path = get_demo_recording(GESTURES), output_directory / "no rate.csv"
    Storage(output_directory).save_examples(recording.with_batches(recording.batches[::5]))
    path.write_text((output_directory / "examples.csv").read_text().split("\n", 1)[1])
    connection = connect(unix_board)
    session = SessionHarness(connection, output_directory)
    session.sources.replay_path = path
    session.set_modality(GESTURES)
    assert not session.sources.replay.is_synthetic
    session.click_buttons(*[0, 1] * 5, 1)
    assert [bool(session.simulate_class(index)) for index in (0, 1)] == [False, True]

    session.apply_edit(lambda project: project.with_class_name(0, "z").with_class_name(1, "circle"))
    session.add_class()
    session.add_class()
    mapping = session.sources.replay.map_classes(session.project)
    assert mapping == {"z": "circle", "circle": "lift", "shake": "shake"}
    with pytest.raises(NonFatalError, match="nothing to play for 'class 4'"):
        session.click_buttons(3)
    message = Deployer(connection, session).deploy_model("13,14,15", inputs="adc26,adc27,adc28")
    assert message.startswith("Deployed.") and session.project.example_counts == [5, 6, 0, 0]


def test_class_with_too_few_segments_is_predicted_unknown(unix_connection, output_directory):
    session = SessionHarness(unix_connection, output_directory, GESTURES)
    session.add_class()
    session.click_buttons(*[0, 1] * 5, 2, 2)
    assert session.project.model.answer_names == ("circle", "lift", "unknown")
    assert session.predict_class(2) == "unknown"


@pytest.mark.parametrize(
    ("modality", "inputs", "trigger"),
    [(GESTURES, "adc26,adc27,adc28", 500), (WORDS, "mic26", None)],
    ids=["gestures", "words"],
)
def test_segment_models_are_deployed(unix_board, output_directory, modality, inputs, trigger):
    connection = connect(unix_board)
    session = SessionHarness(connection, output_directory, modality)
    project = replace(session.project, is_simulated=False, inputs=inputs, trigger=trigger)
    batches = [b for b in get_demo_recording(modality).batches if b.label in project.classes]
    session.commit_project(project.with_batches(batches[::4]))
    assert "pin15 is high for 'unknown'" in Deployer(connection, session).deploy_model("13, 14, 15")
    settings = json.loads(connection.files.read("pinceptron/settings.json"))
    assert settings["signals"]["trigger"] == trigger


@pytest.mark.parametrize("trigger", [0, 321.5])
def test_saved_model_carries_the_trigger(unix_connection, output_directory, trigger):
    session = SessionHarness(unix_connection, output_directory, GESTURES)
    project = replace(session.project, trigger=trigger)
    batches = [b for b in get_demo_recording(GESTURES).batches if b.label in project.classes]
    session.commit_project(project.with_batches(batches[::4]))
    session.storage.save_model(require_complete_model(session.project))
    [path] = output_directory.glob("*.model")
    assert load_project(path, Project()).trigger == trigger


@pytest.mark.parametrize("has_rate", [True, False])
def test_saved_gestures_open_and_replay_as_gestures(unix_connection, output_directory, has_rate):
    session = SessionHarness(unix_connection, output_directory, GESTURES)
    recording = get_demo_recording(GESTURES)
    session.storage.save_examples(recording.with_batches(recording.batches[::3]))
    path = output_directory / "examples.csv"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[not has_rate :]))
    assert ("rate" in path.read_text()) == has_rate
    project = load_project(path, Project())
    assert project.modality is GESTURES and project.example_counts == [10, 10, 10]
    assert 100 < project.trigger < 1000
    session.sources.close()
    session.sources.replay_path = path
    session.advance_clock(1)
    for index in range(2):
        session.hold_button(index, 7)
    assert [session.predict_class(index) for index in range(2)] == [*session.project.classes]


def test_word_is_recorded_from_a_microphone(unix_board, output_directory):
    session = SessionHarness(connect(unix_board), output_directory)
    generator = np.random.default_rng(0)
    unix_board.pins.drive(26, 32768)
    session.set_inputs("mic26")
    audio = synthetic_audio.mix_with_background(
        [synthetic_audio.synthesize_word("on", generator)], generator, pause_s=0.4
    )
    levels = (synthetic_audio.to_pcm16(audio).astype(int) + 32768).astype(np.uint16)

    def try_recording():  # a loaded machine drops samples, so it may need several attempts
        session.start_over()
        unix_board.play(26, Waveform(levels, 8000, unix_board.get_time_s()))
        press_id, end_s = next(PRESS_IDS), unix_board.get_time_s() + len(levels) / 8000 - 0.05
        while unix_board.get_time_s() < end_s:
            session.report_button(0, press_id)
            session.poll()
        return [0.25 < len(batch.rows) / 8000 < 0.5 for batch in session.project.batches] == [True]

    wait_until(try_recording)
    assert session.project.modality is WORDS


def test_one_example_to_ignore_is_enough(unix_connection):
    generator = np.random.default_rng(0)
    batches = [
        ExampleBatch(label, 9000 * synthetic_audio.synthesize_word(word, generator)[:, None])
        for label, word in [("on", "on")] * 5 + [("unknown", "dim")]
    ]
    project = Project.create_empty(WORDS, channels=("sound",), classes=("on",))
    project = train_project(project.with_ignored_class().with_batches(batches), unix_connection)
    labels = [predict_segment(project, Segment(0, 1, batch.rows)).label for batch in batches]
    assert labels == [batch.label for batch in batches]
    assert project.model.get_distance_thresholds()["unknown"] == 0


def test_each_word_in_noise_is_one_segment():
    generator, now_s = np.random.default_rng(0), 0
    words = [synthetic_audio.synthesize_word("on", generator) for _ in range(12)]
    audio = synthetic_audio.mix_with_background(words, generator, noise=0.003)
    batch = ExampleBatch("on", synthetic_audio.to_pcm16(audio)[:, None] + 0.0)
    project = Project.create_empty(WORDS, channels=("sound",), classes=("on",), batches=(batch,))
    replay = ReplaySource(project, lambda: now_s)
    stream, start_times = SampleStream(project, replay, replay.clock), set()
    replay.play_test_example("on", project)
    while (now_s := now_s + 0.1) < len(audio) / 8000:
        stream.poll(None)
        start_times |= {segment.start_s for segment in stream.segments}
    assert len(start_times) == 12


@pytest.mark.parametrize("channel_count", [1, 3])
def test_estimated_trigger_lies_between_noise_and_motion(channel_count):
    rows = np.random.default_rng(0).normal(1000, 20, (500, channel_count))
    assert estimate_live_trigger(rows) is None
    rows[200:250] += 2000 * np.hanning(50)[:, None]
    assert abs(np.diff(rows[:200], axis=0)).sum(axis=1).max() < estimate_live_trigger(rows) < 1000


def test_invalid_duration_and_unreached_trigger_are_reported(unix_connection, output_directory):
    session = SessionHarness(unix_connection, output_directory, GESTURES)
    with pytest.raises(InputError, match=r"0\.08 to 5 s"):
        session.set_segment_duration(9)
    session.set_trigger(1e6)
    with pytest.raises(NonFatalError, match="No movement"):
        session.hold_button(0)


def test_extra_blank_line_drops_only_a_fragment(output_directory):
    storage, recording = Storage(output_directory), get_demo_recording(GESTURES)
    storage.autosave(recording.with_batches(recording.batches[::15]))
    lines = storage.backup_path.read_text().splitlines()
    storage.backup_path.write_text("\n".join([*lines[:9], "", *lines[9:]]))
    project = load_project(storage.backup_path, Project())
    assert project.example_counts == [2, 2, 2] and "Left out 1 recording" in project.notes[-1]
