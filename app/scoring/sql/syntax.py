"""Quoting, and the forms that every dialect shares."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from app.errors import Invalid

SqlStep = Callable[[str], str]
"""Names an expression, which later ones may then use."""
SOURCE = "source"
"""The table's alias. SQLite would take an unknown column for a string if it were not qualified."""
_GROUP = 50


class NamedSteps:
    """Expressions that are written once, under a name that those of later steps may use."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._names: dict[int, dict[str, str]] = defaultdict(dict)

    def name(self, step: int, expression: str) -> str:
        names = self._names[step]
        return names.setdefault(expression, f"{self._prefix}_{step}_{len(names)}")

    def columns(self) -> list[dict[str, str]]:
        """Those that each step adds, by name."""
        return [{name: value for value, name in names.items()} for _, names in sorted(self._names.items())]


def source_column(name: str) -> str:
    return f"{SOURCE}.{identifier(name)}"


def identifier(name: str) -> str:
    if not name:
        raise Invalid("not_exportable", "SQL cannot name a table or a column with an empty string.")
    return quoted(name, '"')


def quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise Invalid("not_exportable", f"SQL cannot hold the NUL character in {text!r}. Export as JSON instead.")
    return mark + text.replace(mark, mark * 2) + mark


def combine(parts: Sequence[str], separator: str, function: str = "") -> str:
    """Joins `parts` in nested groups: SQLite limits both an expression's depth and a function's arguments."""
    if len(parts) > _GROUP:
        groups = [parts[start : start + _GROUP] for start in range(0, len(parts), _GROUP)]
        parts = [combine(group, separator, function) if len(group) > 1 else group[0] for group in groups]
        return combine(parts, separator, function)
    return f"{function}({separator.join(parts)})"


def step_number(value: str, edges: Sequence[float], is_missing: str) -> str:
    """From 0. A step includes its upper edge, and a missing value comes after the last step."""
    steps = [(f"{value} <= {edge!r}", str(step)) for step, edge in enumerate(edges)]
    return case("", [(is_missing, str(len(edges) + 1)), *steps], str(len(edges)))


def case(subject: str, branches: Sequence[tuple[str, str]], otherwise: str) -> str:
    """With an empty `subject`, each branch starts with a condition rather than a value."""
    if not branches:
        return otherwise
    whens = [f"WHEN {when} THEN {then}" for when, then in branches]
    return " ".join(filter(None, ["CASE", subject, *whens, f"ELSE {otherwise} END"]))
