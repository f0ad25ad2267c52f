"""Conversion of audio files to a board's sample format."""

import numpy as np
import pytest
import soundfile

from pinceptron.errors import InputError
from pinceptron.tables import read_table
from pinceptron.tables.audio import read_audio


def make_tone(frequency_hz, rate_hz, amplitude=0.5):
    return amplitude * np.sin(2 * np.pi * frequency_hz * np.arange(rate_hz // 4) / rate_hz)


@pytest.mark.parametrize(
    ("rate_hz", "subtype", "channel_count"),
    [(8000, "PCM_U8", 1), (16000, "PCM_16", 2), (44100, "PCM_24", 2), (48000, "FLOAT", 6)],
)
def test_any_rate_bit_depth_and_channel_count_is_converted(
    tmp_path, rate_hz, subtype, channel_count
):
    soundfile.write(
        tmp_path / "a.wav", np.tile(make_tone(440, rate_hz), (channel_count, 1)).T, rate_hz, subtype
    )
    samples = read_audio(tmp_path / "a.wav", 8000)
    assert abs(samples / 32768 - make_tone(440, 8000))[100:-100].max() < 0.01


def test_samples_at_the_target_rate_are_unchanged(tmp_path):
    samples = np.array([-32768, -1, 0, 1, 32767], np.int16)
    soundfile.write(tmp_path / "a.wav", samples, 8000)
    assert read_audio(tmp_path / "a.wav", 8000).tolist() == samples.tolist()


def test_resampling_does_not_alias(tmp_path):
    soundfile.write(tmp_path / "a.wav", make_tone(7000, 44100), 44100)
    assert abs(read_audio(tmp_path / "a.wav", 8000)[200:-200]).max() <= 2


def test_floats_beyond_full_scale_are_attenuated_not_clipped(tmp_path):
    soundfile.write(tmp_path / "a.wav", make_tone(500, 8000, 900), 8000, "FLOAT")
    assert abs(read_audio(tmp_path / "a.wav", 8000) / 32768 - make_tone(500, 8000, 1)).max() < 1e-4


@pytest.mark.parametrize(
    ("samples", "message"),
    [([], "no samples"), ([0.1, np.nan], "not numbers"), (None, "as sound")],
)
def test_file_without_valid_samples_is_rejected(tmp_path, samples, message):
    path = tmp_path / "a.wav"
    path.write_text("1,2,3")
    if samples is not None:
        soundfile.write(path, np.array(samples), 44100, "FLOAT")
    with pytest.raises(InputError, match=message):
        read_audio(path, 8000)


@pytest.mark.parametrize("name", ["a.wav", "a.opus"])
def test_decoding_is_continuous_across_blocks(tmp_path, monkeypatch, name):
    monkeypatch.setattr("pinceptron.tables.audio._BLOCK_SAMPLES", 1000)
    codec = {"format": "OGG", "subtype": "OPUS"} if name == "a.opus" else {}
    soundfile.write(tmp_path / name, make_tone(440, 48000), 48000, **codec)
    [samples] = read_table(tmp_path / name).clips
    assert abs(samples / 32768 - make_tone(440, 8000))[100:-100].max() < 0.05


def test_unsupported_codec_is_reported_as_sound(tmp_path):
    (tmp_path / "a.m4a").write_bytes(b"\0\0\0\x20ftypM4A " + bytes(100))
    with pytest.raises(InputError, match=r"as sound.*ffmpeg"):
        read_table(tmp_path / "a.m4a")
