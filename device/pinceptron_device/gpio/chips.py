"""Each chip's pin capabilities, and the syntax of pin names. Plain Python, shared with the host."""

from ..core.config import Config
from ..core.formats import REGRESSION
from ..core.protocols import PinNames

_KINDS = ("pin", "button", "adc", "pwm", "mic")
_FLASH, _USB, _UART = "carries the flash or PSRAM", "carries USB", "carries the REPL's UART"
_ABSENT, _INTERNAL = "does not exist", "is used inside the board"
_WITHHELD = "is withheld by this firmware"

# By the chip ID in the header of an ESP-IDF image.
ESP_CHIP_NAMES = {
    0: "ESP32", 2: "ESP32-S2", 5: "ESP32-C3", 9: "ESP32-S3", 12: "ESP32-C2", 13: "ESP32-C6",
    16: "ESP32-H2", 18: "ESP32-P4", 23: "ESP32-C5",
}  # fmt: skip

# The last pin, the number of PWM channels, the ranges with an ADC, the input-only range, and the
# reserved ranges, each after its reason.
_CHIPS = {
    "RP2040": (29, 16, (26, 29), (), ()),
    "RP2350": (29, 16, (26, 29), (), ()),
    "RP2350B": (47, 24, (40, 47), (), ()),
    "ESP32": (
        39, 16, (0, 0, 2, 2, 4, 4, 12, 15, 25, 27, 32, 39), (34, 39),
        ((_UART, 1, 1, 3, 3), (_FLASH, 6, 11, 16, 17), (_ABSENT, 24, 24, 28, 31)),
    ),
    "ESP32S2": (
        46, 8, (1, 20), (46, 46),
        ((_USB, 19, 20), (_ABSENT, 22, 25), (_FLASH, 26, 32), (_UART, 43, 44)),
    ),
    "ESP32S3": (
        48, 8, (1, 20), (),
        ((_USB, 19, 20), (_ABSENT, 22, 25), (_FLASH, 26, 32), (_UART, 43, 44)),
    ),
    "ESP32C3": (21, 6, (0, 4), (), ((_FLASH, 11, 17), (_USB, 18, 19), (_UART, 20, 21))),
    "ESP32C6": (30, 6, (0, 6), (), ((_USB, 12, 13), (_UART, 16, 17), (_FLASH, 24, 30))),
    "ESP32C5": (28, 6, (1, 6), (), ((_UART, 11, 12), (_USB, 13, 14), (_FLASH, 15, 22))),
    "ESP32H2": (27, 6, (1, 5), (), ((_FLASH, 15, 21), (_UART, 23, 24), (_USB, 26, 27))),
    "ESP32P4": (54, 8, (16, 23, 49, 54), (), ((_USB, 24, 25), (_UART, 37, 38))),
}  # fmt: skip

# Allowed, but never suggested: the chip reads them at power-on, or few boards bring them out.
_DISCOURAGED_PINS = {
    "RP2040": (25,),
    "RP2350": (25,),
    "ESP32": (0, 2, 5, 12, 15, 20, 37, 38),
    "ESP32S2": (0, 45, 46),
    "ESP32S3": (0, 3, 45, 46),
    "ESP32C3": (2, 8, 9),
    "ESP32C5": (2, 7, 25, 27, 28),
    "ESP32C6": (4, 5, 8, 9, 15),
    "ESP32H2": (6, 7, 8, 9, 25),
    "ESP32P4": (34, 35, 36),
}

# The ADC's base address, its DMA request number and its first pin.
_FREE_RUNNING_ADCS = {
    "RP2040": (0x4004C000, 36, 26),
    "RP2350": (0x400A0000, 48, 26),
    "RP2350B": (0x400A0000, 48, 40),
}

# The ranges that a board reserves beyond its chip's, by a substring of its name.
_BOARD_PINS = (
    ("RASPBERRYPIPICO", (_INTERNAL, 23, 24, 29, 29)),
    ("PIPICOW", (_INTERNAL, 25, 25)),
    ("PIPICO2W", (_INTERNAL, 25, 25)),
    ("OCTAL", (_FLASH, 33, 37)),
)


def query_chip() -> "tuple[str, str | None, list[int]]":
    """On a board: return the arguments of its `Chip`. No pin changes state.

    The host sends this function's source to boards that lack the package, so the only global that
    it may use is ESP_CHIP_NAMES.
    """
    import sys

    machine, chip_name, withheld_pins = __import__("machine"), None, []
    for number in range(55):
        try:
            machine.Pin(number)
        except ValueError:
            withheld_pins.append(number)
    if sys.platform == "esp32":  # the bootloader starts only an image with the chip's own ID
        partition, header = __import__("esp32").Partition, bytearray(16)
        partition(partition.RUNNING).readblocks(0, header)
        chip_name = ESP_CHIP_NAMES.get(header[12], "chip ID %d" % header[12])
    elif sys.platform == "rp2":
        registers, chip_name = machine.mem32, "RP2040"
        if registers[0x40000000] >> 12 & 0xFFFF == 4:  # SYSINFO.CHIP_ID.PART
            chip_name = "RP2350" if registers[0x40000004] & 1 else "RP2350B"  # PACKAGE_SEL
            if registers[0x400C8000] & 0x800:  # XIP_CTRL.WRITABLE_M1: PSRAM is in use
                for number in 0, 8, 19, 47:
                    if registers[0x40028004 + 8 * number] & 31 == 9:  # FUNCSEL is its chip select
                        withheld_pins.append(number)
    board_name = getattr(machine, "SIMULATED", None) or getattr(sys.implementation, "_machine", "")
    return board_name, chip_name, withheld_pins


def parse_pin(name: "int | str") -> "tuple[str, int]":
    """Return the kind and first number of a `name` such as adc26. A bare number's kind is "pin"."""
    kind, numbers = _split_name(name)
    return kind, numbers[0]


def get_pin_numbers(name: "int | str") -> "list[int]":
    """Return every pin in `name`. i2s10-11-12 has a clock, a word select and data."""
    return _split_name(name)[1]


def has_microphone(inputs: PinNames) -> bool:
    """Whether one of the pin names `inputs` is a microphone."""
    return any(parse_pin(name)[0] in ("mic", "i2s") for name in inputs)


def _split_name(name: "int | str") -> "tuple[str, list[int]]":
    text = str(name).strip().lower()
    kind = "i2s" if text.startswith("i2s") else text.rstrip("0123456789")
    numbers = text[len(kind) :].split("-")
    expected_count = 3 if kind == "i2s" else int(not kind or kind in _KINDS)
    if len(numbers) != expected_count or not all(number.isdigit() for number in numbers):
        raise ValueError(
            "%r is no pin: write it like 15, pin2, button2, adc26, pwm15, mic26 or i2s10-11-12"
            % (name,)
        )
    return kind or "pin", [int(number) for number in numbers]


def _is_in_ranges(number: int, ranges: "tuple[object, ...]") -> bool:
    """`ranges` alternates first and last pins. A leading reason is skipped."""
    bounds = [bound for bound in ranges if isinstance(bound, int)]
    return any(bounds[index] <= number <= bounds[index + 1] for index in range(0, len(bounds), 2))


class Chip:
    """The pins of the board that calls itself `machine`, as in "Raspberry Pi Pico with RP2040".

    `chip_name` is what the hardware reports. A simulated board has none, and names its chip at the
    end of `machine`. `withheld_pins` are the numbers that the firmware refuses or uses itself.
    """

    def __init__(
        self,
        machine: str,
        chip_name: "str | None" = None,
        withheld_pins: "list[int] | tuple[int, ...]" = (),
    ):
        machine += " with " + chip_name if chip_name else ""
        text = machine.upper().replace("-", "").replace(" ", "")
        board, name = text[: max(0, text.rfind("WITH"))], text.split("WITH")[-1]
        self.name = max([""] + [chip for chip in _CHIPS if name.startswith(chip)])
        if not self.name or (self.name == "ESP32" and name[5:6] in "CHPS" and name[6:7].isdigit()):
            raise ValueError(
                "the pins of %s are unknown: use one of %s" % (machine, sorted(_CHIPS))
            )
        self.last_pin, self._pwm_count, self._analog, self._input_only, reserved = _CHIPS[self.name]
        self.adc = _FREE_RUNNING_ADCS.get(self.name)
        self.discouraged_pins = _DISCOURAGED_PINS.get(self.name, ())
        self._reserved = list(reserved) + [pins for part, pins in _BOARD_PINS if part in board]
        self._withheld_pins = withheld_pins

    def can_pull(self, number: int) -> bool:
        """Whether pin `number` has pull resistors."""
        return not _is_in_ranges(number, self._input_only)

    def check_pins(self, inputs: PinNames, outputs: PinNames, teach: PinNames):
        """Raise ValueError, naming the pin, unless `inputs`, `outputs` and `teach` can coexist."""
        if len(inputs) > 1 and has_microphone(inputs):
            raise ValueError("a microphone must be the only input")
        use_by_pin: dict[int, str] = {}
        use_by_channel: dict[int, str] = {}
        for role, names, allowed_kinds in (
            ("input", inputs, ("pin", "button", "adc", "mic", "i2s")),
            ("output", outputs, ("pin", "pwm")),
            ("teaching button", teach, ("pin", "button")),
        ):
            for name in names:
                if name == "-" and role != "input":
                    continue
                kind, numbers = _split_name(name)
                use = "%s %s" % (role, name)
                prefix = "%s is refused on the %s: " % (use, self.name)
                for index, number in enumerate(numbers):
                    pin_role = "output" if kind == "i2s" and index < 2 else role
                    reason = self.get_restriction(pin_role, kind, number)
                    if kind not in allowed_kinds:
                        reason = "cannot be used as %s there" % kind
                    elif number in use_by_pin:
                        reason = "is also " + use_by_pin[number]
                    elif kind == "pwm":
                        reason = self._claim_pwm_channel(number, use, use_by_channel) or reason
                    elif kind == "mic" and not self.adc:
                        raise ValueError(prefix + "its ADC is too slow; use an I2S microphone")
                    elif index == 1 and self.name.startswith("RP") and number != numbers[0] + 1:
                        reason = "is the word select, which must be the pin after the clock"
                    if reason:
                        all_names = list(inputs) + list(outputs) + list(teach)
                        hint = self._suggest_pins(pin_role, kind, all_names)
                        raise ValueError(prefix + "pin %d %s; %s" % (number, reason, hint))
                    use_by_pin[number] = use

    def get_restriction(self, role: str, kind: str, number: int) -> "str | None":
        """Return why pin `number` cannot be of this `kind` in this `role`, or None if it can."""
        if number > self.last_pin:
            return _ABSENT
        for ranges in self._reserved:
            if _is_in_ranges(number, ranges):
                return str(ranges[0])
        if number in self._withheld_pins:
            return _WITHHELD
        if kind in ("adc", "mic") and not _is_in_ranges(number, self._analog):
            return "has no ADC"
        if not self.can_pull(number):
            if role == "output":
                return "is an input only"
            if role != "input" or kind == "button":
                return "has no pull-up for a button"
        return None

    def _suggest_pins(self, role: str, kind: str, used_names: PinNames) -> str:
        excluded = [pin for name in used_names if name != "-" for pin in get_pin_numbers(name)]
        excluded += self.discouraged_pins
        free = [
            str(number)
            for number in range(self.last_pin + 1)
            if not (number in excluded or self.get_restriction(role, kind, number))
        ]
        return "choose another, such as " + ", ".join(free[-4:]) if free else "no other is free"

    def _claim_pwm_channel(
        self, number: int, use: str, use_by_channel: "dict[int, str]"
    ) -> "str | None":
        channel = number  # an ESP32 routes any channel to any pin
        if self.name.startswith("RP"):
            channel = number % 16 if number < 32 else 16 + number % 8
        if channel in use_by_channel:
            return "shares its PWM channel with " + use_by_channel[channel]
        if len(use_by_channel) == self._pwm_count:
            return "finds no PWM channel free"
        use_by_channel[channel] = use
        return None


def check_roles(
    config: Config,
    outputs: PinNames,
    teach: PinNames,
    can_reject: bool = False,
    value_count: int = 1,
):
    """Raise ValueError unless `outputs` and the buttons `teach` suit a model with `config`.

    A model that `can_reject` may have one more output, for "unknown". A regression predicts
    `value_count` values.
    """
    class_count = len(config.labels)
    button_count = 1 if can_reject and config.is_one_class else class_count
    if config.class_weights and len(teach) == 2 == class_count:  # a sound, and sounds to ignore
        button_count = 2
    if can_reject and "unknown" not in config.labels and len(outputs) == class_count + 1:
        if outputs[-1] != "-" and parse_pin(outputs[-1])[0] == "pwm":
            raise ValueError("unknown has no probability: give it a plain pin")
        outputs = list(outputs)[:-1]
    kinds = [parse_pin(name)[0] for name in outputs if name != "-"]
    if teach and len(teach) != button_count:
        raise ValueError("%d classes need as many buttons, not %d" % (button_count, len(teach)))
    if not class_count:
        if outputs and (len(outputs) != value_count or set(kinds) != {"pwm"}):
            if value_count > 1:
                raise ValueError("%d targets need as many PWM outputs, or - for none" % value_count)
            raise ValueError("a regression drives one PWM output, such as pwm15")
    elif len(outputs) not in (0, class_count, 1 if class_count == 2 else 0):
        raise ValueError(
            "%d classes need as many outputs, not %d: write - for one that has no pin"
            % (class_count, len(outputs))
        )
    elif "pwm" in kinds and config.output <= REGRESSION:
        raise ValueError("PWM shows a probability, which needs the model logistic or mlp")
