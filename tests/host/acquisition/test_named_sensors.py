"""`--sensor` with parts' names, several sensors and local imports, from recording to deployment."""

import json
import struct

import pytest

from pinceptron import Model
from pinceptron.acquisition.sensor_catalog import DEFAULT_PINS, SENSOR_TYPES
from pinceptron.acquisition.sensor_settings import check_sensor_pins, create_driver_settings
from pinceptron.acquisition.sensor_spec import format_sensor, parse_sensors
from pinceptron.boards.connection import Connection
from pinceptron.errors import InputError
from pinceptron.pins import Sampler
from pinceptron.pipeline.recorded_sensors import attach_sensors, get_model_sensors
from pinceptron.studio.startup import StartupOptions, start_session
from pinceptron.studio.storage import Storage
from pinceptron_device.gpio.chips import Chip
from support.manual import read_page
from support.sensor_mocks import attach_motion_sensor, read_samples

on_unix = pytest.mark.pinceptron_boards("unix")


def write_files(directory, contents):
    for name, text in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


@pytest.mark.parametrize("chip_name", DEFAULT_PINS)
def test_all_default_pins_of_a_chip_can_be_used_together(chip_name):
    types = [t for t in SENSOR_TYPES.values() if not t.chips or chip_name in t.chips]
    check_sensor_pins(parse_sensors([t.name for t in types]), Chip(chip_name), {})
    pins = [str(pin) for role, pin in DEFAULT_PINS[chip_name].items() if role != "touch"]
    assert "| {}, {} | {} | {} | {}, {} |".format(*pins) in read_page("docs/sensors.md")


def test_a_spec_round_trips():
    [sensor] = parse_sensors("MPU6050: sda=8, scl=9,address=105,gyro=on,range=16")
    assert format_sensor(sensor) == "mpu6050:sda=8,scl=9,address=0x69,gyro=on,range=16"
    assert parse_sensors(format_sensor(sensor)) == (sensor,)


def test_two_parts_of_one_type_get_an_address_each():
    settings = create_driver_settings(parse_sensors(["mpu6050"] * 2), "RP2040", 50, True)
    assert [(s["addresses"], s["fifo"]) for s in settings] == [([0x68], False), ([0x69], False)]


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"sensor": "bme208"}, r"Did you mean bme280\?"),
        ({"sensor": "missing.py"}, "Cannot read missing.py"),
        ({"sensor": "dht22:15"}, "no option '15'. It takes pin, as in dht22:pin="),
        ({"sensor": "lis3dh:range=3"}, "one of 2, 4, 8, 16, not '3'"),
        ({"sensor": "ina219:shunt=nan"}, "a positive number"),
        ({"sensor": "dht22", "rate": 50}, "at most 0.4 new readings a second, not 50"),
        ({"sensor": "lis3dh", "inputs": "adc26", "rate": 500}, "at most 400"),
        ({"sensor": "bme280", "inputs": "pin4"}, "pin 4 is also input pin4"),
        ({"sensor": "hx711:sck=99"}, "pin 99 does not exist"),
        ({"sensor": ["aht20", "dht22:pin=5"]}, "pin 5 is also an I2C SCL"),
        ({"sensor": ["aht20", "aht20"]}, "Two sensors have the address 0x38"),
        ({"sensor": "touch"}, "touch needs one of ESP32"),
        ({"sensor": "adxl345"}, "adxl345 does not respond: check SDA on pin 4, SCL on pin 5, 3V3"),
    ],
)
def test_invalid_sensors_are_reported(unix_connection, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        Sampler(unix_connection, **options)


@on_unix
def test_a_wrong_part_is_named(board):
    board.i2c(0x76, {0xD0: 0x58})
    with pytest.raises(InputError, match=r"whose ID is 0x58: .* That bus has bmp280 at 0x76\."):
        Sampler(board.connect(), sensor="bme280")


def test_a_model_remembers_its_sensor_and_the_board_gets_only_that_driver(cli, tmp_path):
    cli("boards", "--sensors", "--board", "unix")
    storage, on_board = tmp_path / "cache/boards/unix", ("--board", "unix")
    for label, az in ("up", 1000), ("down", -1000):
        attach_motion_sensor(storage, "mpu6500", f"(time_ms, time_ms % 7, {az}, 0, 0, 0)")
        options = "--sensor", "mpu6050:sda=8,scl=9", "--rate", 100, "--rows", 20, "--label", label
        assert "Dropped 0 samples" in cli("record", "-o", "r.csv", *options, *on_board).stdout
    lines = (tmp_path / "r.csv").read_text().splitlines()
    assert lines[:2] == ["# rate: 100 Hz; sensor: mpu6050:sda=8,scl=9", "ax,ay,az,label"]
    assert [int(line.split(",")[0]) for line in lines[2:5]] == [10, 20, 30]

    cli("train", "r.csv", "--model", "perceptron", "-o", "r.model", *on_board)
    output = cli("deploy", "r.model", *on_board).stdout
    assert "mpu6050:sda=8,scl=9 (SDA on pin 8, SCL on pin 9" in output
    installed = {path.stem for path in storage.glob("lib/pinceptron_device/*.mpy")}
    drivers = {name for sensor_type in SENSOR_TYPES.values() for name in sensor_type.modules}
    assert installed & drivers == {"accelerometer", "mpu6050"}
    error = cli("deploy", "r.model", "--sensor", "bme280", *on_board, status=2).stderr
    assert "Give the --sensor that it was recorded with" in " ".join(error.split())

    [part] = json.loads(cli("boards", "--i2c", "8,9", "--json", *on_board).stdout)["parts"]
    assert (part["address"], part["sensor"]) == (0x69, "mpu6500:sda=8,scl=9")


def test_adding_a_driver_leaves_the_package_current(unix_board):
    Connection(unix_board).install_drivers({"aht20"})
    connection = Connection(unix_board, verify=True)
    assert not connection.installed_files
    assert connection.files.exists(f"{connection.identity.package_directory}/aht20.mpy")


@on_unix
def test_several_sensors_follow_the_inputs_with_unique_names(board, tmp_path):
    board.i2c(0x29, {0x92: 0x44, 0xB3: struct.pack("<B4H", 1, 4, 1, 2, 3)})
    files = {"a.py": "NAMES = ['red']\nread = lambda: 5", "b.py": "read = lambda: (6, 7)"}
    write_files(tmp_path, files)
    sensors = ["tcs34725", tmp_path / "a.py", tmp_path / "b.py"]
    with Sampler(board.connect(), "pin2", sensor=sensors) as sampler:
        assert " ".join(sampler.features) == "pin2 red green blue clear red2 sensor6 sensor7"
        assert (sampler.rate, read_samples(sampler, 1)[0].readings) == (10, tuple(range(8)))
    model = Model.create(
        "adaline", ["sensor7", "red2", "blue"], weights=[0, 0.1, -0.1, 0.1], regress=True
    )
    board.deploy(model, sensor=sensors, outputs="pwm15")
    assert board.duty(15) == pytest.approx(0.5, abs=0.01)


@on_unix
@pytest.mark.parametrize(
    ("columns", "names"), [(["button2", "adc26"], None), (["adc26", "button2"], ["adc26"])]
)
def test_a_sensor_stands_in_for_a_column_named_after_a_pin(board, tmp_path, columns, names):
    write_files(tmp_path, {"adc.py": f"NAMES = {names}\nread = lambda: 60000"})
    ranges = [(0, 65535) if name == "adc26" else (0, 1) for name in columns]
    weights = [-1.2, *(0.3 if name == "adc26" else 1 for name in columns)]
    model = Model.create("perceptron", columns, weights=weights, ranges=ranges)
    assert board.deploy(model, sensor=tmp_path / "adc.py", outputs=15).wiring.inputs == ("button2",)
    assert not board.level(15)
    board.set(2, 0)
    board.expect(15, 1)


@on_unix
def test_a_remembered_sensor_suits_renamed_columns_and_replaces_no_pin(board):
    board.i2c(0x29, {0x92: 0x44, 0xB3: 1})
    renamed = attach_sensors(Model.create("perceptron", list("rgbc")), ["tcs34725"])
    assert board.deploy(renamed, wait_s=0).features == ("red", "green", "blue", "clear")
    pin_only = attach_sensors(Model.create("perceptron", ["pin2"]), ["ds18b20"])
    result = board.deploy(pin_only, wait_s=0)
    assert (result.features, result.sensors) == (("pin2",), ())


@on_unix
def test_the_studio_reads_a_slow_sensor_at_its_rate(board, tmp_path):
    board.i2c(0x29, {0x92: 0x44, 0xB3: 1})
    options = StartupOptions(sensor=["tcs34725"])
    session, _ = start_session(board.connect(), Storage(tmp_path), options)
    assert (session.project.channels, session.project.rate_hz) == (
        ("red", "green", "blue", "clear"),
        10,
    )
    model = session.sources.attach_sensors(Model.create("perceptron", 4), session.project)
    assert get_model_sensors(model) == ("tcs34725",)


@on_unix
def test_files_bring_their_local_imports(board, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "sensor.py": "import machine\ndef read():\n from chip import core\n return core.LEVEL",
        "lib/chip/__init__.py": "",
        "lib/chip/core.py": "from .registers import LEVEL",
        "lib/chip/registers.py": "LEVEL = 1",
        "hook.py": "import words\ndef on_change(answer):\n    print(words.PREFIX, answer)",
        "words.py": "PREFIX = 'changed to'",
        "machine.py": "raise ImportError",
        "unused.py": "",
    }
    write_files(tmp_path, files)
    model = attach_sensors(Model.create("perceptron", ["sensor1"], weights=[-1, 2]), ["sensor.py"])
    for level in 1, 0:
        write_files(tmp_path, {"lib/chip/registers.py": f"LEVEL = {level}"})
        board.deploy(model, on_change="hook.py")
        assert f"changed to {level}" in board.printed
    [directory] = board.board.storage.glob("pinceptron/modules-*")
    assert {path.stem for path in directory.rglob("*.py")} == {
        "__init__",
        "core",
        "registers",
        "words",
    }

    (tmp_path / "sensor.py").unlink()
    with pytest.raises(InputError, match=r"recorded with the file 'sensor\.py', which is not in"):
        board.deploy(model)
