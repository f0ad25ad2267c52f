"""formula.py's sum in 32-bit words, for the readings that they can hold.

A term is `coarse` x 2**COARSE_SHIFT + `fraction`, so `coarse` has the format of a network's input.
Products are summed in limbs of COARSE_SHIFT bits. docs/arithmetic.md has the bounds.
"""

from array import array

from ..core.formats import COARSE_SHIFT, PRODUCT_SHIFT, TERM_BITS
from ..core.memory_map import FormulaStep
from ..core.object_layout import SMALL_INT_TAG, TAG_MASK, TYPE_MASK, ObjectLayout
from ..core.protocols import Callable, Formula, Integers, Readings
from ..core.viper import const, int32, micropython, ptr32, uint, word_at, word_of
from ..scaling.logarithm import compute_logarithm
from ..scaling.scaler import TYPE_IDS
from .formula import compute_terms, decode_terms

_LIMB_MASK = const((1 << COARSE_SHIFT) - 1)
_GUARD_BITS = const(COARSE_SHIFT - PRODUCT_SHIFT)  # of a sum, below its lowest limb
_COARSE_LIMIT = const(1 << 23)  # so that the highest limb of 32 products cannot overflow
_STEPS_LIMIT = const(1 << 15)  # the same for the argument of a logarithm
_OFFSET_LIMIT = const(1 << 29)
_FLOAT_BIAS = const(150)  # the exponent field of a float whose mantissa counts ones


def create_formula_predictor(formula: Formula, weights: Integers, decode: Callable) -> Callable:
    """Return a function of readings that equals `decode_terms` of their `compute_terms`.

    `weights` is a buffer of int32, and is read at each call.
    """

    def predict_slowly(readings: Readings):
        return decode_terms(formula, weights, compute_terms(formula, readings), decode)

    table = array("i", (len(formula), TYPE_IDS[4]))
    for logarithm, column, low, high in formula:
        if logarithm:
            _append_step(table, logarithm, -_STEPS_LIMIT, _STEPS_LIMIT, True)
        low, high = (
            max(low >> COARSE_SHIFT, -_COARSE_LIMIT),
            min(high >> COARSE_SHIFT, _COARSE_LIMIT),
        )
        _append_step(table, column, low, high, False)
    return _create_kernel(table, weights, decode, predict_slowly)


def _append_step(table: array, column: tuple, low: int, high: int, has_logarithm: bool):
    """Append to `table` the FormulaStep of `column`, for coarse values from `low` below `high`."""
    gain, shift, offset = column
    coarse, fraction = divmod(offset, 1 << COARSE_SHIFT)
    if abs(coarse) >= _OFFSET_LIMIT:
        coarse = low = high = 0  # an empty range leaves every reading to long integers
    table.extend(array("i", (gain, shift, coarse, fraction, low, high, has_logarithm)))


def _create_kernel(table: array, weights: Integers, decode: Callable, fallback: Callable):
    @micropython.viper
    def predict(readings):
        step, weight_words = ptr32(table), ptr32(weights)
        count, float_type = step[0], step[1]
        if int(len(readings)) != count:
            return fallback(readings)
        step = ptr32(uint(step) + 8)
        bias = int32(weight_words[0])  # whose term is 2**TERM_BITS
        limb0 = (bias & _LIMB_MASK) << TERM_BITS - COARSE_SHIFT
        limb1 = bias >> COARSE_SHIFT << TERM_BITS - COARSE_SHIFT
        limb2 = guard = index = 0
        while index < count:
            reading = readings[index]  # the variable keeps a new float allocated
            value = word_of(reading)
            exponent = 0
            if value & SMALL_INT_TAG:
                if value >> 31 != value >> 31 >> 31:  # only a 64-bit processor has these
                    return fallback(readings)
                value >>= 1
            elif value & TAG_MASK or word_at(value, ObjectLayout.TYPE) & TYPE_MASK != float_type:
                return fallback(readings)
            else:
                bits = word_at(value, ObjectLayout.FLOAT_BITS)
                exponent = bits >> 23 & 255
                if exponent == 255:
                    return fallback(readings)
                value = bits & 0x7FFFFF | 0x800000 if exponent else (bits & 0x7FFFFF) << 1
                value = 0 - value if bits < 0 else value
                exponent -= _FLOAT_BIAS

            coarse = fraction = 0
            while True:  # round(value x gain / 2**shift) - offset; twice for a logarithm
                low = (value & _LIMB_MASK) * step[FormulaStep.GAIN]
                high = (value >> COARSE_SHIFT) * step[FormulaStep.GAIN] + (low >> COARSE_SHIFT)
                low &= _LIMB_MASK
                shift = int32(step[FormulaStep.SHIFT]) - exponent
                if shift > COARSE_SHIFT:
                    shift -= COARSE_SHIFT + 1
                    coarse, fraction = 0, (high >> (shift if shift < 31 else 31)) + 1 >> 1
                elif shift > 0:
                    coarse = high >> shift
                    fraction = high - (coarse << shift) << COARSE_SHIFT - shift
                    fraction += (low >> shift - 1) + 1 >> 1
                elif value == 0:
                    coarse = fraction = 0
                elif shift < -29 or (high ^ high >> 31) >> 29 + shift:
                    return fallback(readings)
                elif shift < -COARSE_SHIFT:
                    coarse, fraction = (high << COARSE_SHIFT) + low << 0 - COARSE_SHIFT - shift, 0
                else:
                    coarse, fraction = high << 0 - shift, low << 0 - shift
                fraction -= step[FormulaStep.FRACTION_OFFSET]
                coarse += (fraction >> COARSE_SHIFT) - int32(step[FormulaStep.COARSE_OFFSET])
                fraction &= _LIMB_MASK
                if coarse < int32(step[FormulaStep.LOW]) or coarse >= int32(step[FormulaStep.HIGH]):
                    return fallback(readings)
                has_logarithm = step[FormulaStep.HAS_LOGARITHM]
                step = ptr32(uint(step) + 4 * FormulaStep.WORDS)
                if has_logarithm == 0:
                    break
                value, exponent = int(compute_logarithm((coarse << COARSE_SHIFT) + fraction)), 0

            index += 1
            weight = int32(weight_words[index])
            high, low = weight >> COARSE_SHIFT, weight & _LIMB_MASK
            guard += low * fraction >> PRODUCT_SHIFT
            limb0 += high * fraction + low * (coarse & _LIMB_MASK) + (guard >> _GUARD_BITS)
            limb1 += high * (coarse & _LIMB_MASK) + low * (coarse >> COARSE_SHIFT)
            limb1 += limb0 >> COARSE_SHIFT
            limb2 += high * (coarse >> COARSE_SHIFT) + (limb1 >> COARSE_SHIFT)
            guard &= (1 << _GUARD_BITS) - 1
            limb0 &= _LIMB_MASK
            limb1 &= _LIMB_MASK
        return decode(limb2, ((limb1 << COARSE_SHIFT | limb0) << _GUARD_BITS) | guard)

    return predict
