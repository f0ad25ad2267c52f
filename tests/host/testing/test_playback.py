"""Recordings and mock devices under the `board` fixture, with the real MPU-6050 driver."""

import struct

import numpy as np
import pytest
import soundfile

from pinceptron import Model
from pinceptron.errors import InputError
from pinceptron.pins import Sampler

DRIVER = "mpu6050:fifo=off"
on_both = pytest.mark.pinceptron_boards("unix", "pico-emulator")
on_unix = pytest.mark.pinceptron_boards("unix")

# Lights pin 15 while a block is loud.
LOUDNESS_PROGRAM = """
import time
from array import array
from machine import Pin
from pinceptron_device import open_microphone
lamp, block = Pin(15, Pin.OUT), array('h', bytes(160))
with open_microphone({name!r}) as microphone:
    while True:
        if microphone.read_into(block):
            lamp(max(block) > 8000)
        else:
            time.sleep_ms(5)
"""


def encode_accelerations(*milli_g):
    return {0x3B: struct.pack(">3h", *(round(4.096 * axis) for axis in milli_g))}


def create_tilt_model():
    """Return a model that predicts "up" where az is above 0."""
    options = {"classes": ("down", "up"), "ranges": [(-2000, 2000)] * 3}
    return Model.create("perceptron", ["ax", "ay", "az"], weights=[0, 0, 0, 1], **options)


def check_answers(answers, expected, max_delay_s=0.03):
    assert [answer.value for answer in answers] == [value for _, value in expected]
    delays = [
        answer.time_s - expected_time_s
        for answer, (expected_time_s, _) in zip(answers, expected, strict=True)
    ]
    assert 0 <= min(delays) <= max(delays) < max_delay_s


@on_both
def test_the_mpu6050_driver_wakes_the_chip_and_reads_milli_g(board):
    chip = board.i2c(0x68, {0x6B: 0x40, 0x75: 0x68}, encode_accelerations)
    board.sense(-1000, 250, 7000)
    with Sampler(board.connect(), sensor=DRIVER) as sampler:
        while not (samples := sampler.read()):
            pass
    assert samples[0].readings == (-1000, 250, 7000)
    assert (chip[0x6B], chip[0x1A], chip[0x1C]) == (1, 4, 0x10)
    chip.unplug()
    with pytest.raises(InputError, match="mpu6050 does not respond: check SDA on pin 4, SCL on"):
        Sampler(board.connect(), sensor=DRIVER)


@on_both
@pytest.mark.parametrize("driver", [DRIVER, None], ids=["driver", "mock"])
def test_a_table_plays_into_a_sensor_at_its_own_rate(board, tmp_path, driver):
    rows = ["1000,0,0.5,x"] * 5 + ["-1000,0,0.5,x"] * 5 + ["900,0,0.5,x"] * 5
    header = ["# rate: 50 Hz", "az,ay,ax,label"]
    (tmp_path / "flip.csv").write_text("\n".join([*header, *rows, ""]))
    board.i2c(0x68, {0x75: 0x68}, encode_accelerations)
    sensor = driver or board.sensor("ax,ay,az")
    board.sense(0, 0, 1000)
    board.deploy(create_tilt_model(), sensor=sensor, outputs="14,15", wait_s=0)
    board.expect(15, 1, within_s=10)
    check_answers(board.play(tmp_path / "flip.csv"), [(0, "up"), (0.1, "down"), (0.2, "up")])


@on_unix
def test_rows_play_into_pins_of_each_kind(board):
    options = {"classes": ("no", "yes"), "ranges": [(0, 1), (0, 1), (0, 65535)]}
    model = Model.create("perceptron", 3, weights=[-2, 1, 1, 0.3], **options)
    rows = np.tile([1, 1, 65535], (7, 1))
    rows[[1, 3, 5], [0, 1, 2]] = 0
    board.deploy(model, inputs="pin2,button3,adc26", outputs=15)
    assert [answer.value for answer in board.play(rows, rate=2)] == ["no", "yes"] * 4


@on_unix
def test_a_regression_value_is_decoded_from_its_duty(board):
    model = Model.create("adaline", ["pin2"], weights=[0.25, 0.5], regress=True)
    board.deploy(model, outputs="pwm15", span=(-1, 1))
    values = [answer.value for answer in board.play([1, 0], rate=2)]
    assert values[-2:] == pytest.approx([0.75, 0.25], abs=0.01)


@on_both
@pytest.mark.parametrize("name", ["mic26", "i2s10-11-12"])
def test_a_wav_file_plays_into_a_microphone(board, tmp_path, name):
    tone = 0.5 * np.sin(np.arange(2205) * 2 * np.pi * 1000 / 44100)
    stereo = np.concatenate([0 * tone, tone]).repeat(2).reshape(-1, 2)
    soundfile.write(tmp_path / "beep.wav", stereo, 44100, "PCM_24")
    (tmp_path / "main.py").write_text(LOUDNESS_PROGRAM.format(name=name))
    board.run(tmp_path / "main.py", wait_s=0.7)  # an I2S microphone takes 0.3 s to start
    options = {"inputs": name, "outputs": {15: "loud"}, "after_s": 0.05}
    answers = board.play(tmp_path / "beep.wav", **options)
    # At the worst phase, the tone's end shows after two blocks, a sleep and the fixture's poll:
    # 28 ms. I2S adds the wait for a chunk of 8 ms, and its filter's delay.
    max_delay_s = 0.04 if name.startswith("i2s") else 0.03
    check_answers(answers, [(0, None), (0.05, "loud"), (0.1, None)], max_delay_s)


@on_unix
@pytest.mark.parametrize(
    ("rows", "options", "expected_message"),
    [
        ([1, 0], {"rate": 5}, "Deploy first"),
        ([1, 0], {"inputs": 2}, "Give rate="),
        ([70_000], {"inputs": "adc26", "rate": 5}, "beyond what adc26 can read"),
    ],
)
def test_an_invalid_recording_is_rejected(board, rows, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        board.play(rows, **options)
