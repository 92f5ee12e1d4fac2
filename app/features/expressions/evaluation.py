"""Computes an expression over a frame.

Every value is a float. NaN is a missing value and infinity one that is impossible, as the log of 0 is. A text is its
number in a table that one evaluation keeps, so texts are compared and chosen among as numbers are.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from app.compute.arrays import Bools, Floats
from app.features.encoding import Variable
from app.features.expressions.operators import DECIDING, OPERATORS
from app.features.expressions.tree import Expression, Node, bin_names
from app.features.frame import Column, Frame, Labels
from app.features.functions import DATE_PARTS, FUNCTIONS
from app.features.variables import date_part, labels_of
from app.tables.columns.dates import iso_date
from app.tables.columns.words import as_text

_ITSELF = Variable(column="")


class Computed(NamedTuple):
    column: Column
    """Missing where it is impossible."""
    impossible: Bools | None
    """None if no row is."""


def evaluate(expression: Expression, frame: Frame) -> Computed:
    evaluation = _Evaluation(frame)
    values = evaluation.run(expression)
    impossible = np.isinf(values) if evaluation.careful else None
    if impossible is not None and impossible.any():
        values = np.where(impossible, np.nan, values)
    else:
        impossible = None
    kind = expression.kind
    if kind == "level":
        return Computed(labels_of(_ITSELF, values), impossible)
    if kind in ("number", "date"):
        return Computed(values, impossible)
    codes = (np.where(np.isnan(values), -1, values) if evaluation.careful else values).astype(np.int32)
    if kind == "condition":
        return Computed(Labels(codes, (False, True)), impossible)
    if expression.root.operation == "cut":
        names = names_of_bins(expression.root)
        place = np.full(len(evaluation.texts) + 1, -1, np.int32)
        place[[evaluation.texts[name] for name in names]] = np.arange(len(names))
        return Computed(Labels(place[codes], names, ordered=True), impossible)
    return Computed(Labels(codes, list(evaluation.texts)), impossible)


def names_of_bins(cut: Node) -> list[str]:
    edges = [float(edge.value or 0) for edge in cut.arguments[1:]]
    return bin_names(list(map(iso_date if cut.arguments[0].kind == "date" else as_text, edges)))


class _Evaluation:
    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._columns: dict[Any, Floats] = {}
        self.texts: dict[Any, int] = {}
        self.careful = False
        """Whether some value is missing or impossible. Tracking those costs several times the arithmetic."""

    def run(self, expression: Expression) -> Floats:
        try:
            with np.errstate(all="raise", under="ignore"):
                return self._value(expression.root)
        except FloatingPointError:
            self.careful = True
            with np.errstate(all="ignore"):
                return self._value(expression.root)

    def _value(self, node: Node) -> Any:
        name = node.operation
        if name == "column":
            return self._column(node)
        if name == "constant":
            return np.float64(self._number_of(node.value) if node.kind == "text" else node.value)
        arguments = [self._value(argument) for argument in node.arguments]
        if name in ("C", "I"):
            return arguments[0]
        if name == "missing":
            return np.where(np.isinf(arguments[0]), np.inf, np.isnan(arguments[0]))
        if name == "if":
            condition, if_true, if_false = arguments
            return np.where(condition == 1, if_true, np.where(condition == 0, if_false, condition))
        result = self._function(node)(*arguments)
        return _with_gaps(name, arguments, result) if self.careful else result

    def _function(self, node: Node) -> Callable[..., Floats]:
        name = node.operation
        if name in OPERATORS:
            return OPERATORS[name].apply
        if name in FUNCTIONS:
            return FUNCTIONS[name].apply
        if name in DATE_PARTS:
            return lambda days: date_part(name, days, str(node.value) if node.value else None)
        if name == "in":
            return lambda subject, *choices: np.equal.outer(subject, choices).any(axis=-1) * 1.0
        bins = np.array(list(map(self._number_of, names_of_bins(node))), float)
        return lambda subject, *edges: bins[np.searchsorted(edges, subject)]

    def _column(self, node: Node) -> Floats:
        if node.value not in self._columns:
            column = self._frame[str(node.value)]
            if isinstance(column, Labels):
                levels = map(self._number_of, column.levels) if node.kind == "text" else column.levels
                column = np.array([*levels, np.nan], float)[column.codes]
            self._columns[node.value] = column
        values = self._columns[node.value]
        if not self.careful and np.count_nonzero(np.isnan(values)):
            raise FloatingPointError
        return values

    def _number_of(self, text: Any) -> int:
        return self.texts.setdefault(text, len(self.texts))


def _with_gaps(name: str, arguments: Sequence[Floats], result: Floats) -> Floats:
    """Missing where an argument is. Otherwise impossible where an argument is, or the result is not finite."""
    missing = reduce(np.logical_or, map(np.isnan, arguments))
    impossible = reduce(np.logical_or, map(np.isinf, arguments), ~np.isfinite(result))
    result = np.where(impossible, np.inf, result)
    if name in DECIDING:
        left, right = arguments
        result = np.where((left == DECIDING[name]) | (right == DECIDING[name]), DECIDING[name], result)
    return np.where(missing, np.nan, result)


def values_at(expression: Expression, frame: Frame, row: int) -> str:
    """The numbers that went into one row, for a message."""
    names = dict.fromkeys(
        str(node.value) for node in expression.root.walk() if node.operation == "column" and node.kind == "number"
    )
    columns = ((name, frame[name]) for name in names)
    return (
        ", ".join(f"{name} is {column[row]:g}" for name, column in columns if not isinstance(column, Labels))
        or "of its dates"
    )
