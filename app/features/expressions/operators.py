"""The operators, and the functions of two numbers. In SQL, `{0}` and `{1}` stand for the arguments.

A condition is the number 1 or 0 in both forms. Where NumPy gives no finite number, the SQL gives null.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.compute.arrays import Floats


@dataclass(frozen=True)
class Operator:
    apply: Callable[..., Floats]
    sql: str


def _comparison(compare: Callable[[Any, Any], Any], sign: str) -> Operator:
    return Operator(
        lambda a, b: compare(a, b).astype(float),
        f"CASE WHEN {{0}} {sign} {{1}} THEN 1 WHEN NOT {{0}} {sign} {{1}} THEN 0 END",
    )


_SIZE = "{1} * LN(ABS(NULLIF({0}, 0)))"
# Postgres raises an error where a power has no real value, overflows or underflows.
_POWER = (
    "CASE WHEN {0} = 0 THEN CASE WHEN {1} > 0 THEN 0 WHEN {1} = 0 THEN 1 END"
    " WHEN {0} < 0 AND {1} <> FLOOR({1}) OR ABS({1}) > 1e300 THEN NULL"
    f" WHEN {_SIZE} < -700 THEN 0 WHEN {_SIZE} < 709.78 THEN POWER({{0}}, {{1}}) END"
)

ARITHMETIC = {
    "+": Operator(np.add, "{0} + {1}"),
    "-": Operator(np.subtract, "{0} - {1}"),
    "*": Operator(np.multiply, "{0} * {1}"),
    "/": Operator(np.divide, "{0} / NULLIF({1}, 0)"),
    "^": Operator(np.power, _POWER),
    "negate": Operator(np.negative, "- {0}"),
}
EXTREMES = {
    "min": Operator(np.minimum, "CASE WHEN {0} <= {1} THEN {0} WHEN {0} > {1} THEN {1} END"),
    "max": Operator(np.maximum, "CASE WHEN {0} >= {1} THEN {0} WHEN {0} < {1} THEN {1} END"),
}
COMPARISONS = {
    "==": _comparison(np.equal, "="),
    "!=": _comparison(np.not_equal, "<>"),
    "<": _comparison(np.less, "<"),
    "<=": _comparison(np.less_equal, "<="),
    ">": _comparison(np.greater, ">"),
    ">=": _comparison(np.greater_equal, ">="),
}
LOGIC = {
    "not": Operator(lambda a: 1 - a, "1 - {0}"),
    "and": Operator(np.minimum, "CASE WHEN {0} = 0 OR {1} = 0 THEN 0 WHEN {0} = 1 AND {1} = 1 THEN 1 END"),
    "or": Operator(np.maximum, "CASE WHEN {0} = 1 OR {1} = 1 THEN 1 WHEN {0} = 0 AND {1} = 0 THEN 0 END"),
}
DECIDING = {"and": 0, "or": 1}
"""The value of one side that settles it, even if the other has no finite value: `x > 0 and log(x) < 1`."""
OPERATORS = ARITHMETIC | EXTREMES | COMPARISONS | LOGIC
