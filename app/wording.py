"""Pieces of the sentences in warnings."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from app.errors import Notice, Severity, usual_severity

_SHOWN = 5
_MOST_APART = 10


def quoted(item: object) -> str:
    """A boolean is spelled as a request must spell it."""
    return str(item).lower() if isinstance(item, bool) else repr(item)


def listed(items: Sequence[object]) -> str:
    """Such as `'a', 'b' and 'c'`, or `1, 2, 3, 4, 5 and 7 more`."""
    shown = [quoted(item) for item in items[:_SHOWN]]
    if len(items) > _SHOWN:
        shown.append(f"{len(items) - _SHOWN:,} more")
    *others, last = shown
    return f"{', '.join(others)} and {last}" if others else last


def for_each_column(
    code: str, messages: Mapping[str, str], together: str, severities: Mapping[str, Severity] | None = None
) -> list[Notice]:
    """A warning for each column, or one for all of a severity if they would bury the rest.

    `together` follows their names. Without `severities`, each column has the code's usual one.
    """
    alike: dict[Severity, list[str]] = defaultdict(list)
    for name in messages:
        alike[severities[name] if severities else usual_severity(code)].append(name)
    notices = []
    for severity, names in alike.items():
        if len(names) <= _MOST_APART:
            notices += [Notice(code=code, severity=severity, message=messages[name], column=name) for name in names]
        else:
            message = f"{len(names):,} columns ({listed(names)}) {together}"
            notices.append(Notice(code=code, severity=severity, message=message, column=names[0], columns=names))
    return notices
