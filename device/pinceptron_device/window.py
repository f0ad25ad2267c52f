"""A window's layout and the table of window features. Plain Python, shared with the host."""

import struct

from .core.formats import MAX_INPUTS
from .core.manifest import CORRELATION_MODULE, FEATURES_MODULE, SPECTRUM_MODULE
from .core.protocols import Callable
from .core.values import check_range
from .scaling.scale_format import check_packed_scaling

MAX_LENGTH = 4096  # readings; bounds the kernels' sums
MAX_VALUES = 16384  # length x channels; bounds the ring buffer
MAX_PARTS = 32  # values of one feature for one channel

# A feature has 11 fraction bits of its channel's standard deviation. Differences below 1/32 of that
# count as noise, or scaling would magnify a nearly constant feature until it dominated.
FEATURE_NOISE = 64
GAIN_DRIFT_BITS = 3  # a signal's amplitude drifts by 1/8 of itself
_VIBRATION_CROSSINGS = 8  # per window, from which a channel is a vibration

# A feature's unit: a value on its channel's scale, a difference of such values, a number of events,
# or a dimensionless number with 9 fraction bits.
UNIT_VALUE, UNIT_MAGNITUDE, UNIT_COUNT, UNIT_RATIO = range(4)

# The file's section starts with channels, length, stride and format 1's feature bitmask. If that
# is 0, the sample rate and the byte length of the feature names follow, and then the names. With
# _HAS_TRIGGER in place of the 0, the trigger's level follows those.
_HEADER = "<4HdH"
_HEADER_BYTES, _FORMAT_1_HEADER_BYTES = 18, 8
_HAS_TRIGGER, _HAS_REST_CLASS = 0x100, 0x200


class Feature:
    """The definition of the feature `name`, whose values have `unit`.

    `parts` is its default number of values per channel, or 0 if it has exactly one. With parts,
    `get_max_parts(window)` bounds that number and `format_label(index)` names each value.
    `kernel` is the module and name of its kernel, by default `name` in window_features.py.
    `get_argument(length, parts)` precomputes a constant for the kernel, which cannot divide.
    Novelty detection multiplies its variance by `variance_factor`, and tolerates drift in a
    vibration if it `can_drift`.
    """

    def __init__(
        self,
        name: str,
        unit: int,
        parts: int = 0,
        get_max_parts: "Callable[[Window], int]" = lambda _: 1,
        format_label: "Callable[[int], str] | None" = None,
        get_argument: "Callable[[int, int], int]" = lambda *_: 0,
        variance_factor: int = 1,
        can_drift: bool = False,
        kernel: "tuple[str, str] | None" = None,
    ):
        self.name, self.unit, self.parts = name, unit, parts
        self.get_max_parts, self.format_label = get_max_parts, format_label
        self.get_argument, self.kernel = get_argument, kernel or (FEATURES_MODULE, name)
        self.variance_factor, self.can_drift = variance_factor, can_drift


# Stored models and settings rely on this order and on these numbers of parts, so only append.
FEATURE_TABLE = (
    Feature("mean", UNIT_VALUE, can_drift=True),
    Feature("spread", UNIT_MAGNITUDE),
    Feature("minimum", UNIT_VALUE, can_drift=True),
    Feature("maximum", UNIT_VALUE, can_drift=True),
    Feature("change", UNIT_MAGNITUDE),
    Feature("crossings", UNIT_COUNT, get_argument=lambda length, _: get_crossing_weight(length)),
    Feature(
        "shape",
        UNIT_MAGNITUDE,
        parts=8,
        get_max_parts=lambda window: window.length // 2,
        format_label=lambda index: "shape %d" % (index + 1),
        get_argument=lambda length, parts: (length << 16) // parts + 1,
        can_drift=True,
    ),
    Feature(
        "bands",
        UNIT_MAGNITUDE,
        parts=4,
        get_max_parts=lambda window: len(bin(window.length >> 1)) - 3,
        format_label=lambda index: "band %d" % (4 << index),
    ),
    Feature(
        "spectrum",
        UNIT_RATIO,
        parts=8,
        get_max_parts=lambda window: (1 << get_frame_bits(window.length) - 1) - 2,
        format_label=lambda index: "spectrum %d" % (index + 1),
        variance_factor=4,  # the bands overlap, and each is a noisy estimate
        kernel=(SPECTRUM_MODULE, "Spectrum"),
    ),
    Feature(
        "correlation",
        UNIT_RATIO,
        parts=2,
        get_max_parts=lambda window: 2 if window.channels > 1 else 0,
        format_label=lambda index: "lead over {next}" if index else "correlation with {next}",
        kernel=(CORRELATION_MODULE, "Correlation"),
    ),
)
FEATURES = tuple(feature.name for feature in FEATURE_TABLE)
DEFAULT_FEATURES = FEATURES[:6] + ("shape:4", "spectrum", "correlation")


def get_crossing_weight(length: int) -> int:
    """Return what one crossing adds to the feature `crossings` in a window of `length` readings."""
    return min(64, 32767 // length)


def get_frame_bits(length: int) -> int:
    """Return log2 of the FFT size for a window of `length` readings: the next power of two."""
    return len(bin(length - 1)) - 2


def compute_band_edges(length: int, parts: int) -> "list[int]":
    """Return the edges of `parts` triangular bands for `length` readings, in 1/256 of an FFT bin.

    Their spacing is one bin plus a cubic term.
    """
    excess = (1 << get_frame_bits(length) - 1) - 2 - parts << 8
    return [(index << 8) + excess * index**3 // (parts + 1) ** 3 for index in range(parts + 2)]


class Window:
    """`length` readings of `channels` numbers each, from which `count` features are extracted.

    Consecutive windows start `stride` readings apart, by default `length`. `features` lists their
    names, by default DEFAULT_FEATURES; "shape:4" requests four parts. `rate` is the sample rate in
    Hz, if known. `trigger` is the level of the `Motion` that starts a window, or 0 for none; by
    default `train` estimates it. With `has_rest_class`, readings below it form windows too.
    """

    fit_cluster = None  # the novelty detector's own rule applies
    has_rest_class = False

    def __init__(
        self,
        channels: int,
        length: int,
        stride: "int | None" = None,
        features: "tuple[str, ...] | list[str] | None" = None,
        rate: "float | None" = None,
        trigger: "float | None" = None,
    ):
        check_range("a window's channels", channels, 1, MAX_INPUTS)
        check_range("a window's length", length, 4, MAX_LENGTH)
        check_range("a window's length x its channels", length * channels, 4, MAX_VALUES)
        self.channels, self.length, self.rate = channels, length, rate
        self.stride = length if stride is None else stride
        check_range("the stride", self.stride, 1, 65535)
        if rate is not None:
            check_range("a window's rate", rate, 1e-9, 1e9)
        if trigger:
            check_range("the trigger's level", trigger, 1e-9, 1e9)
        self.trigger = trigger
        self.has_default_features = features is None
        features = DEFAULT_FEATURES if features is None else features
        requested = dict(_parse_feature(text) for text in features or ("",))
        self.features: tuple[str, ...] = ()
        self.layout: list[tuple[Feature, int]] = []  # each feature and its values per channel
        for feature in FEATURE_TABLE:
            if (parts := requested.get(feature.name)) is not None:
                self.features += (feature.name + ("" if parts == feature.parts else ":%d" % parts),)
                if count := min(parts or 1, feature.get_max_parts(self)):
                    self.layout.append((feature, count))
        if not self.layout:
            raise ValueError("a spectrum needs 5 readings, and a correlation two channels")
        self.count = channels * len(self.get_channel_features())
        check_range("the number of features", self.count, 1, MAX_INPUTS)

    def get_channel_features(self) -> "list[Feature]":
        """Return the Feature of each value that one channel yields."""
        return [feature for feature, parts in self.layout for _ in range(parts)]

    def average_features(self, rows: list, channel: int) -> "dict[str, int]":
        """Return, by name, the largest absolute mean in `rows` of each feature of `channel`."""
        features, means = self.get_channel_features(), {}
        for index, feature in enumerate(features, channel * len(features)):
            mean = abs(int(sum([row[index] for row in rows]))) // len(rows)
            means[feature.name] = max(mean, means.get(feature.name, 0))
        return means

    def is_vibration(self, means: "dict[str, int]") -> bool:
        """Return whether the channel with these `average_features` often crosses its mean."""
        return means.get("crossings", 0) >= _VIBRATION_CROSSINGS * get_crossing_weight(self.length)

    def get_kernel_specs(self) -> "list[tuple]":
        """Return each kernel's module, name, number of values and argument."""
        return [
            feature.kernel + (parts, feature.get_argument(self.length, parts))
            for feature, parts in self.layout
        ]

    def pack_section(self, scaling: bytes) -> bytes:
        """Return the model file's section, which ends with the channels' packed `scaling`."""
        names = ",".join(self.features).encode()
        flags, level = 0, b""
        if self.trigger is not None:
            flags = _HAS_TRIGGER | _HAS_REST_CLASS * self.has_rest_class
            level = struct.pack("<d", self.trigger)
        header = self.channels, self.length, self.stride, flags, self.rate or 0, len(names)
        return struct.pack(_HEADER, *header) + names + level + scaling


def _parse_feature(text: str) -> "tuple[str, int]":
    """Return the name and the number of parts in `text`, such as "shape:4"."""
    name, *suffixes = text.split(":")
    if name not in FEATURES:
        raise ValueError("features must be among %s, not %r" % (", ".join(FEATURES), name))
    parts = FEATURE_TABLE[FEATURES.index(name)].parts
    if not suffixes:
        return name, parts
    if not parts:
        raise ValueError("%s has no parts: leave out the colon" % name)
    if len(suffixes) > 1 or not suffixes[0].isdigit() or not 1 <= int(suffixes[0]) <= MAX_PARTS:
        raise ValueError("write %s:N, with N from 1 to %d parts" % (name, MAX_PARTS))
    return name, int(suffixes[0])


def unpack_window(section: bytes, inputs: int) -> "tuple[Window, bytes]":
    """Return the window and the channels' packed scaling in `section`.

    Raises ValueError if it is malformed, or does not yield `inputs` features.
    """
    if len(section) > _HEADER_BYTES:
        channels, length, stride, flags, rate, size = struct.unpack_from(_HEADER, section)
        trigger = None
        if flags & 255:
            names = [name for bit, name in enumerate(FEATURES[:8]) if flags >> bit & 1]
            rate, end = 0, _FORMAT_1_HEADER_BYTES
        else:
            end = _HEADER_BYTES + size
            names = str(section[_HEADER_BYTES:end], "utf-8").split(",")
        if flags & ~_HAS_REST_CLASS == _HAS_TRIGGER and len(section) > end + 8:
            trigger, end = struct.unpack_from("<d", section, end)[0], end + 8
        window = Window(channels, length, stride, names, rate or None, trigger)
        window.has_rest_class, scaling = bool(flags & _HAS_REST_CLASS), section[end:]
        if (flags < 256 or trigger is not None) and inputs == window.count:
            check_packed_scaling(scaling, channels, channels)
            return window, scaling
    raise ValueError("its window is malformed")
