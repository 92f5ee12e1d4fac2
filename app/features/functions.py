"""Every function that a term may use. `{0}` in a piece of SQL stands for the argument."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from app.compute.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Domain:
    """The values above `low`, and `low` itself if `closed`."""

    low: float
    closed: bool

    def excludes(self, values: Floats) -> Bools:
        return values < self.low if self.closed else values <= self.low


@dataclass(frozen=True)
class Function:
    """Of a number that has been filled and clipped. Outside its domain, `apply` must not be finite."""

    apply: Callable[[Floats], Floats]
    sql: str
    domain: Domain | None = None


@dataclass(frozen=True)
class DatePart:
    """Of days since 1970. It gives labels if it has `n_levels`, and otherwise a number."""

    apply: Callable[[Floats], Ints]
    postgres: str
    """What EXTRACT calls it."""
    sqlite: str
    """`{0}` stands for the arguments that give `strftime` a time."""
    n_levels: int | None = None


def _whole(days: Floats) -> Ints:
    return np.floor(days).astype(np.int64)


def _months(days: Floats) -> Ints:
    return _whole(days).astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)


FUNCTIONS = {
    "log": Function(np.log, "LN({0})", Domain(0, closed=False)),
    "sqrt": Function(np.sqrt, "SQRT({0})", Domain(0, closed=True)),
}
DATE_PARTS = {
    "year": DatePart(lambda days: _months(days) // 12 + 1970, "YEAR", "CAST(strftime('%Y', {0}) AS REAL)"),
    "month": DatePart(lambda days: _months(days) % 12 + 1, "MONTH", "CAST(strftime('%m', {0}) AS REAL)", 12),
    # 1 is Monday, and 1 January 1970 was a Thursday.
    "weekday": DatePart(lambda days: (_whole(days) + 3) % 7 + 1, "ISODOW", "(strftime('%w', {0}) + 6) % 7 + 1.0", 7),
}
MISSING_FLAG = "missing"
"""Stored in a function's place: 1 where the variable was missing, else 0."""
