"""From rows to base columns, a group for each kind of term. Training and serving both go through here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design.groups import Group, as_array
from app.features.encoding import Term, Variable
from app.features.frame import Frame
from app.features.kinds.kind import Columns
from app.features.kinds.labels import Coding, LabelColumns
from app.features.kinds.numbers import NumberColumns
from app.features.variables import SlotMap, Variables, labels_of, numbers_of


@dataclass(slots=True)
class Encoded:
    groups: list[Any]
    """As in a block, but not shifted. A value that a term cannot take, such as the log of -1, is NaN or infinite."""
    variables: Variables

    def sums(self, weights: Floats) -> Floats:
        """(m, n) weights of rows give (m, base columns) totals."""
        return np.hstack([weights @ group.rows() for group in self.groups])


class Encoder:
    """The base columns are the constant and the numbers', and then the labels'."""

    def __init__(
        self,
        numbers: Sequence[Variable],
        labels: Sequence[Variable],
        terms: Sequence[Term],
        slot_maps: Sequence[SlotMap],
        number_columns: NumberColumns,
        codings: Sequence[Sequence[Coding]],
        framed: Sequence[str] = (),
    ) -> None:
        """`framed` names the columns that compact terms read."""
        self.numbers = numbers
        self.labels = labels
        self.slot_maps = slot_maps
        self.framed = framed
        self.number_columns = number_columns
        self.dense_terms = number_columns.terms
        self.coded_terms = [term for term in terms if term.labels]
        self.terms = self.dense_terms + self.coded_terms
        self.label_columns = LabelColumns(self.coded_terms, slot_maps, codings)
        self.kinds: list[Columns[Any]] = [number_columns]
        if self.coded_terms:
            self.kinds.append(self.label_columns)
        self._starts = np.cumsum([0, *(kind.width for kind in self.kinds)]).tolist()
        self.width: int = self._starts[-1]
        self.places = np.argsort([bool(term.labels) for term in terms], kind="stable")
        """Where each term, taken kind by kind, stands in the model."""

    def read(self, frame: Frame, rows: Ints) -> Variables:
        """The variables at `rows` of the frame."""
        pick = _picker(rows)
        numbers = np.empty((1 + len(self.numbers), len(rows)))
        numbers[0] = 1
        for target, variable in zip(numbers[1:], self.numbers, strict=True):
            pick(numbers_of(variable, frame[variable.column]), target)
        slots = np.empty((len(self.labels), len(rows)), np.int32)
        for target, variable, slot_map in zip(slots, self.labels, self.slot_maps, strict=True):
            pick(slot_map.slots_of(labels_of(variable, frame[variable.column])), target)
        return Variables(numbers, slots, {name: frame[name][rows] for name in self.framed})

    def encode(self, variables: Variables, *, exact: bool = False) -> Encoded:
        """Fills and clips `variables.numbers` in place."""
        return Encoded([kind.encode(variables, exact=exact) for kind in self.kinds], variables)

    def column_map(self, fold: int) -> tuple[csc_array, Ints]:
        """A fold's map from base columns to model columns, and each term's number of those."""
        maps = [kind.column_map(fold) for kind in self.kinds]
        by_kind = np.concatenate([each.widths for each in maps])
        # For each column, taken kind by kind, its number in the model. The constant is 0.
        in_model = 1 + np.argsort(np.argsort(np.repeat(self.places, by_kind), kind="stable"))
        rows, columns = [np.zeros(1, int)], [np.zeros(1, int)]
        first = 0
        for each, start in zip(maps, self._starts, strict=False):
            rows.append(start + each.rows)
            columns.append(in_model[first + each.columns])
            first += each.widths.sum()
        values = np.concatenate([[1.0], *(each.values for each in maps)])
        entries = values, (np.concatenate(rows), np.concatenate(columns))
        return csc_array(entries, shape=(self.width, 1 + len(in_model))), by_kind[np.argsort(self.places)]

    def split(self, coefficients: Floats) -> list[Floats]:
        """(m, base columns) coefficients, as an array for each kind."""
        return [np.ascontiguousarray(coefficients[:, start:end]) for start, end in pairwise(self._starts)]

    def scores(self, coefficients: Sequence[Floats], encoded: Encoded) -> Floats:
        """(m, n), from coefficients that are `split`."""
        scores = self.number_columns.scores(encoded.groups[0], coefficients[0])
        if self.coded_terms:
            self.label_columns.add_scores(encoded.groups[1], coefficients[1], scores)
        return scores

    def numbers_and_cells(self, groups: Sequence[Any]) -> tuple[Floats, Ints]:
        """The dense columns, and for each term with labels a number that is equal where rows share its column."""
        numbers = groups[0].rows().T
        if not self.coded_terms:
            return numbers, np.empty((0, numbers.shape[1]), int)
        return numbers, self.label_columns.cells(groups[1])

    def products(self, encoded: Encoded) -> list[tuple[Term, Floats]]:
        return [each for kind, group in zip(self.kinds, encoded.groups, strict=True) for each in kind.products(group)]

    def defined(self, encoded: Encoded) -> Bools:
        """The rows in which every term has a value."""
        defined = np.asarray(np.isfinite(encoded.variables.numbers).all(axis=0))
        for _, values in self.products(encoded):
            defined &= np.isfinite(values)
        return defined


def term_values(kinds: Sequence[Columns[Any]], groups: Sequence[Group], fold: int = 0) -> Floats:
    """(inputs, n), as an additive model takes them."""
    return np.concatenate([kind.values(group, fold) for kind, group in zip(kinds, groups, strict=True)])


def model_matrix(groups: Sequence[Group], column_map: csc_array) -> Floats:
    """(n, p): the model's columns, without the constant."""
    numbers, *labels = groups
    matrix = numbers.rows() @ column_map[: numbers.width, 1:]
    for group in labels:
        matrix += as_array(group.rows() @ column_map[numbers.width :, 1:])
    return matrix


def _picker(rows: Ints) -> Callable[[NDArray[Any], NDArray[Any]], object]:
    """Copies `rows` of a column to a target."""
    if np.array_equal(rows, np.arange(len(rows))):
        return lambda column, target: np.copyto(target, column[: len(rows)])
    # The default mode buffers `out`, which doubles the time.
    return lambda column, target: column.take(rows, out=target, mode="clip")
