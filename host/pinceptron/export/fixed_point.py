"""The fixed-point unit of each reading in a C header's `_fixed` calls."""

import math

from pinceptron_device.core.formats import INPUT_BITS

from ..model import Model

_PREFERRED_BITS = 16
# A reading resolves this many bits of its column's standard deviation.
_RESOLUTION_BITS, _PRECISE_RESOLUTION_BITS = INPUT_BITS + 4, 16


def choose_fraction_bits(model: Model) -> list[int]:
    """Return the fraction bits for each of `model`'s columns.

    They are 16, unless the column needs a finer unit or its range would then overflow an int32.
    """
    scaling = model.feature_extractor.scaling
    if not scaling:
        return [_PREFERRED_BITS] * len(model.columns)
    resolution_bits = _PRECISE_RESOLUTION_BITS if model.is_precise else _RESOLUTION_BITS
    fraction_bits = []
    for index, (centre, scale) in enumerate(zip(scaling.centres, scaling.scales, strict=True)):
        magnitude, step = abs(centre) + 8 * scale, scale / 2**resolution_bits
        if index in scaling.logarithms:
            origin, knee = scaling.logarithms[index]
            magnitude, step = abs(origin) + knee * 2 ** min(magnitude, 22), knee / 256
        needed_bits, max_bits = math.ceil(-math.log2(step)), 30 - math.ceil(math.log2(magnitude))
        fraction_bits.append(min(max(needed_bits, _PREFERRED_BITS), max_bits))
    return fraction_bits
