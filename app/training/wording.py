"""Pieces of the sentences in warnings."""

from collections.abc import Sequence

_SHOWN = 5


def listed(items: Sequence[object]) -> str:
    """Such as `'a', 'b' and 'c'`, or `1, 2, 3, 4, 5 and 7 more`."""
    shown = [repr(item) for item in items[:_SHOWN]]
    if len(items) > _SHOWN:
        shown.append(f"{len(items) - _SHOWN:,} more")
    *others, last = shown
    return f"{', '.join(others)} and {last}" if others else last
