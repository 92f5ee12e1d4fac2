"""Every function that a term may use. `{0}` in a piece of SQL stands for the argument."""

import math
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
    n_levels: int | None = None


@dataclass(frozen=True)
class TargetFunction:
    """One of `FUNCTIONS`, with the way back to the target's scale from a prediction and the model's `smearing`."""

    name: str
    inverse: Callable[[Floats, float], Floats]
    inverse_sql: Callable[[str, float], str]


def sql_exp(value: str) -> str:
    """Postgres raises an error where EXP overflows or underflows. Overflow gives null, as a bad row does."""
    return f"CASE WHEN {value} < -700 THEN 0.0 WHEN {value} < 709.78 THEN EXP({value}) END"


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
TARGET_FUNCTION = TargetFunction(
    "log", lambda z, smearing: np.exp(z) * smearing, lambda z, smearing: sql_exp(f"({z} + {math.log(smearing)})")
)
"""A stored model says only whether its target has a function, so a second one needs a new format."""
MISSING_FLAG = "missing"
"""Stored in a function's place: 1 where the variable was missing, else 0."""
