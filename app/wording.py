"""Pieces of the sentences in warnings."""

from collections.abc import Mapping, Sequence

from app.errors import Notice

_SHOWN = 5
_MOST_APART = 10


def listed(items: Sequence[object]) -> str:
    """Such as `'a', 'b' and 'c'`, or `1, 2, 3, 4, 5 and 7 more`."""
    shown = [repr(item) for item in items[:_SHOWN]]
    if len(items) > _SHOWN:
        shown.append(f"{len(items) - _SHOWN:,} more")
    *others, last = shown
    return f"{', '.join(others)} and {last}" if others else last


def for_each_column(code: str, messages: Mapping[str, str], together: str) -> list[Notice]:
    """A warning for each column, or one for all if they would bury the rest. `together` follows their names."""
    names = list(messages)
    if len(names) <= _MOST_APART:
        return [Notice(code=code, message=message, column=name) for name, message in messages.items()]
    message = f"{len(names):,} columns ({listed(names)}) {together}"
    return [Notice(code=code, message=message, column=names[0], columns=names)]
