"""The functions of one value that terms and expressions may use. `{0}` in a piece of SQL stands for the argument."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.compute.arrays import Bools, Floats, Ints

Times = NDArray[np.datetime64]


@dataclass(frozen=True)
class Domain:
    """The values above `low`, and `low` itself if `closed`."""

    low: float
    closed: bool

    def excludes(self, values: Floats) -> Bools:
        return values < self.low if self.closed else values <= self.low


@dataclass(frozen=True)
class Function:
    """Outside its domain, `apply` must not be finite."""

    apply: Callable[[Floats], Floats]
    sql: str
    domain: Domain | None = None

    def guarded_sql(self, argument: str) -> str:
        """Null outside the domain, where a database would raise an error."""
        result = self.sql.format(argument)
        if self.domain is None:
            return result
        return f"CASE WHEN {argument} {'>=' if self.domain.closed else '>'} {self.domain.low} THEN {result} END"


@dataclass(frozen=True)
class DatePart:
    """Of NumPy's times. Alone it gives labels if it has `n_levels`, and otherwise a number."""

    apply: Callable[[Times], Ints]
    postgres: str
    """What EXTRACT calls it."""
    sqlite: str
    """`{0}` stands for the arguments that give `strftime` a time."""
    n_levels: int | None = None


def _count(times: Times, unit: str, within: str | None = None) -> Ints:
    """Whole units since 1970, or since the start of the larger unit that each time lies `within`."""
    whole = times.astype(f"M8[{unit}]")
    return (whole if within is None else whole - times.astype(f"M8[{within}]")).astype(np.int64)


def _strftime(directive: str) -> str:
    return f"CAST(strftime('{directive}', {{0}}) AS REAL)"


FUNCTIONS = {
    "log": Function(np.log, "LN({0})", Domain(0, closed=False)),
    "log10": Function(np.log10, "LOG10({0})", Domain(0, closed=False)),
    "sqrt": Function(np.sqrt, "SQRT({0})", Domain(0, closed=True)),
    "log1p": Function(np.log1p, "LN(1 + {0})", Domain(-1, closed=False)),
    # Postgres raises an error where it overflows or underflows.
    "exp": Function(np.exp, "CASE WHEN {0} < -700 THEN 0.0 WHEN {0} < 709.78 THEN EXP({0}) END"),
    "abs": Function(np.abs, "ABS({0})"),
    "sin": Function(np.sin, "SIN({0})"),
    "cos": Function(np.cos, "COS({0})"),
}
AFTER_FILLING = ("log", "sqrt")
"""Of a bare column, these are taken after it has been filled and clipped."""
DATE_PARTS = {
    "year": DatePart(lambda times: _count(times, "Y") + 1970, "YEAR", _strftime("%Y")),
    "quarter": DatePart(lambda times: _count(times, "M", "Y") // 3 + 1, "QUARTER", "(strftime('%m', {0}) + 2) / 3", 4),
    "month": DatePart(lambda times: _count(times, "M", "Y") + 1, "MONTH", _strftime("%m"), 12),
    "dayofyear": DatePart(lambda times: _count(times, "D", "Y") + 1, "DOY", _strftime("%j")),
    "day": DatePart(lambda times: _count(times, "D", "M") + 1, "DAY", _strftime("%d")),
    # 1 is Monday, and 1 January 1970 was a Thursday.
    "weekday": DatePart(
        lambda times: (_count(times, "D") + 3) % 7 + 1, "ISODOW", "(strftime('%w', {0}) + 6) % 7 + 1", 7
    ),
    "hour": DatePart(lambda times: _count(times, "h") % 24, "HOUR", _strftime("%H"), 24),
}
OF_TEXT: dict[str, Callable[..., int]] = {
    "length": len,
    "contains": lambda text, sought: unicodedata.normalize("NFC", sought).casefold() in text.casefold(),
}
"""Each takes one cell of a column, and then any constants."""
MISSING_FLAG = "missing"
"""Stored in a function's place: 1 where the variable was missing, else 0."""
