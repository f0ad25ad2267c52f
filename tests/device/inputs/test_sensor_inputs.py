"""Deployed named sensors: their FIFOs, their faults, and measurements that are slow."""

import re
import struct

import numpy as np
import pytest

from pinceptron import Model
from pinceptron.pins import Signals
from pinceptron.pipeline.recorded_sensors import get_model_sensors
from support.paths import EXAMPLES
from support.sensor_mocks import attach_motion_sensor

pytestmark = pytest.mark.pinceptron_boards("unix")

RAMP = "(time_ms - 4000, -250, 1000, 100, -1500 + time_ms / 10, 0)"  # ax rises by 1 mg a ms
# Steps for 2 s, with a pause after every 300 ms.
PAUSING_PROGRAM = """import time
from pinceptron_device.standalone import create_controller, read_settings
controller, rows = create_controller(read_settings()), []
controller.decide = lambda readings: rows.append(list(readings))
for index in range(500):
    controller.step()
    time.sleep_ms({pause_ms} if index % 75 == 74 else 4)
print('result', controller.source.stream.overruns, rows, 'end')
"""
# Takes 2.4 ms for each reading, which arrive every 2 ms.
LAGGING_PROGRAM = """import time
from pinceptron_device.standalone import create_controller, read_settings
sensors, values = create_controller(read_settings()).pins.sensor, set()
for index in range(1100):
    if sensors.poll() and sensors.fifo_driver.poll_fifo():
        values.add(tuple(sensors.fifo_driver.readings[1:]))
    time.sleep_us(2400)
print('result', sensors.fifo_driver.overflow_count, values, 'end')
"""


def run_with_pauses(board, tmp_path, sensor, rate, pause_ms):
    attach_motion_sensor(board.board.storage, sensor.partition(":")[0], RAMP)
    board.deploy(sensor=sensor, teach="10,11", rate=rate, signals=Signals(window=20), wait_s=0)
    (tmp_path / "main.py").write_text(PAUSING_PROGRAM.format(pause_ms=pause_ms))
    board.run(tmp_path / "main.py", wait_s=2.5 + 6 * pause_ms / 1000)
    board.wait(0.1)
    overrun_count, rows = re.search(r"result (\d+) (.*) end", board.printed).groups()
    return int(overrun_count), np.array(eval(rows))


@pytest.mark.parametrize(
    ("sensor", "rate"),
    [
        ("mpu6050", 1000),
        ("mpu6500:gyro=on", 250),
        ("lsm6ds3:gyro=on,range=4", 100),
        ("adxl345", 200),
        ("lis3dh", 150),
    ],
)
def test_pauses_of_150_ms_lose_no_reading(board, tmp_path, sensor, rate):
    overrun_count, rows = run_with_pauses(board, tmp_path, sensor, rate, 150)
    times_ms = 1000 * np.arange(len(rows)) / rate
    assert overrun_count == 0 and times_ms[-1] > 2000
    assert np.ptp(rows[:, 0] - times_ms) <= 7  # an ADXL345 has steps of 4 mg
    assert abs(rows[:, 1:3] - [-250, 1000]).max() <= 2
    if "gyro" in sensor:
        assert abs(rows[:, 3:] - np.outer(times_ms, [0, 0.1, 0]) - [100, -1500, 0]).max() <= 4


@pytest.mark.parametrize(("sensor", "rate"), [("mpu6500", 500), ("adxl345", 200), ("lis3dh", 200)])
def test_an_overflow_counts_as_an_overrun_and_corrupts_no_reading(board, tmp_path, sensor, rate):
    overrun_count, rows = run_with_pauses(board, tmp_path, sensor, rate, 250)
    assert overrun_count >= 5
    assert abs(rows[:, 1:3] - [-250, 1000]).max() <= 2


def test_an_overflow_while_the_board_lags_corrupts_no_reading(board, tmp_path):
    attach_motion_sensor(board.board.storage, "mpu6500", RAMP)
    board.deploy(sensor="mpu6500", teach="10,11", rate=500, signals=Signals(window=20), wait_s=0)
    (tmp_path / "main.py").write_text(LAGGING_PROGRAM)
    board.run(tmp_path / "main.py", wait_s=3)
    board.wait(0.1)
    overflow_count, values = re.search(r"result (\d+) (.*) end", board.printed).groups()
    assert int(overflow_count) >= 2 and eval(values) == {(-250, 1000)}


def test_the_asyncio_example_predicts_and_survives_an_unplugged_sensor(board):
    storage = board.board.storage
    shaking = "(500 * (time_ms // 30 % 2) * (time_ms > 2000), 0, 1000, 0, 0, 0)"
    attach_motion_sensor(storage, "mpu6050", shaking)
    options = {"sensor": "mpu6050", "rate": 100, "signals": Signals(window=20), "fault_pin": 14}
    board.deploy(teach="10,11", classes="idle,busy", wait_s=0, **options)
    board.run(EXAMPLES / "asyncio_display.py", wait_s=0.5)
    board.press(10, seconds=1.2)
    board.wait(0.6)
    board.press(11, seconds=1.2)
    board.wait(4)
    assert "display: busy" in board.printed and "pinceptron:" not in board.printed

    (storage / "unplugged").touch()
    board.expect(14, 1, within_s=0.1)
    board.wait(1)
    assert "mpu6050 does not respond: check SDA on pin 4, SCL on pin 5" in board.printed
    (storage / "unplugged").unlink()
    board.expect(14, 0, within_s=1)


def test_a_part_that_lost_power_or_is_another_gives_no_answer(board):
    registers = {0x75: 0x68, 0x3B: struct.pack(">3h", 0, 0, 4096)}
    chip = board.i2c(0x68, registers)
    options = {"classes": ("down", "up"), "ranges": [(-2000, 2000)]}
    model = Model.create("perceptron", ["az"], weights=[-0.1, 1], **options)
    board.deploy(model, sensor="mpu6050", outputs="14,15", fault_pin=13)
    board.expect(15, 1)
    chip.update({0: bytes(0x75), 0x75: 0x19})  # every register but the ID is cleared
    board.expect(13, 1, within_s=0.05)
    board.wait(0.5)
    assert (board.level(13), board.level(14), board.level(15)) == (1, 0, 0)
    assert "mpu6050 lost power" in board.printed
    assert "mpu6050 is not the part at 0x68, whose ID is 0x19" in board.printed
    chip.update(registers)
    board.expect(15, 1, within_s=1)


def test_an_mpu6500_that_restarts_awake_in_another_range_gives_no_answer(board):
    chip = board.i2c(0x68, {0x75: 0x70, 0x3B: struct.pack(">3h", 0, 0, 4096)})
    model = Model.create("perceptron", ["az"], weights=[0, 1], ranges=[(0, 5000)])
    board.deploy(model, sensor="mpu6500", outputs=15, fault_pin=13)
    assert (board.level(13), board.level(15)) == (0, 0)
    chip.update({0: bytes(0x3B), 0x3B: struct.pack(">3h", 0, 0, 16384), 0x6B: 1})  # 1 g of 2 g
    board.expect(13, 1, within_s=0.05)
    assert not board.level(15)


def attach_colour_sensor(board):
    def encode_clear(counts):
        return {0xB3: struct.pack("<B4H", 1, counts, 0, 0, 0)}

    board.i2c(0x29, {0x92: 0x44} | encode_clear(100), encode_clear)


def test_a_slow_sensor_teaches_each_measurement_once(board, tmp_path):
    attach_colour_sensor(board)
    dither = tmp_path / "dither.py"  # the board would discard equal examples anyway
    dither.write_text("import time\nread = lambda: time.ticks_us() % 9973")
    board.deploy(sensor=["tcs34725", dither], teach="10,11", outputs=15)
    board.press(10, seconds=0.7)
    board.sense(9000)
    board.wait(0.2)
    board.press(11, seconds=0.7)
    board.expect(15, 1, within_s=10)
    pulled = board.pull()
    assert 2 * 9 <= len(pulled.examples) <= 2 * 12  # one every 60 to 70 ms, not every 50 ms
    assert get_model_sensors(pulled.model) == ("tcs34725", "dither.py")


def test_smoothing_counts_the_measurements_of_a_slow_sensor(board):
    attach_colour_sensor(board)
    model = Model.create("perceptron", ["clear"], weights=[0, 1], ranges=[(0, 2000)])
    board.deploy(model, sensor="tcs34725", outputs=15, signals=Signals(hold=5))
    board.sense(2000)
    board.wait(0.2)  # 20 steps, but 3 measurements
    assert not board.level(15)
    board.expect(15, 1, within_s=0.3)
