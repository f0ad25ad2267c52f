"""The kernels that measure some values against a cluster of detector.py, and its relations."""

from ..core.viper import const, int16, int32, micropython, ptr16, ptr32, uint

_GAIN_SHIFT = const(14)  # from difference x gain to 1/16 of a standard deviation
_MAX_DEVIATION = const(511)
# As in relations.py
_PRODUCT_FLAG = const(0x8000)
_MAX_TERM = const(8191)
_MAX_RESIDUAL = const(16383)
_MAX_SCORE = const(1 << 22)  # that one relation adds; a cluster has at most 256
_MAX_ROOT = const(32767)  # of a relation's distance


@micropython.viper
def compute_distance(value: ptr16, entry: ptr16, width: int, cluster: int, clip: int) -> int:
    """Return the squared distance of `width` values from the nearest centre of `cluster`.

    distance = sum(min(|value - centre| x gain, _MAX_DEVIATION)**2)

    Pass the detector's table as `entry`. A value whose magnitude reaches `clip` counts as
    _MAX_DEVIATION. A difference has 16 bits and a gain 15, so their product fits.
    """
    entry = ptr16(uint(entry) + (cluster * width << 3))
    end = uint(value) + (width << 1)
    unclipped = uint(2 * clip - 2)
    clip -= 1
    first = second = third = 0
    while uint(value) != end:
        # Each unsigned comparison tests both ends of a range.
        x = int16(value[0])
        span = uint(2 * _MAX_DEVIATION + 1 if uint(x + clip) <= unclipped else 0)
        z = (x - int16(entry[1])) * entry[0] >> _GAIN_SHIFT
        first += z * z if uint(z + _MAX_DEVIATION) < span else _MAX_DEVIATION * _MAX_DEVIATION
        z = (x - int16(entry[2])) * entry[0] >> _GAIN_SHIFT
        second += z * z if uint(z + _MAX_DEVIATION) < span else _MAX_DEVIATION * _MAX_DEVIATION
        z = (x - int16(entry[3])) * entry[0] >> _GAIN_SHIFT
        third += z * z if uint(z + _MAX_DEVIATION) < span else _MAX_DEVIATION * _MAX_DEVIATION
        value = ptr16(uint(value) + 2)
        entry = ptr16(uint(entry) + 8)
    if second < first:
        first = second
    return third if third < first else first


@micropython.viper
def compute_relation_distance(
    values: ptr16, record: ptr16, cluster: int, start: int, stop: int
) -> int:
    """Return the largest squared distance of `values` from a relation of `cluster`, or 0.

    Pass the detector's relations as `record`. Those between the byte offsets `start` and `stop`
    count. `Relation.compute_residual` is the same sum.
    """
    end = uint(record) + stop
    record = ptr16(uint(record) + start)
    largest = 0
    while uint(record) != end:
        last = uint(record) + (record[1] << 3)
        if record[0] == cluster:
            entry = record
            total = term = 0
            while uint(entry) != last:
                entry = ptr16(uint(entry) + 8)
                x = (int16(values[entry[0] & (_PRODUCT_FLAG - 1)]) - int16(entry[1])) * entry[
                    2
                ] >> 8
                if uint(x + _MAX_TERM) > uint(2 * _MAX_TERM):
                    x = _MAX_TERM if x > 0 else 0 - _MAX_TERM
                if entry[0] & _PRODUCT_FLAG:
                    x = x * term >> 11
                    if uint(x + _MAX_TERM) > uint(2 * _MAX_TERM):
                        x = _MAX_TERM if x > 0 else 0 - _MAX_TERM
                term = x
                total += x * int16(entry[3]) >> 4
            x = (total >> 6) + int16(record[2])
            if x < 0:
                x = 0 - x
            x = (x if x < _MAX_RESIDUAL else _MAX_RESIDUAL) * record[3] >> 10
            if x > largest:
                largest = x
        record = ptr16(last + 8)
    return largest * largest if largest < _MAX_ROOT else _MAX_ROOT * _MAX_ROOT


@micropython.viper
def find_outlying_value(
    values, entry: ptr16, relations, scores, cluster: int, clip: int, threshold: int
) -> int:
    """Return the index among `values` that best explains why `cluster` rejects them.

    A value scores its squared deviation. If one of `relations` is violated, it also scores the
    distance of each relation that it is in, less a quarter of `threshold`, so that a relation that
    holds counts in its favour. `scores` is an int32 array with a 0 for each value. `entry` and
    `clip` are as for `compute_distance`.
    """
    value, score, width = ptr16(values), ptr32(scores), int(len(scores))
    start, size = 0, int(len(relations))
    if int(compute_relation_distance(values, relations, cluster, 0, size)) <= threshold:
        size = 0
    allowance = (threshold if threshold < _MAX_SCORE else _MAX_SCORE) >> 2
    while start < size:
        record = ptr16(uint(ptr16(relations)) + start)
        count = record[1]
        stop = start + (count + 1 << 3)
        if record[0] == cluster:
            distance = int(compute_relation_distance(values, relations, cluster, start, stop))
            change = (distance if distance < _MAX_SCORE else _MAX_SCORE) - allowance
            if count == 1 and distance <= threshold:  # lying within a range is no evidence
                change = 0
            for position in range(count):
                index = record[4 * position + 4]
                if index < _PRODUCT_FLAG and record[4 * position + 7]:  # its linear term
                    score[index] = int32(score[index]) + change
        start = stop
    entry = ptr16(uint(entry) + (cluster * width << 3))
    best_index = best_score = 0
    for index in range(width):
        x = int16(value[index])
        nearest = _MAX_TERM
        for position in range(1, 4):
            z = (x - int16(entry[4 * index + position])) * entry[4 * index] >> _GAIN_SHIFT
            z = z if z > 0 else 0 - z
            nearest = z if z < nearest else nearest
        if (x >= clip or x + clip <= 0) and nearest < _MAX_DEVIATION:
            nearest = _MAX_DEVIATION
        total = int32(score[index]) + nearest * nearest
        if index == 0 or total > best_score:
            best_index = index
            best_score = total
    return best_index


@micropython.viper
def compute_dot_product(first, second) -> int:
    """Return the sum of the products of the int16 arrays `first` and `second`."""
    left, right = ptr16(first), ptr16(second)
    total = 0
    for index in range(int(len(first))):
        total += int16(left[index]) * int16(right[index])
    return total
