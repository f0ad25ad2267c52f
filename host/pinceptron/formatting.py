"""Formatting of counts, names and user text, shared by messages, tables and pages."""

from collections.abc import Sequence

_MAX_LISTED_NAMES = 12
_MAX_QUOTE_LENGTH = 48  # characters


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless it is 1: "1,200 rows"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def describe_unanswered(count: int) -> str:
    """Return the statement that a regression has no answer for `count` examples."""
    return f"no answer for {format_count(count, 'example')} outside the model's range."


def format_names(names: Sequence[str]) -> str:
    """Join the first 12 `names` with commas, and count the rest."""
    omitted_count = len(names) - _MAX_LISTED_NAMES
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(names[:_MAX_LISTED_NAMES]) + suffix


def quote_text(text: str) -> str:
    """Quote the user's `text` for a message: shortened, with control characters escaped."""
    # Both ends are kept, since paths differ at their ends.
    return repr(f"{text[:20]}...{text[-25:]}" if len(text) > _MAX_QUOTE_LENGTH else text)


def format_quoted_names(names: Sequence[str]) -> str:
    """Apply `format_names` to the quoted `names`."""
    return format_names([quote_text(name) for name in names])
