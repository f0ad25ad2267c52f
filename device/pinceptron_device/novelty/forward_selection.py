"""Sparse polynomial regression of one column on others, in integers. Shared with the host.

Forward selection adds the term that explains most of the residual, and keeps the terms up to the
best penalized fit. docs/arithmetic.md derives the bounds.
"""

from array import array

from ..core.rng import isqrt
from ..core.viper import Any, const
from .relations import MAX_ENTRIES, MAX_INT16, STANDARD_DEVIATION, WEIGHT_SHIFT, multiply_terms

create_vector: Any = list
try:
    from math import sumprod as compute_dot_product  # pyright: ignore[reportAttributeAccessIssue]
except ImportError:  # MicroPython
    from .distance import compute_dot_product  # type: ignore[assignment]

    create_vector = lambda values: array("h", values)  # noqa: E731


_UNIT_BITS = const(13)  # an orthogonalized term is scaled to a norm of 2**13
_ROWS_PER_TERM = const(5)
_MAX_DEGREE = const(3)
_MAX_FACTORS = const(3)  # products are formed of the first so many columns that are selected
_MIN_VARIANCE = const(16)  # of an orthogonalized term; less is mostly rounding error
# A term costs heap and time, so it must divide the variance by at least 1 + 1 / these.
_SHORT_RELATION_DIVISOR = const(4)
_LONG_RELATION_DIVISOR = const(16)
_SHORT_RELATION_TERMS = const(4)


def fit_polynomial(columns: list, target: int) -> "list[tuple[tuple, int]]":
    """Return the terms and weights with which the other `columns` predict the column `target`.

    Each column is a standardized vector, or None to omit it. A term is a tuple of the indices that
    it multiplies. The result has no constant term, and is empty if no term is significant.
    """
    residual, count = columns[target], len(columns[target])
    # Each candidate is a term, its vector, and its squared norm outside the selected terms.
    candidates = [
        [(index,), column, compute_dot_product(column, column)]
        for index, column in enumerate(columns)
        if column is not None and index != target
    ]
    # The threshold on a term's squared t statistic grows with the logarithm of the choices.
    significance = len(bin(len(candidates) + 1)) - 1
    basis: list[tuple] = []  # orthogonal vectors, each with its weights of the selected terms
    _extend_basis(basis, [STANDARD_DEVIATION] * count)
    terms: list[tuple] = []
    weights, best = [0], []
    squares = best_cost = compute_dot_product(residual, residual)
    penalty = 1 << 10
    while len(terms) < count // _ROWS_PER_TERM and sum(map(len, terms)) < MAX_ENTRIES - _MAX_DEGREE:
        freedom = count - len(terms) - 2
        candidate = _select_candidate(candidates, residual, squares * significance // freedom)
        if not candidate:
            break
        terms.append(candidate[0])
        unit, unit_weights = _extend_basis(basis, candidate[1])
        residual, weights = _subtract_projection(residual, weights + [0], unit, unit_weights)
        squares = compute_dot_product(residual, residual)
        is_short = len(terms) <= _SHORT_RELATION_TERMS
        divisor = _SHORT_RELATION_DIVISOR if is_short else _LONG_RELATION_DIVISOR
        penalty += max(penalty // divisor, penalty * 2 * significance // freedom)
        cost = (squares + _MIN_VARIANCE * count) * penalty >> 10
        rounded = [weight + 512 >> 20 - WEIGHT_SHIFT for weight in weights[1:]]
        if cost < best_cost and max(map(abs, rounded)) <= MAX_INT16:
            best, best_cost = list(zip(terms, rounded)), cost
        for other in candidates:
            other[2] -= (compute_dot_product(other[1], unit) >> _UNIT_BITS) ** 2
        _add_products(candidates, columns, terms, basis)
    return best


def _select_candidate(candidates: "list[list]", residual: Any, min_gain: int) -> "list | None":
    """Remove and return the candidate that lowers the squares of `residual` most, by `min_gain`."""
    best_index, min_norm = -1, _MIN_VARIANCE * len(residual)
    for index, (_, vector, norm) in enumerate(candidates):
        if norm > min_norm:
            gain = compute_dot_product(vector, residual) ** 2 // norm
            if gain > min_gain:
                best_index, min_gain = index, gain
    return candidates.pop(best_index) if best_index >= 0 else None


def _add_products(candidates: "list[list]", columns: list, terms: list, basis: list):
    """Add the products of the newest of `terms` with the first columns among those terms."""
    factors = [term[0] for term in terms if len(term) == 1][:_MAX_FACTORS]
    newest = terms[-1]
    if len(newest) == _MAX_DEGREE or newest[0] not in factors:
        return
    for factor in factors:
        term, vector = newest + (factor,), columns[newest[0]]
        for index in term[1:]:
            vector = create_vector(map(multiply_terms, vector, columns[index]))
        norm = compute_dot_product(vector, vector)
        for unit, _ in basis:
            norm -= (compute_dot_product(vector, unit) >> _UNIT_BITS) ** 2
        candidates.append([term, vector, norm])


def _extend_basis(basis: "list[tuple]", vector: Any) -> tuple:
    """Append `vector` to `basis`, orthogonalized and normalized, and return the new item."""
    vector, weights = create_vector(vector), [0] * len(basis) + [1 << 20]
    for unit, unit_weights in basis:
        vector, weights = _subtract_projection(vector, weights, unit, unit_weights)
    norm = isqrt(compute_dot_product(vector, vector)) + 1
    unit = create_vector([(value << _UNIT_BITS) // norm for value in vector])
    basis.append((unit, [(weight << _UNIT_BITS) // norm for weight in weights]))
    return basis[-1]


def _subtract_projection(vector: Any, weights: list, unit: Any, unit_weights: list) -> tuple:
    """Return `vector` without its component along `unit`, and its `weights` changed to match."""
    length = compute_dot_product(vector, unit) >> _UNIT_BITS
    half = 1 << _UNIT_BITS - 1
    vector = create_vector([x - (length * u + half >> _UNIT_BITS) for x, u in zip(vector, unit)])
    changed = [x - (length * u >> _UNIT_BITS) for x, u in zip(weights, unit_weights)]
    return vector, changed + weights[len(changed) :]
