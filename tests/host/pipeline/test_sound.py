"""Audio segmentation and features on a board and on the host, and training from WAV files."""

import json
import zlib

import numpy as np
import pytest

from pinceptron import Model, read_table, train
from pinceptron.errors import CrossCheckError, InputError
from pinceptron.evaluation import check
from pinceptron.pins import pull
from pinceptron.reference import sounds
from pinceptron.report import Report
from pinceptron.training.diagnosis import diagnose
from pinceptron.unknown import Caution
from pinceptron_device.core.formats import HANGOVER_FRAMES, HOP
from pinceptron_device.features.sound_config import Sound
from support.paths import STORED_MODELS
from support.segment_checks import (
    check_segments,
    detect_segments,
    make_edge_case_stream,
    make_noisy_stream,
)
from support.synthetic_audio import (
    SAMPLE_RATE_HZ,
    add_spikes,
    mix_with_background,
    save_wav,
    save_words,
    synthesize_clap,
    synthesize_continuous,
    synthesize_talk,
    synthesize_whistle,
    synthesize_word,
    to_pcm16,
)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture(scope="module")
def outcome(unix_connection, tmp_path_factory):
    return train(
        read_table(save_words(tmp_path_factory.mktemp("words"))), unix_connection, holdout=0
    )


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(("is_continuous", "count"), [(False, 3), (True, 12)])
def test_board_segments_match_the_reference(unix_connection, is_continuous, count, version):
    stream = np.concatenate([make_edge_case_stream(), make_noisy_stream(word_count=8)])
    assert check_segments(unix_connection, stream, is_continuous, version=version) >= count


def test_pico_segments_match_the_reference(pico_connection, rng):
    stream = to_pcm16(np.pad(synthesize_clap(rng)[:600], (9 * HOP, 19 * HOP)))
    assert check_segments(pico_connection, stream, False) == 1


@pytest.mark.parametrize(
    ("is_continuous", "version", "checksum"),
    [(False, 1, 0x34C19570), (True, 1, 0xC9675FD4), (False, 2, 0x4DCE55D1), (True, 2, 0xC66D2F4F)],
)
def test_feature_values_are_stable(is_continuous, version, checksum):
    """If these change, sound_config.py needs a new version, beside the stored ones."""
    times = np.arange(8000)
    stream = (
        (times * times // 9 % 2000 - 1000) * np.maximum(0, 900 - abs(times % 4000 - 2500)) // 99
    )
    segments = detect_segments(np.pad(stream, (0, 2000)), Sound(is_continuous, version))
    rows = [row for *_, row in segments]
    assert zlib.crc32(np.array(rows, "<i2")) == checksum


def test_words_are_detected_while_the_noise_floor_drifts(outcome, rng):
    names = list(rng.choice(["on", "off", "dim"], 20))
    speech = mix_with_background(
        [synthesize_word(name, rng) for name in names], rng, pause_s=1, noise=0
    )
    decibels = np.interp(range(len(speech)), [0, 90000, 180000], [-75, -52, -70])
    stream = to_pcm16(speech + 10 ** (decibels / 20) * rng.normal(size=len(speech)) + 0.1)
    segments = detect_segments(stream)
    predictions = outcome.model.decode_predictions(
        outcome.model.predict_raw(np.array([row for *_, row in segments]))
    )
    assert predictions.tolist() == names
    assert {index + 1 - span.stop for span, index, _ in segments} == {HANGOVER_FRAMES}


@pytest.mark.parametrize("talk_gain", [0.02, 0.05])
def test_words_are_recognized_over_continuous_talk(outcome, rng, talk_gain):
    names = list(rng.choice(["on", "off", "dim"], 12))
    words = [np.pad(0.3 * synthesize_word(name, rng), 6000) for name in names]
    speech = np.concatenate(words)
    predictions = outcome.model.predict(
        to_pcm16(speech + talk_gain * synthesize_talk(rng, len(speech)))
    )
    assert [label for label in predictions if label != "unknown"] == names


def test_spikes_hardly_change_a_word(rng):
    speech = mix_with_background([synthesize_word("dim", rng) / 2 for _ in range(5)], rng)
    expected, actual = (
        np.array([row for *_, row in detect_segments(to_pcm16(stream))])
        for stream in (speech, add_spikes(speech, rng))
    )
    assert actual.shape == expected.shape == (5, Sound().count)
    assert np.linalg.norm(actual - expected) < 0.1 * np.linalg.norm(expected)


@pytest.mark.parametrize("pause_s", [0.5, 2])
@pytest.mark.parametrize("order", [1, -1])
def test_a_loud_clap_removes_no_quiet_word(outcome, rng, pause_s, order):
    sounds = [synthesize_word("on", rng) / 80 for _ in range(4)] + [synthesize_clap(rng) * 2]
    pause = round(pause_s * SAMPLE_RATE_HZ / 2)
    stream = np.concatenate([np.pad(sound, pause) for sound in sounds[::order]]).clip(-0.9, 0.9)
    predictions = outcome.model.predict(to_pcm16(stream + rng.normal(0, 1e-4, len(stream))))
    assert predictions.tolist() == (["on"] * 4 + ["unknown"])[::order]


def test_sustained_noise_becomes_the_noise_floor(rng):
    stream = np.concatenate(
        [synthesize_continuous("quiet", rng, 1), synthesize_continuous("fan", rng, 9) / 5]
    )
    stream[60000:][:3000] += synthesize_whistle(rng)[:3000] / 4
    starts = [span.start for span, *_ in detect_segments(to_pcm16(stream))]
    assert np.allclose(np.array(starts) * HOP, [8000, 60000], atol=2 * HOP)


@pytest.mark.parametrize(("gain", "speed"), [(0.003, 1), (1, 1), (0.2, 0.6), (0.2, 1.6)])
def test_prediction_is_invariant_to_gain_and_speed(outcome, rng, gain, speed):
    for name in outcome.model.classes:
        assert outcome.model.predict(to_pcm16(gain * synthesize_word(name, rng, speed=speed))) == [
            name
        ]


def test_untaught_sounds_are_unknown(outcome, rng):
    others = [synthesize_word("hello", rng), synthesize_clap(rng), synthesize_whistle(rng)]
    assert (
        outcome.model.predict(to_pcm16(mix_with_background(others, rng))).tolist()
        == ["unknown"] * 3
    )


@pytest.mark.parametrize(("level", "seconds"), [(0, 0.01), (0, 1), (0.003, 1), (0.05, 3)])
def test_silence_gives_no_prediction(outcome, rng, level, seconds):
    noise = level * rng.normal(size=round(seconds * SAMPLE_RATE_HZ))
    assert outcome.model.predict(to_pcm16(noise)).tolist() == []


@pytest.mark.parametrize(
    ("rate", "subtype", "pause_s"),
    [(44100, "PCM_24", 0), (16000, "FLOAT", 2), (11025, "PCM_U8", 1)],
)
def test_any_recording_format_is_accepted(outcome, tmp_path, rng, rate, subtype, pause_s):
    sound = mix_with_background([synthesize_word("dim", rng, rate)], rng, rate, pause_s)
    stereo = np.pad(np.c_[sound, sound / 2], [(rate // 5, 0), (0, 0)])  # leading zeros
    path = save_wav(tmp_path / "a.wav", stereo, rate, subtype)
    assert outcome.model.predict(outcome.model.read(path, labelled=False)).tolist() == ["dim"]


def test_clap_count_and_whistle_direction_are_learned(unix_connection, tmp_path, rng):
    synthesizers = {
        "clap": lambda: synthesize_clap(rng),
        "two claps": lambda: synthesize_clap(rng, 2),
        "up": lambda: synthesize_whistle(rng),
        "down": lambda: synthesize_whistle(rng, 2200, 1200),
    }
    for part in ("teach", "test"):
        for name, synthesize in synthesizers.items():  # one file holds all of a class's sounds
            recording = mix_with_background([synthesize() for _ in range(5)], rng, pause_s=1)
            save_wav(tmp_path / part / f"{name}.wav", recording)
    result = train(
        read_table(tmp_path / "teach"), unix_connection, test=read_table(tmp_path / "test")
    )
    assert (len(result.test.rows), result.test_score.accuracy) == (20, 1)


def test_continuous_sounds_are_windowed(unix_connection, tmp_path, rng):
    for name in ("quiet", "tap", "alarm"):
        save_wav(tmp_path / name / "1.wav", synthesize_continuous(name, rng, 8))
    result = train(read_table(tmp_path), unix_connection)
    assert result.model.feature_extractor.config.is_continuous and result.test_score.accuracy == 1
    (train_starts, length), (test_starts, _) = result.table.get_extents(), result.test.get_extents()
    assert abs(train_starts[:, None] - test_starts).min() >= length
    clips = [to_pcm16(synthesize_continuous(name, rng, 2) / 2) for name in ("tap", "alarm", "fan")]
    assert [set(result.model.predict(each)) for each in clips] == [{"tap"}, {"alarm"}, {"unknown"}]


def test_fluctuating_machines_are_continuous(unix_connection, tmp_path, rng):
    for name in ("tap", "fan"):
        for index in range(4):
            gains = 10 ** (np.sin(np.linspace(0, 5, 2 * SAMPLE_RATE_HZ) + index) * 5 / 20)
            save_wav(tmp_path / name / f"{index}.wav", gains * synthesize_continuous(name, rng, 2))
    result = train(read_table(tmp_path), unix_connection)
    assert result.model.feature_extractor.config.is_continuous and result.test_score.accuracy == 1


@pytest.mark.parametrize("noise", ["quiet", "tap"])
def test_silent_class_is_dropped(unix_connection, tmp_path, rng, noise):
    save_wav(save_words(tmp_path) / "background" / "1.wav", synthesize_continuous(noise, rng, 3))
    result = train(read_table(tmp_path), unix_connection)
    assert result.model.classes == ("dim", "off", "on")
    assert any("background" in note and "left out" in note for note in result.notes)


def test_a_file_with_no_sound_counts_as_wrong(outcome, unix_connection, tmp_path, rng):
    save_words(tmp_path, ("on",), 3, seed=5)
    for name in ("off", "unknown"):
        save_wav(tmp_path / name / "0.wav", synthesize_continuous("quiet", rng, 1))
    table = outcome.model.examples(outcome.model.read(tmp_path))
    verdict = check(outcome.model, table, unix_connection)
    assert (verdict.score.row_count, verdict.score.accuracy) == (5, 0.8)
    assert "never answers 'off'" in diagnose(outcome.model, table, verdict)[0]


def test_sounds_to_ignore_are_rejected_and_commands_are_not(unix_connection, tmp_path, rng):
    save_words(tmp_path, ("on", "off"))
    stream = mix_with_background([synthesize_word(name, rng) for name in ("dim", "on", "off")], rng)
    options = {"holdout": 0, "unknown": Caution(tolerance=3)}  # which accepts any word
    model = train(read_table(tmp_path), unix_connection, **options).model
    assert "unknown" not in model.predict(to_pcm16(stream))
    others = [synthesize_word(name, rng) for name in ("dim", "hello") * 2] + [synthesize_clap(rng)]
    save_wav(tmp_path / "unknown" / "0.wav", mix_with_background(others, rng))
    model = train(read_table(tmp_path), unix_connection, **options).model
    assert model.predict(to_pcm16(stream)).tolist() == ["unknown", "on", "off"]
    assert model.plain().predict(model.examples(to_pcm16(stream)).rows)[0] != "unknown"


def test_stored_model_resumes_training(outcome, unix_connection, tmp_path):
    stored = Model.from_bytes(outcome.model.to_bytes())
    result = train(stored.read(save_words(tmp_path, seed=2)), unix_connection, model=stored)
    assert result.model.epochs > stored.epochs and result.test_score.accuracy == 1


def test_board_fine_tunes_a_stored_model(outcome, unix_connection):
    model, table = outcome.model, outcome.table
    unix_connection.files.write("given", model.to_bytes())
    example = (table.rows[0] * 1.1).astype(int).tolist(), model.labels[table.targets[0]]
    unix_connection.repl.run(f"""from pinceptron_device import load
from pinceptron_device.signal_teacher import SignalTeacher
start = load('given')
options = dict(start.config.options, window=start.feature_config, unknown=True)
teacher = SignalTeacher(1, 'logistic', 'taught', start, **options)
teacher.teach(*{example})
teacher.save()""")
    pulled = pull(unix_connection, "taught")
    assert pulled.is_cross_checked and pulled.model.checksum != model.checksum
    assert (pulled.model.predict_raw(table.rows) == model.predict_raw(table.rows)).all()


def test_a_teacher_adopts_the_feature_version_of_its_starting_model(unix_connection):
    unix_connection.files.write("given", (STORED_MODELS / "2/sound/words.model").read_bytes())
    version = unix_connection.repl.run("""from pinceptron_device import load
from pinceptron_device.signal_teacher import SignalTeacher
from pinceptron_device.sound import Sound
start = load('given')
teacher = SignalTeacher(1, start=start, window=Sound(), unknown=True, **start.config.options)
result = teacher.feature_config.version""")
    assert version == 1


def test_endpoint_mismatch_fails_the_cross_check(outcome, unix_connection, monkeypatch):
    monkeypatch.setattr(sounds.f, "HANGOVER_FRAMES", HANGOVER_FRAMES - 1)
    with pytest.raises(CrossCheckError, match="spectra or features differ"):
        check(outcome.model, outcome.table, unix_connection)


def test_report_shows_spectrograms(outcome):
    [images] = Report(outcome).panels["spectrograms"].plot.renderers
    assert [len(image) for image in images.data_source.data["image"]] == [20] * 15
    assert "weights" in Report(outcome.model).panels


def test_sounds_and_tables_cannot_be_mixed(outcome, tmp_path):
    table, sound = tmp_path / "a.csv", save_wav(tmp_path / "a.wav", np.zeros(99))
    table.write_text("sound\n1\n")
    with pytest.raises(InputError, match="Give one kind"):
        read_table([table, sound])
    with pytest.raises(InputError, match="Give it WAV files"):
        outcome.model.predict(outcome.model.read(table, labelled=False))
    with pytest.raises(InputError, match="not sounds"):
        Model.create("perceptron", 1).predict(read_table(sound))


def test_commands_train_check_and_predict_sounds(cli, tmp_path):
    save_words(tmp_path / "teach")
    save_words(tmp_path / "test", ("on", "hello"), 2, seed=5)
    save_wav(tmp_path / "silence.wav", np.zeros(SAMPLE_RATE_HZ))
    trained = cli("train", "teach", "--test", "test", "--board", "unix", "-o", "m.model", "--json")
    assert json.loads(trained.stdout)["test_accuracy"] == 1
    assert "bit-exact on every sound" in cli("check", "m.model", "test", "--board", "unix").stdout
    assert cli("predict", "m.model", "test").stdout.split() == ["unknown"] * 2 + ["on"] * 2
    details = json.loads(cli("predict", "m.model", "test", "--details", "--json").stdout)["details"]
    assert all(abs(each["start_s"] - 0.5) < 0.04 for each in details)
    silent = cli("predict", "m.model", "silence.wav", "--probabilities")
    assert not silent.stdout.strip() and "No sound" in silent.stderr
    assert "need no --window" in cli("train", "teach", "--window", 64, status=2).stderr
