"""The table of the parts that `--sensor NAME` knows. Their drivers are in the device's drivers/."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple


class Reading(NamedTuple):
    name: str  # of its column; it may have a field for a pin's number, such as {pin}
    unit: str


class Option(NamedTuple):
    default: float | bool
    choices: tuple[float, ...] = ()  # if empty, a bool takes on or off, and a number is positive


@dataclass(frozen=True)
class SensorType:
    """One part. `pins` maps each of its pin options to a key of a chip's `DEFAULT_PINS`."""

    name: str
    title: str
    driver: str  # "module.Class"
    readings: tuple[Reading, ...]
    max_rate_hz: float
    pins: Mapping[str, str] = field(default_factory=lambda: {"sda": "sda", "scl": "scl"})
    addresses: tuple[int, ...] = ()  # on I2C, in the order in which they are tried
    id_register: int = 0
    ids: tuple[str, ...] = ()  # the register's contents, in hexadecimal
    compatible_ids: tuple[str, ...] = ()  # of other parts that are sold under this name
    options: Mapping[str, Option] = field(default_factory=dict)
    is_slow: bool = False  # whether it measures on its own schedule, and holds the last result
    has_fifo: bool = False
    chips: tuple[str, ...] = ()  # those that have it, if not all
    supply: str = "3V3 and GND"  # the wiring beyond `pins`

    @property
    def modules(self) -> tuple[str, ...]:
        """The modules of drivers/ that a board needs for it."""
        return *["accelerometer"] * self.has_fifo, self.driver.partition(".")[0]


GYRO_READINGS = tuple(Reading(f"g{axis}", "°/s") for axis in "xyz")
_TEMPERATURE, _HUMIDITY = Reading("temperature", "°C"), Reading("humidity", "%")
_PRESSURE = Reading("pressure", "hPa")
_GYRO = {"gyro": Option(False)}


def _describe_accelerometer(name: str, title: str, driver: str, max_rate_hz: int) -> SensorType:
    readings = tuple(Reading(f"a{axis}", "mg") for axis in "xyz")
    options = {"range": Option(8, (2, 4, 8, 16)), "fifo": Option(True)}
    return SensorType(name, title, driver, readings, max_rate_hz, options=options, has_fifo=True)


_MPU = _describe_accelerometer("mpu6050", "MPU-6050", "mpu6050.MPU6050", 1000)
_MPU = replace(_MPU, addresses=(0x68, 0x69), id_register=0x75, options={**_MPU.options, **_GYRO})
_MPU6500_IDS = ("70", "71", "72", "73", "98")  # also the MPU-9250 and 9255, and common copies
_BMP280 = SensorType(
    "bmp280", "BMP280", "bme280.BME280", (_TEMPERATURE, _PRESSURE), 10,
    addresses=(0x76, 0x77), id_register=0xD0, ids=("58",), compatible_ids=("60",), is_slow=True,
)  # fmt: skip
_INA219 = SensorType(
    "ina219", "INA219", "ina219.INA219", (Reading("voltage", "mV"), Reading("current", "mA")), 400,
    addresses=(0x40, 0x41, 0x44, 0x45), ids=("399f",), options={"shunt": Option(0.1)},
)  # fmt: skip

_TYPES = (
    replace(_MPU, ids=("68",), compatible_ids=_MPU6500_IDS),
    replace(_MPU, name="mpu6500", title="MPU-6500", ids=_MPU6500_IDS, compatible_ids=("68",)),
    replace(
        _describe_accelerometer("lsm6ds3", "LSM6DS3", "lsm6ds3.LSM6DS3", 1000),
        addresses=(0x6A, 0x6B), id_register=0x0F, ids=("69", "6a"), options=_MPU.options,
    ),
    replace(
        _describe_accelerometer("adxl345", "ADXL345", "adxl345.ADXL345", 800),
        addresses=(0x53, 0x1D), ids=("e5",),
    ),
    replace(
        _describe_accelerometer("lis3dh", "LIS3DH", "lis3dh.LIS3DH", 400),
        addresses=(0x18, 0x19), id_register=0x0F, ids=("33",),
    ),
    replace(
        _BMP280, name="bme280", title="BME280", readings=(*_BMP280.readings, _HUMIDITY),
        ids=("60",), compatible_ids=(),
    ),
    _BMP280,
    SensorType(
        "aht20", "AHT20", "aht20.AHT20", (_TEMPERATURE, _HUMIDITY), 1,
        addresses=(0x38,), is_slow=True,
    ),
    SensorType(
        "tcs34725", "TCS34725", "tcs34725.TCS34725",
        tuple(Reading(name, "counts") for name in ("red", "green", "blue", "clear")), 10,
        addresses=(0x29,), id_register=0x92, ids=("44", "4d"), compatible_ids=("10",),
        options={"gain": Option(4, (1, 4, 16, 60))}, is_slow=True,
    ),
    _INA219,
    replace(
        _INA219, name="ina226", title="INA226", driver="ina219.INA226",
        id_register=0xFF, ids=("2260", "2261"),
    ),
    SensorType(
        "hx711", "HX711", "hx711.HX711", (Reading("load", "counts"),), 8,
        pins={"dout": "hx711_dout", "sck": "hx711_sck"}, is_slow=True,
    ),
    SensorType(
        "dht22", "DHT22", "dht22.DHT22", (_TEMPERATURE, _HUMIDITY), 0.4,
        pins={"pin": "dht22"}, is_slow=True,
    ),
    SensorType(
        "ds18b20", "DS18B20", "ds18b20.DS18B20", (_TEMPERATURE,), 1,
        pins={"pin": "ds18b20"}, is_slow=True, supply="4.7k pull-up, 3V3 and GND",
    ),
    SensorType(
        "touch", "touch pad", "touch_pad.TouchPad", (Reading("touch{pin}", "counts"),), 100,
        pins={"pin": "touch"}, chips=("ESP32", "ESP32S2", "ESP32S3"), supply="",
    ),
)  # fmt: skip
SENSOR_TYPES = {sensor_type.name: sensor_type for sensor_type in _TYPES}

DEFAULT_TOUCH_PIN = 4
TOUCH_PINS = {
    "ESP32": (0, 2, 4, 12, 13, 14, 15, 27, 32, 33),
    "ESP32S2": tuple(range(1, 15)),
    "ESP32S3": tuple(range(1, 15)),
}
_PIN_ROLES = "sda", "scl", "dht22", "ds18b20", "hx711_dout", "hx711_sck"
_PINS_BY_CHIPS = {
    ("RP2040", "RP2350", "RP2350B"): (4, 5, 6, 7, 8, 9),
    ("ESP32",): (21, 22, 25, 26, 32, 33),
    ("ESP32S2", "ESP32S3"): (8, 9, 5, 6, 7, 15),
    ("ESP32C3",): (8, 9, 4, 5, 6, 7),
    ("ESP32C5",): (0, 1, 4, 5, 6, 8),
    ("ESP32C6",): (6, 7, 0, 1, 2, 3),
    ("ESP32H2",): (12, 22, 0, 1, 4, 5),
    ("ESP32P4",): (7, 8, 20, 21, 22, 23),
}
DEFAULT_PINS = {
    chip: dict(zip(_PIN_ROLES, pins, strict=True)) | {"touch": DEFAULT_TOUCH_PIN}
    for chips, pins in _PINS_BY_CHIPS.items()
    for chip in chips
}
