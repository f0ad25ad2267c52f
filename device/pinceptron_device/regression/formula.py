"""A linear regression in long integers, with every bit of its readings and weights.

Plain Python, shared with the host and with exports. For each input, a `formula` has the column
that precedes its logarithm or None, its column, and its lowest and highest valid term.
"""

from ..core.formats import LOWER_SUM_BITS, PRODUCT_SHIFT, TERM_BITS
from ..core.protocols import Callable, Formula, Integers, Readings
from ..scaling.logarithm import compute_saturated_logarithm
from ..scaling.scale_format import scale_exactly
from ..scaling.scaler_fallback import check_finite


# The annotations are strings because plain Python exports copy these functions without the aliases.
def compute_terms(formula: "Formula", readings: "Readings") -> "list[int]":
    """Return `readings`, scaled by `formula` to TERM_BITS, without saturation."""
    if len(readings) != len(formula):
        raise ValueError("expected %d readings, got %d" % (len(formula), len(readings)))
    terms = []
    for logarithm, column, _, _ in formula:
        reading = check_finite(readings[len(terms)], len(terms))
        if logarithm:
            reading = compute_saturated_logarithm(scale_exactly(logarithm, reading))
        terms.append(scale_exactly(column, reading))
    return terms


def sum_terms(formula: "Formula", weights: "Integers", terms: "list[int]") -> "int | None":
    """Return the sum of `terms` with `weights`, bias first, with PRECISE_SUM_BITS.

    Return None if a term is outside its bounds in `formula`.
    """
    total = weights[0] << TERM_BITS - PRODUCT_SHIFT
    for index in range(len(terms)):
        if not formula[index][2] <= terms[index] <= formula[index][3]:
            return None
        total += weights[index + 1] * terms[index] >> PRODUCT_SHIFT
    return total


def decode_terms(formula: "Formula", weights: "Integers", terms: "list[int]", decode: "Callable"):
    """Return None, or `decode(upper, lower)` of the two words of `sum_terms` of the arguments."""
    total = sum_terms(formula, weights, terms)
    return None if total is None else decode(*divmod(total, 1 << LOWER_SUM_BITS))


def create_decoder(centre: float, step: float) -> "Callable":
    """Return the `decode` that gives `centre` + sum x `step`."""
    radix = float(1 << LOWER_SUM_BITS)
    return lambda upper, lower: centre + (radix * upper + lower) * step
