"""Computes an expression over a frame.

Every value is a float. NaN is a missing value and infinity one that is impossible, as the log of 0 is. A text is its
number in a table that one evaluation keeps, so texts are compared and chosen among as numbers are.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from app.compute.arrays import Bools, Floats
from app.features.encoding import Variable
from app.features.expressions.operators import DECIDING, OPERATORS
from app.features.expressions.tree import Expression, Node, bin_names
from app.features.frame import Column, Frame, Labels
from app.features.functions import DATE_PARTS, FUNCTIONS, OF_TEXT
from app.features.variables import date_part, labels_of
from app.tables.columns.dates import iso_date
from app.tables.columns.words import as_text

Texts = dict[Any, int]
Step = Callable[[list[Floats], bool], Any]
"""From the columns, and whether to track gaps, to a node's values. Tracking costs several times the arithmetic."""


@dataclass(slots=True)
class Computed:
    expression: Expression
    values: Floats
    """Missing where they are impossible."""
    texts: Texts
    impossible: Bools | None = None
    """None if no row is."""
    labels: Labels | None = None
    """The input, if the expression only passes on a column of labels. It may have an order."""

    @property
    def column(self) -> Column:
        if self.labels is not None:
            return self.labels
        kind = self.expression.kind
        if kind in ("number", "date"):
            return self.values
        if kind == "level":
            return labels_of(Variable(column=""), self.values)
        codes = np.where(np.isnan(self.values), -1, self.values).astype(np.int32)
        if kind == "condition":
            return Labels(codes, (False, True))
        if self.expression.root.operation != "cut":
            return Labels(codes, list(self.texts))
        names = names_of_bins(self.expression.root)
        place = np.full(len(self.texts) + 1, -1, np.int32)
        place[[self.texts[name] for name in names]] = np.arange(len(names))
        return Labels(place[codes], names, ordered=True)

    def as_list(self) -> list[Any]:
        """Numbers or texts, with NaN for what is missing."""
        values = self.values.tolist()
        if self.expression.root.kind != "text":
            return values
        texts = list(self.texts)
        return [value if math.isnan(value) else texts[int(value)] for value in values]


def evaluate(expression: Expression, frame: Frame) -> Computed:
    [computed] = Evaluator([expression])(frame)
    if all(node.operation in ("column", "C", "I") and node.kind == "text" for node in expression.root.walk()):
        column = frame[expression.inputs[0]]
        computed.labels = column if isinstance(column, Labels) else None
    return computed


class Evaluator:
    """Walks the trees once, so that a single row costs little more than its arithmetic. Threads may share it."""

    def __init__(self, expressions: Iterable[Expression]) -> None:
        self._columns: dict[Node, int] = {}
        self._texts: Texts = {}
        self._steps = [(expression, self._compile(expression.root)) for expression in expressions]

    def __call__(self, frame: Frame) -> list[Computed]:
        texts = self._texts.copy()
        columns = [_read(node, frame, texts) for node in self._columns]
        if not np.count_nonzero(np.isnan(columns)):
            with suppress(FloatingPointError):
                return self._without_gaps(columns, texts)
        return self._with_gaps(columns, texts)

    @np.errstate(all="raise", under="ignore")
    def _without_gaps(self, columns: list[Floats], texts: Texts) -> list[Computed]:
        return [Computed(expression, step(columns, False), texts) for expression, step in self._steps]

    @np.errstate(all="ignore")
    def _with_gaps(self, columns: list[Floats], texts: Texts) -> list[Computed]:
        computed = []
        for expression, step in self._steps:
            values = step(columns, True)
            impossible = np.isinf(values)
            values = np.where(impossible, np.nan, values)
            computed.append(Computed(expression, values, texts, impossible if impossible.any() else None))
        return computed

    def _compile(self, node: Node) -> Step:
        name = node.operation
        if name == "column" or name in OF_TEXT:
            place = self._columns.setdefault(node, len(self._columns))
            return lambda columns, _: columns[place]
        if name == "constant":
            value = np.array(_number_of(node.value, self._texts) if node.kind == "text" else node.value, float)
            return lambda _, __: value
        steps = [self._compile(argument) for argument in node.arguments[: 1 if name == "cut" else None]]
        function = self._function(node)

        def step(columns: list[Floats], gaps: bool) -> Floats:
            arguments = [each(columns, gaps) for each in steps]
            result = function(*arguments)
            return _carry_gaps(name, arguments, result) if gaps and name not in _MIND_GAPS else result

        return step

    def _function(self, node: Node) -> Callable[..., Floats]:
        name = node.operation
        if name in OPERATORS:
            return OPERATORS[name].apply
        if name in FUNCTIONS:
            return FUNCTIONS[name].apply
        if name in DATE_PARTS:
            return partial(date_part, name, timezone=str(node.value) if node.value else None)
        if name == "in":
            return lambda subject, *choices: np.equal.outer(subject, choices).any(axis=-1).astype(float)
        if name == "cut":
            edges = np.array([edge.value for edge in node.arguments[1:]], float)
            bins = np.array([_number_of(text, self._texts) for text in names_of_bins(node)], float)
            return lambda subject: bins[edges.searchsorted(subject)]
        return _MIND_GAPS[name]


_MIND_GAPS: dict[str, Callable[..., Floats]] = {
    "C": lambda value: value,
    "I": lambda value: value,
    "missing": lambda value: np.where(np.isinf(value), np.inf, np.isnan(value)),
    "if": lambda test, if_true, if_false: np.where(test == 1, if_true, np.where(test == 0, if_false, test)),
}
"""The functions that see to missing and impossible values themselves."""


def names_of_bins(cut: Node) -> list[str]:
    edges = [float(edge.value or 0) for edge in cut.arguments[1:]]
    return bin_names(list(map(iso_date if cut.arguments[0].kind == "date" else as_text, edges)))


def _read(node: Node, frame: Frame, texts: Texts) -> Floats:
    """A column, or a function of its text."""
    if node.operation in OF_TEXT:
        name, *constants = (argument.value for argument in node.arguments)
        labels = labels_of(Variable(column=""), frame[str(name)])
        values = [OF_TEXT[node.operation](as_text(level), *constants) for level in labels.levels]
        return np.array([*values, np.nan], float)[labels.codes]
    column = frame[str(node.value)]
    if not isinstance(column, Labels):
        return column
    levels = [_number_of(level, texts) for level in column.levels] if node.kind == "text" else column.levels
    return np.array([*levels, np.nan], float)[column.codes]


def _number_of(text: Any, texts: Texts) -> int:
    return texts.setdefault(text, len(texts))


def _carry_gaps(name: str, arguments: Sequence[Floats], result: Floats) -> Floats:
    """Missing where an argument is. Otherwise impossible where an argument is, or the result is not finite."""
    missing = reduce(np.logical_or, map(np.isnan, arguments))
    impossible = reduce(np.logical_or, map(np.isinf, arguments), ~np.isfinite(result))
    result = np.where(impossible, np.inf, result)
    if name in DECIDING:
        left, right = arguments
        result = np.where((left == DECIDING[name]) | (right == DECIDING[name]), DECIDING[name], result)
    return np.where(missing, np.nan, result)


def values_at(expression: Expression, frame: Frame, row: int) -> str:
    """The numbers and dates that went into one row, for a message."""
    kinds = {str(node.value): node.kind for node in expression.root.walk() if node.operation == "column"}
    values = {name: column[row] for name in kinds if not isinstance(column := frame[name], Labels)}
    known = [
        f"{name} is {iso_date(value) if kinds[name] == 'date' else format(value, 'g')}"
        for name, value in values.items()
        if not math.isnan(value)
    ]
    return ", ".join(known) or "of its labels"
