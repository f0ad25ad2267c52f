"""Finds the relations of a cluster, and how far its rows may deviate. Shared with the host."""

from ..core.protocols import Integers
from ..core.rng import isqrt
from ..core.viper import Any, const
from .detector import MIN_AVERAGED_COUNT, ColumnStats
from .forward_selection import create_vector, fit_polynomial
from .relations import (
    MAX_INT16,
    PRODUCT_FLAG,
    STANDARD_DEVIATION,
    STANDARDIZE_SHIFT,
    WEIGHT_SHIFT,
    Relation,
    standardize,
)

_MIN_COLUMNS = const(64)  # two columns are searched for each row, but at least so many
_MAX_COLUMNS = const(256)
_MIN_DEVIATIONS = const(5)  # from a relation to its limit, in the residual's standard deviations
_SMALL_SAMPLE_DEVIATIONS = const(40)  # divided by the degrees of freedom, and added to those
_MAX_LIMIT = 3 * STANDARD_DEVIATION  # a wider relation adds little to the cluster's own distance
_CHANCE_ODDS = const(256)  # against unrelated columns fitting as well as a relation does
_FEW_COLUMNS = const(4)
_MIN_TAIL_ROWS = const(6)
_RANGE_STEP = const(32)  # a range is rounded outwards, so that it stores no row's value
_ROWS_PER_OUTLIER = const(150)
_OUTLIER_MEDIANS = const(12)  # the minimum residual of an outlier, in median residuals
_MAX_EXTRAPOLATION = 3 * STANDARD_DEVIATION  # of a curved relation; a linear one has four times it


class _Candidate(Relation):
    """A relation during fitting. Its `limit` and `outlier_bound` are magnitudes of a residual."""

    limit = outlier_bound = 0


def iter_relation_fit_steps(rows: list, stats: "list[ColumnStats]", radius: int) -> Any:
    """Return the relations in `rows`, whose columns have `stats`, with their limits at `radius`.

    Each predicts a column that no later one uses, so none repeats the others. This is a
    generator, which yields after each regression.
    """
    relations = yield from _iter_search_steps(rows, stats)
    if outliers := _find_outliers(relations, rows):
        rows = [row for index, row in enumerate(rows) if index not in outliers]
        relations = yield from _iter_search_steps(rows, stats)
    # Each relation adds false alarms, and few rows hide how heavy the tails of its residuals are.
    factor = len(rows) + min(len(rows), 2 * len(relations) - 2)
    for relation in relations:
        relation.limit = relation.limit * factor // len(rows)
    relations = [relation for relation in relations if relation.limit < _MAX_LIMIT]
    relations += _fit_ranges(relations, rows, stats)
    for relation in relations:
        relation.set_limit(relation.limit, radius)
    return relations


def translate_relation(relation: Relation, rows: list, radius: int) -> bool:
    """Move `relation` onto `rows`, and widen it to include them with its limit at `radius`.

    Return False if they are too far from the rows that it was fitted to.
    """
    is_curved = any(entry[0] & PRODUCT_FLAG for entry in relation.entries)
    for index, centre, gain, _ in relation.entries[1:]:
        deviation = max(abs(standardize(row[index & ~PRODUCT_FLAG], centre, gain)) for row in rows)
        if deviation > _MAX_EXTRAPOLATION * (1 if is_curved else 4):
            return False
    residuals, limit = list(map(relation.compute_residual, rows)), relation.get_limit(radius)
    # The mean of so few rows is rounded, so that the model file does not disclose them.
    step = max(1, limit // 2) if len(rows) < MIN_AVERAGED_COUNT else 1
    offset = (sum(residuals) // len(rows) + step // 2) // step * step
    relation.bias -= offset
    relation.widen_limit(2 * max(abs(residual - offset) for residual in residuals), radius)
    return abs(relation.bias) <= MAX_INT16


def rescale_relation(
    relation: Relation, index: int, offset: "int | None", shift: int, radius: int
) -> bool:
    """Adapt `relation` to the value at `index` changing from `x` to `(x + offset) >> shift`.

    Its limit, which is at `radius`, grows by the coarser steps. Return False if it cannot be kept.
    That includes an `offset` of None, for any other change, and a negative one, which saturates.
    """
    for position, (flagged_index, centre, gain, weight) in enumerate(relation.entries):
        if flagged_index & ~PRODUCT_FLAG == index:
            if offset is None or offset < 0 or gain << shift > MAX_INT16:
                return False
            centre, gain = centre + offset >> shift, gain << shift
            relation.entries[position] = flagged_index, centre, gain, weight
            step = gain * abs(weight) >> STANDARDIZE_SHIFT + WEIGHT_SHIFT
            relation.set_limit(relation.get_limit(radius) + step, radius)
    return True


def _iter_search_steps(rows: list, stats: "list[ColumnStats]") -> Any:
    """Return the relations in `rows`, tightest first, each with its `limit` but without a gain."""
    scales = _standardize_columns(rows, stats)
    columns: list = [None] * len(stats)
    for index, (centre, gain) in scales.items():
        columns[index] = create_vector([standardize(row[index], centre, gain) for row in rows])

    def fit_relation(target: int) -> "_Candidate | None":
        entries = [(target,) + scales[target] + (1 << WEIGHT_SHIFT,)]
        for term, weight in fit_polynomial(columns, target):
            for degree, index in enumerate(term, 1):
                flagged_index = index | PRODUCT_FLAG if degree > 1 else index
                entries.append((flagged_index,) + scales[index] + (weight * (degree == len(term)),))
        if len(entries) == 1:
            return None
        return _calibrate(_Candidate(0, entries), rows, stats, len(scales))

    pending = []
    for target in scales:
        if relation := fit_relation(target):
            pending.append(relation)
        yield
    pending.sort(key=lambda relation: (relation.limit, -relation.entries[0][0]))
    relations = []
    for relation in pending:
        target = relation.entries[0][0]
        if any(columns[entry[0] & ~PRODUCT_FLAG] is None for entry in relation.entries):
            relation = fit_relation(target)
            yield
        if relation:
            relations.append(relation)
            columns[target] = None
    return relations


def _fit_ranges(relations: list, rows: list, stats: "list[ColumnStats]") -> "list[_Candidate]":
    """Return relations of one value each, which confine tight `relations` to the range of `rows`.

    A relation is known only where it was observed: a stopped pump lies on a healthy pump's line.
    """
    targets = [relation.entries[0][0] for relation in relations]
    ranges = [
        _Candidate(0, relation.entries[:1])
        for relation in relations
        if relation.limit < STANDARD_DEVIATION
        and not any(entry[0] in targets for entry in relation.entries[1:])
    ]
    count, tail_count = len(rows), max(_MIN_TAIL_ROWS, len(rows) // 8)
    # Each doubling of their number adds to the margins, since each range adds false alarms.
    factor = count + (len(bin(len(ranges))) - 3) * (count // 4 + 24)
    for bound in ranges:
        index, _, gain, _ = bound.entries[0]
        values = sorted(map(bound.compute_residual, rows))
        low, high = values[0], values[-1]
        noise = stats[index].relation_noise * gain >> STANDARDIZE_SHIFT
        min_margin = (high - low) // 8 + 2 * noise
        # The wider a tail of the rows is, the farther the next row may lie beyond it.
        low -= max(min_margin, values[tail_count] - low) * factor // count
        high += max(min_margin, high - values[-1 - tail_count]) * factor // count
        low, high = low // _RANGE_STEP * _RANGE_STEP, -(-high // _RANGE_STEP) * _RANGE_STEP
        bound.bias, bound.limit = -(low + high) // 2, (high - low) // 2
    return ranges


def _standardize_columns(rows: list, stats: "list[ColumnStats]") -> "dict[int, tuple]":
    """Return the centre and gain of the columns that vary most, compared with their noise."""
    count, ranked = len(rows), []
    for index, column in enumerate(stats):
        values = [row[index] for row in rows]
        centre = sum(values) // count
        deviation = isqrt(sum((value - centre) ** 2 for value in values) // count + 1) + 1
        if deviation > 2 * column.relation_noise:
            gain = (STANDARD_DEVIATION << STANDARDIZE_SHIFT) // deviation
            ranked.append((gain * column.relation_noise, index, (centre, gain)))
    ranked.sort()
    return {item[1]: item[2] for item in ranked[: max(_MIN_COLUMNS, min(_MAX_COLUMNS, 2 * count))]}


def _calibrate(
    relation: "_Candidate", rows: list, stats: "list[ColumnStats]", column_count: int
) -> "_Candidate | None":
    """Return `relation` with its `bias` and `limit` fitted to `rows`, or None if it is too weak.

    Its terms were selected among `column_count` columns.
    """
    count, residuals = len(rows), list(map(relation.compute_residual, rows))
    relation.bias = -(sum(residuals) // count)
    residuals = [residual + relation.bias for residual in residuals]
    noise = sum(
        (stats[index].relation_noise * gain * weight >> STANDARDIZE_SHIFT + WEIGHT_SHIFT) ** 2
        for index, _, gain, weight in relation.entries
        if index < PRODUCT_FLAG
    )
    squares = sum(residual * residual for residual in residuals) + count * noise + 1
    # Slowly changing signals correlate by chance. The Durbin-Watson statistic of the residuals
    # tells how many of the rows are independent.
    changes = sum((residuals[i] - residuals[i - 1]) ** 2 for i in range(1, count))
    changes = min(2 * squares, changes + 2 * count * noise)
    freedom = count * changes // (4 * squares - changes) - len(relation.entries)
    if freedom < 2 or abs(relation.bias) > MAX_INT16:
        return None
    deviation = isqrt(squares // (count - len(relation.entries)))
    # The more columns there are to choose from, the tighter is the best fit to unrelated ones.
    choice_count = _CHANCE_ODDS * column_count ** len(relation.entries)
    if choice_count * deviation**freedom > STANDARD_DEVIATION**freedom:
        return None
    limit = deviation * _MIN_DEVIATIONS + deviation * _SMALL_SAMPLE_DEVIATIONS // freedom
    # Outliers are still among `rows` in the first pass, so they do not disqualify a relation.
    magnitudes = sorted(map(abs, residuals))
    margin = 4 if column_count > _FEW_COLUMNS else 3  # in halves
    relation.limit = max(limit, margin * magnitudes[-1] // 2)
    relation.outlier_bound = _OUTLIER_MEDIANS * max(magnitudes[count // 2], isqrt(noise))
    is_weak = max(limit, margin * magnitudes[-1 - count // _ROWS_PER_OUTLIER] // 2) >= _MAX_LIMIT
    return None if is_weak else relation


def _find_outliers(relations: list, rows: "list[Integers]") -> "list[int]":
    """Return the indices of the few `rows` that lie far from one of `relations`."""
    max_count, excesses = len(rows) // _ROWS_PER_OUTLIER, []
    for index, row in enumerate(rows if max_count and relations else ()):
        excess = max(
            (abs(relation.compute_residual(row)) << 8) // (relation.outlier_bound + 1)
            for relation in relations
        )
        if excess > 256:
            excesses.append((-excess, index))
    return [index for _, index in sorted(excesses)[:max_count]]
