"""Configures pins, after the chip's table and the firmware have allowed every one of them."""

import machine
from machine import ADC, PWM, Pin

from ..core.protocols import PinNames
from ..core.viper import Any, const
from .chips import Chip, has_microphone, parse_pin, query_chip

_PWM_HZ = const(1000)
_PAD_INPUT_ENABLE = const(0x40)
_ADC_START_MANY = const(8)  # the bit of the CS register that makes it run freely


def get_validated_chip(inputs: PinNames, outputs: PinNames, teach: PinNames) -> Chip:
    """Return this board's Chip, or raise unless it allows `inputs`, `outputs` and `teach`."""
    chip = Chip(*query_chip())
    chip.check_pins(inputs, outputs, teach)
    if inputs and parse_pin(inputs[0])[0] == "i2s" and not hasattr(machine, "I2S"):
        raise ValueError(
            "input %s needs machine.I2S, which this %s firmware lacks: use an RP2040, an RP2350 "
            "or another ESP32, or build the firmware with I2S" % (inputs[0], chip.name)
        )
    return chip


def open_pins(inputs: PinNames, outputs: PinNames, teach: PinNames) -> Any:
    """Configure the pins named by `inputs`, `outputs` and `teach`, and return four lists.

    They hold the inputs' Pin or ADC objects, the outputs' drivers, the teaching buttons' Pin
    objects, and the kinds of the inputs and outputs.
    """
    chip = get_validated_chip(inputs, outputs, teach)
    if has_microphone(inputs):
        raise ValueError("a microphone gives no single readings: use open_microphone")
    parsed_inputs = [parse_pin(name) for name in inputs]
    parsed_outputs = [("-", 0) if name == "-" else parse_pin(name) for name in outputs]
    return (
        [_open_input(chip, kind, number) for kind, number in parsed_inputs],
        [_open_output(kind, number) for kind, number in parsed_outputs],
        [_open_input(chip, "button", parse_pin(name)[1]) for name in teach if name != "-"],
        [kind for kind, _ in parsed_inputs + parsed_outputs],
    )


def _open_input(chip: Chip, kind: str, number: int) -> Any:
    if kind == "button":
        return Pin(number, Pin.IN, Pin.PULL_UP)
    if kind == "pin" and chip.name.startswith("RP2350"):
        return _create_unlatched_reader(Pin(number, Pin.IN, Pin.PULL_DOWN), number)
    if kind == "pin":
        return Pin(number, Pin.IN, Pin.PULL_DOWN) if chip.can_pull(number) else Pin(number, Pin.IN)
    if chip.adc and machine.mem32[chip.adc[0]] & _ADC_START_MANY:  # a soft reset leaves it running
        machine.mem32[chip.adc[0]] = 0
    full_range: Any = {"atten": getattr(ADC, "ATTN_11DB", 0)} if chip.name.startswith("ESP") else {}
    return ADC(Pin(number), **full_range)


def _create_unlatched_reader(pin: Pin, number: int) -> Any:
    """Erratum RP2350-E9: a pad that was high stays high for as long as its input is enabled."""
    pad_address, registers = 0x40038004 + 4 * number, machine.mem32
    set_alias, clear_alias = pad_address + 0x2000, pad_address + 0x3000

    def read_level() -> int:
        registers[set_alias] = _PAD_INPUT_ENABLE
        level = pin()
        registers[clear_alias] = _PAD_INPUT_ENABLE
        return level

    registers[clear_alias] = _PAD_INPUT_ENABLE
    return read_level


def _open_output(kind: str, number: int) -> Any:
    if kind == "-":
        return None
    if kind == "pwm":
        return PWM(Pin(number), freq=_PWM_HZ, duty_u16=0).duty_u16
    return Pin(number, Pin.OUT, value=0)
