"""Sample rate checks. A window's features are valid only at the rate of its training data."""

from copy import copy
from statistics import median_low

from pinceptron_device.window import Window

from ...errors import InputError
from ...tables import Table

_MAX_RATE_RATIO = 1.05  # between rates that count as equal: loggers deviate by a few percent


def infer_window_rate(window: Window, table: Table) -> Window:
    """Return `window` with the median sample rate of the files in `table`, unless it has a rate."""
    rates_hz = _get_rates_hz(table)
    if window.rate or not rates_hz:
        return window
    window = copy(window)
    window.rate = median_low(rates_hz)
    return window


def check_table_rate(window: Window, table: Table) -> None:
    """Raise InputError if any file in `table` has a sample rate other than that of `window`."""
    for rate_hz in _get_rates_hz(table):
        if window.rate and _is_mismatch(rate_hz, window.rate):
            raise InputError(
                f"The windows are of {window.rate:g} readings a second, but some of the data has "
                f"{rate_hz:g}. Use recordings of one rate. If a file's timestamps are wrong, "
                f"make its first line `# rate: {window.rate:g} Hz`."
            )


def resolve_polling_rate(window: Window, requested_hz: float | None) -> float:
    """Return `requested_hz`, checked against the rate of `window`, or by default that rate."""
    if requested_hz is None:
        if window.rate is None:
            raise InputError(
                "This model answers for windows, which must be read as fast as they were recorded. "
                "Give --rate: `record` uses 50 by default, and Arduino's tutorial 119."
            )
        return window.rate
    if requested_hz and window.rate and _is_mismatch(requested_hz, window.rate):
        raise InputError(
            f"This model learned from {window.rate:g} readings a second, and would misclassify "
            f"{requested_hz:g}. Omit --rate, or record at that rate and train again."
        )
    return requested_hz


def _is_mismatch(rate_hz: float, other_hz: float) -> bool:
    return max(rate_hz, other_hz) > _MAX_RATE_RATIO * min(rate_hz, other_hz)


def _get_rates_hz(table: Table) -> tuple[float, ...]:
    return (table.rate_hz,) if table.rate_hz else table.rates_hz
