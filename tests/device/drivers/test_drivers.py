"""Each driver against esp32sim's model of its part, or a mock with its datasheet's examples."""

import struct

import pytest

from pinceptron.acquisition.sensor_scan import scan_bus
from pinceptron.boards.connection import Connection
from pinceptron.boards.esp32 import board as esp32_module
from pinceptron.boards.esp32.esp32sim import UartLinkSimulation
from pinceptron.errors import InputError
from pinceptron.pins import Sampler
from pinceptron_device.gpio.chips import Chip
from support.sensor_mocks import MockDHT22, MockDS18B20, MockHX711, read_samples

# By address: the model, the option, and the readings. The models have no FIFO, and the LSM6DS3's
# has only the range of 2 g.
ESP32SIM_PARTS = {
    0x18: ("lis3dh", "lis3dh:fifo=off", (0, 0, 1000)),
    0x29: ("tcs34725", "tcs34725", tuple(21 * 4 * counts for counts in (30, 40, 20, 100))),
    0x38: ("aht20", "aht20", (25, 50)),
    0x40: ("ina226", "ina226:shunt=0.02", (5000, 500)),
    0x53: ("adxl345", "adxl345:fifo=off", (0, 0, 1000)),
    0x68: ("mpu6500", "mpu6500:fifo=off,gyro=on", (0, 0, 1000, 0, 0, 0)),
    0x6B: ("lsm6ds3", "lsm6ds3:fifo=off,range=2,gyro=on", (0, 0, 1000, 0, 0, 0)),
    0x77: ("bmp280", "bmp280", (25.08, 1006.53)),
}
# The worked example of the BMP280's datasheet, and the humidity calibration of a real BME280.
BME280_REGISTERS = {
    0x88: struct.pack(
        "<HhhH8h", 27504, 26435, -1000, 36477, -10685, 3024, 2855, 140, -7, 15500, -14600, 6000
    ),
    0xA1: 75,
    0xD0: 0x60,
    0xE1: struct.pack("<hB", 362, 0) + bytes([313 >> 4, 313 & 15 | (50 & 15) << 4, 50 >> 4, 30]),
    0xF7: (415148 << 4).to_bytes(3) + (519888 << 4).to_bytes(3) + (30000).to_bytes(2),
}


def read_once(connection, sensor):
    with Sampler(connection, sensor=sensor) as sampler:
        return read_samples(sampler, 1)[0].readings


def compute_integer_humidity(raw, fine_temperature, h1, h2, h3, h4, h5, h6):
    """The 32-bit formula of the BME280's datasheet; the driver has the floating-point one."""
    excess = fine_temperature - 76800
    offset = ((raw << 14) - (h4 << 20) - h5 * excess + 16384) >> 15
    gain = (
        (((excess * h6 >> 10) * ((excess * h3 >> 11) + 32768) >> 10) + 2097152) * h2 + 8192
    ) >> 14
    value = offset * gain
    return (value - (((value >> 15) ** 2 >> 7) * h1 >> 4) >> 12) / 1024


def select_esp32sim_board(monkeypatch, *options):
    """A board with I2C parts has no socket, so its console goes over the UART link."""
    monkeypatch.setattr(
        esp32_module,
        "SocketBoardSimulation",
        lambda chip, path, arguments: UartLinkSimulation(chip, path, [*arguments, *options]),
    )


def test_drivers_read_the_models_of_esp32sim(pinceptron_esp32_flash, monkeypatch):
    flash, devices = pinceptron_esp32_flash("esp32s3-emulator"), []
    for address, (model, _, _) in ESP32SIM_PARTS.items():
        devices += ["--device", f"0:{address:#x}:{model}"]
    select_esp32sim_board(monkeypatch, "--board", "custom", *devices)
    with Connection(esp32_module.EmulatedESP32("esp32s3-emulator", flash=flash)) as connection:
        parts = scan_bus(connection.repl, Chip("ESP32S3"), 8, 9)
        assert {part.address: part.sensor for part in parts} == {
            address: model for address, (model, _, _) in ESP32SIM_PARTS.items()
        }
        _, sensors, expected = zip(*ESP32SIM_PARTS.values(), strict=True)
        assert read_once(connection, sensors) == pytest.approx(sum(expected, ()), abs=0.011)


def test_a_plain_esp32_reads_a_touch_pad_and_an_ina219(pinceptron_esp32_flash, monkeypatch):
    flash = pinceptron_esp32_flash("esp32-emulator")
    select_esp32sim_board(monkeypatch, "--board", "waveshare-ros-driver")  # 11.8 V and 0.25 A
    with Connection(esp32_module.EmulatedESP32(flash=flash)) as connection:
        counts = connection.repl.run("import machine as m\nresult=m.TouchPad(m.Pin(13)).read()")
        sensors = ["touch:pin=13", "ina219:sda=32,scl=33,address=0x42,shunt=0.01"]
        with Sampler(connection, sensor=sensors) as sampler:
            assert sampler.features == ("touch13", "voltage", "current") and counts > 0
            assert read_samples(sampler, 1)[0].readings == (counts, 11_800, 250)


@pytest.mark.pinceptron_boards("pico-emulator")
def test_a_bme280_compensates_as_its_datasheet_does(board):
    board.i2c(0x76, BME280_REGISTERS)
    humidity = compute_integer_humidity(30000, 128422, 75, 362, 0, 313, 50, 30)
    expected = pytest.approx((25.08, 1006.53, humidity), abs=0.011)
    assert read_once(board.connect(), "bme280") == expected
    assert read_once(board.connect(), "bme280:sda=3,scl=12") == expected  # a software bus


def test_an_ina219_gives_the_example_of_its_datasheet(unix_board):
    (unix_board.storage / "lib/_i2c.py").write_text("""class I2C:
    registers = [0x019F, 0x10000 - 2000, 0x5D98 | 2]  # as another program has configured it
    def __init__(self, *_, **pins): pass
    def readfrom_mem(self, address, register, count):
        return self.registers[register].to_bytes(count, 'big')
    def writeto_mem(self, address, register, data):
        if register == 0 and data[0] & 0x80: self.registers[0] = 0x399F
""")
    assert read_once(Connection(unix_board), "ina219:shunt=0.002") == (11_980, -10_000)
    path = unix_board.storage / "lib/_i2c.py"
    path.write_text(path.read_text().replace("- 2000", "- 32000"))
    unix_board.power_cycle()
    with pytest.raises(InputError, match="needs a smaller shunt"):
        read_once(Connection(unix_board), "ina219")


def test_a_dht22_decodes_the_examples_of_its_manual(pico):
    connection = Connection(pico)
    part = MockDHT22(pico, 6)
    part.frame = bytes.fromhex("028c015fee")
    with Sampler(connection, sensor="dht22") as sampler:
        assert read_samples(sampler, 1)[0].readings == (35.1, 65.2)
        part.frame = bytes.fromhex("028c806500")  # a wrong checksum, which gives no sample
        pico.wait(2.6)
        assert not sampler.read()
        part.frame = bytes.fromhex("028c806573")
        part.start_us = -140  # as when the board's code is not in its flash cache
        assert read_samples(sampler, 1)[0].readings == (-10.1, 65.2)


def test_a_ds18b20_decodes_the_example_of_its_datasheet(pico):
    connection = Connection(pico)
    pico.set_digital_input(15, 1)
    with pytest.raises(InputError, match=r"ds18b20 does not respond: check pin 15, 4\.7k pull-up"):
        read_once(connection, "ds18b20:pin=15")
    part = MockDS18B20(pico, 7)
    part.measurement = part.scratchpad  # 85 degrees, as at power-on
    with pytest.raises(InputError, match="ds18b20 lost power"):
        read_once(connection, "ds18b20")
    part.measurement = bytes.fromhex("ff074b467fff01102f")  # 127.94 degrees: a failed conversion
    with pytest.raises(InputError, match="ds18b20 has too little power"):
        read_once(connection, "ds18b20")
    part.measurement = bytes.fromhex("5eff4b467fff0210b6")
    assert read_once(connection, "ds18b20") == (-10.125,)


def test_an_hx711_gives_no_corrupted_conversion(pico):
    connection = Connection(pico)
    part = MockHX711(pico, 8, 9, counts=-8_000_000)
    with Sampler(connection, sensor="hx711") as sampler:
        samples = read_samples(sampler, 6)
        counts = [sample.readings[0] for sample in samples]
        assert counts == sorted(set(counts))
        assert [sample.tick for sample in samples] == list(range(6))
        assert sum(width_us > 50 for width_us in part.pulse_widths_us) == 1  # the reset
        for corruption in "1" * 25, "0" * 25:  # of a transfer that a new conversion interrupts
            part.corruptions.append(corruption)
            counts += [sample.readings[0] for sample in read_samples(sampler, 4)]
    assert not part.corruptions and min(counts) > -8_000_000 and max(counts) <= part.counts


def test_an_aht20_may_be_busy_for_longer_than_its_manual_says(unix_board):
    (unix_board.storage / "lib/_i2c.py").write_text("""import time
class I2C:
    start_ms = 0
    def __init__(self, *_, **pins): pass
    def writeto(self, address, data): self.start_ms = time.ticks_ms()
    def readfrom(self, address, count):
        is_busy = time.ticks_ms() - self.start_ms < 150
        return (b'\\x9c' * 7 if is_busy else bytes.fromhex('1c80000600004e'))[:count]
""")
    assert read_once(Connection(unix_board), "aht20") == (25, 50)


@pytest.mark.pinceptron_boards("pico-emulator")
def test_a_part_that_holds_sda_low_gets_nine_clock_pulses_first(board):
    board.i2c(0x76, BME280_REGISTERS)
    connection, clock, low_states = board.connect(), board.board.mcu.gpio[5], []
    board.board.set_digital_input(4, 0)
    clock.add_listener(lambda *_: low_states.append(clock.output_enable and not clock.output_value))
    read_once(connection, "bmp280")
    assert sum(low_states) == 9
