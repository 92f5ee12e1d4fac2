"""Quoting, and the few expressions in which Postgres and SQLite differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from app.errors import Invalid
from app.features.functions import DATE_PARTS
from app.spec.base import Label

DialectName = Literal["postgres", "sqlite"]
_GROUP = 50
_EXTRACT = "CAST(EXTRACT({} FROM CAST({{0}} AS timestamp)) AS double precision)"


@dataclass(frozen=True)
class Dialect:
    """`number` and `dates` are templates around a column."""

    name: DialectName
    number: str
    dates: dict[str | None, str]
    """By date part. None gives days since 1970."""
    greatest: str
    least: str
    fence: str
    """Ends a subquery, so that the planner does not copy its expressions into every use."""

    def literal(self, value: Label) -> str:
        if isinstance(value, bool):
            return "TRUE" if value else "FALSE"
        if not isinstance(value, str):
            return repr(value)
        text = _quoted(value, "'")
        # What a backslash means in a plain Postgres string depends on a server setting.
        return "E" + text.replace("\\", "\\\\") if self.name == "postgres" and "\\" in text else text

    def largest(self, values: Sequence[str]) -> str:
        return combine(values, ", ", self.greatest) if len(values) > 1 else values[0]


POSTGRES = Dialect(
    name="postgres",
    number="NULLIF(CAST({0} AS double precision), 'NaN')",
    dates={
        None: _EXTRACT.format("EPOCH") + " / 86400",
        **{name: _EXTRACT.format(part.postgres) for name, part in DATE_PARTS.items()},
    },
    greatest="GREATEST",
    least="LEAST",
    fence="OFFSET 0",
)
SQLITE = Dialect(
    name="sqlite",
    # A bare cast would read '' and 'NA' as zero.
    number="CASE WHEN CAST({0} AS NUMERIC) = {0} THEN CAST({0} AS REAL) END",
    dates={
        None: "(strftime('%s', {0}) + strftime('%f', {0}) - strftime('%S', {0})) / 86400.0",
        **{name: part.sqlite for name, part in DATE_PARTS.items()},
    },
    greatest="MAX",
    least="MIN",
    fence="LIMIT -1 OFFSET 0",
)
DIALECTS: dict[DialectName, Dialect] = {"postgres": POSTGRES, "sqlite": SQLITE}


def identifier(name: str) -> str:
    if not name:
        raise Invalid("not_exportable", "SQL cannot name a table or a column with an empty string.")
    return _quoted(name, '"')


def _quoted(text: str, mark: str) -> str:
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


def case(subject: str, branches: Sequence[tuple[str, str]], otherwise: str) -> str:
    """With an empty `subject`, each branch starts with a condition rather than a value."""
    if not branches:
        return otherwise
    whens = [f"WHEN {when} THEN {then}" for when, then in branches]
    return " ".join(filter(None, ["CASE", subject, *whens, f"ELSE {otherwise} END"]))
