"""The audio feature extractor's settings and cluster rule. Plain Python, shared with the host."""

import struct

from ..core.formats import BAND_COUNT, CEPSTRUM_SIZE, SEGMENT_COUNT, SOUND_RATE
from ..core.protocols import Integers
from ..core.values import check_flag
from ..core.viper import const
from ..scaling.ranges import pack_columns

_SECTION_FORMAT = "<IB"  # the sample rate, and the method
# A change to the endpoint detection or the features needs a new version, beside the stored ones.
# For each: a short sound's dynamic range, and the `mean_weight` and `norm` of `normalize_cepstra`.
_CEPSTRUM_SETTINGS = {1: (574, 0, 10000), 2: (478, 21, 6000)}
_LATEST_VERSION = const(2)

_GAIN = const(1 << 11)  # makes the unit of distance eight steps of a feature
_MIN_THRESHOLD = const(110)  # the squared distance per feature that is always accepted
_MAX_WORD_THRESHOLD = const(420)  # the same, beyond which a cluster of words admits noises
_MIN_KMEANS_COUNT = const(15)  # of a class's rows
_KMEANS_STEPS = const(2)
_DURATION_INDEX = SEGMENT_COUNT * CEPSTRUM_SIZE
_DURATION_WEIGHT = const(3)  # in a cluster that k-means has fitted
_BRIEF_DURATION = const(500)  # the duration feature of a sound of 0.1 s


class Sound:
    """Selects short sounds with a start and an end or, if `steady`, windows of continuous sound.

    Each yields `count` features. An example stores only those, as `length` readings of one channel.
    `version` selects the method of a stored model. Version 1 has no spike removal, foreground
    isolation or textures.
    """

    channels, rate = 1, SOUND_RATE

    def __init__(self, steady: bool = False, version: int = _LATEST_VERSION):
        check_flag("steady", steady)
        self.is_continuous = bool(steady)
        self.version, self.cepstrum_settings = version, _CEPSTRUM_SETTINGS[version]
        self.has_ignored_class = version > 1 and not steady  # see novelty/ignored.py
        self.count = 2 * BAND_COUNT + 1 if steady else SEGMENT_COUNT * CEPSTRUM_SIZE + 2
        self.length = self.count

    def pack_section(self) -> bytes:
        """Return the model file's section."""
        method = 2 * self.version - 1 + self.is_continuous
        return struct.pack(_SECTION_FORMAT, SOUND_RATE, method)

    def pack_scaling(self) -> bytes:
        """Return the identity scaling. Standardizing would amplify uninformative features."""
        return pack_columns([(1, 0, 0)]) * self.count

    def fit_cluster(self, rows: "list[Integers]") -> "tuple[list[int], list, int]":
        """Return a cluster's gains, three centres and threshold for one class's feature `rows`.

        Five clips are too few to estimate each feature's variance, so the gains are constants. The
        centres of few rows are their mean and the two rows farthest from any other centre. Those of
        many, which may come from several voices, are found by k-means.
        """
        count, gains = len(rows), [_GAIN] * self.count
        mean = _compute_mean(rows)
        distances = [_measure(row, mean) for row in rows]
        variance = sum(distances) // max(1, count - 1)
        # The larger a sound's features, the more they vary between clips.
        squared_norm = _measure(mean, [0] * self.count)
        is_first_rule = self.is_continuous or self.version == 1
        has_few_rows = is_first_rule or count < _MIN_KMEANS_COUNT
        # The spectrum of a clap or a knock has few frames, so is noisy.
        brevity = 0 if self.is_continuous else max(0, _BRIEF_DURATION - mean[_DURATION_INDEX])
        threshold = _MIN_THRESHOLD * self.count
        if is_first_rule:
            threshold += squared_norm // 8 + variance * 3 // 4 + brevity * self.count // 2
            threshold = max(threshold, variance * 9 // 4)
        else:
            threshold += squared_norm * 27 // 128 + variance // 10
            threshold += threshold // max(2, min(5, count))  # the mean of few rows is inexact
            threshold = max(threshold, min(2 * variance, _MAX_WORD_THRESHOLD * self.count))
            threshold = max(threshold, variance * 3 // 2 * has_few_rows) + brevity * self.count
        if has_few_rows:
            centres: list = [mean]
            for _ in range(2):
                centre = rows[distances.index(max(distances))] if count <= self.count else mean
                centres.append(centre)
                distances = [min(old, _measure(row, centre)) for old, row in zip(distances, rows)]
            # Some classes vary more than that, and many rows give a usable 98th percentile.
            return gains, centres, max(threshold, sorted(distances)[-1 - count // 50] * 5 // 4)
        # Voices differ in spectrum more than in duration, which tells a word from most noises.
        gains[_DURATION_INDEX] *= _DURATION_WEIGHT
        centres = _find_centres(rows, 3)
        distances = [min([_measure(row, c, _DURATION_WEIGHT) for c in centres]) for row in rows]
        return gains, centres, max(threshold, sorted(distances)[-1 - count // 20])

    def fit_centres(self, rows: "list[Integers]", centre_count: int) -> "tuple[list[int], list]":
        """Return the gains, and `centre_count` centres of the assorted feature `rows`."""
        return [_GAIN] * self.count, _find_centres(rows, centre_count)


def _find_centres(rows: "list[Integers]", centre_count: int) -> list:
    """Return `centre_count` centres of the feature `rows`: farthest points, refined by k-means.

    A centre with fewer than three rows is one of them, so that the caller can tell and round it.
    """
    mean, centres = _compute_mean(rows), []
    distances = [_measure(row, mean) for row in rows]
    for _ in range(centre_count):
        centre = rows[distances.index(max(distances))]
        centres.append(centre)
        distances = [min(old, _measure(row, centre)) for old, row in zip(distances, rows)]
    for _ in range(_KMEANS_STEPS):
        groups: list = [[] for _ in centres]
        for row in rows:
            distances = [_measure(row, centre) for centre in centres]
            groups[distances.index(min(distances))].append(row)
        centres = [
            _compute_mean(group) if len(group) > 2 else (group or rows)[0] for group in groups
        ]
    return centres


def _compute_mean(rows: "list[Integers]") -> "list[int]":
    return [sum(column) // len(rows) for column in zip(*rows)]


def _measure(row: Integers, centre: Integers, duration_weight: int = 1) -> int:
    """Return the squared distance of `row` from `centre`, in the unit that _GAIN gives."""
    total = sum([(a - b) * (a - b) for a, b in zip(row, centre)])
    if duration_weight > 1:
        total += (duration_weight**2 - 1) * (row[_DURATION_INDEX] - centre[_DURATION_INDEX]) ** 2
    return total >> 6


def unpack_sound(section: bytes, inputs: int) -> Sound:
    """Return the Sound that the model file's `section` describes, for `inputs` features."""
    for version in _CEPSTRUM_SETTINGS:
        for sound in Sound(False, version), Sound(True, version):
            if (section, inputs) == (sound.pack_section(), sound.count):
                return sound
    raise ValueError("it describes sounds in a way that this version lacks: upgrade pinceptron")
