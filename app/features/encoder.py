"""Applies learned transforms. Training and serving both go through here.

The result is in base columns: the constant, one for each dense term (which has no labels), then one for each slot,
or combination of slots, of each coded term.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design.exact import multiply
from app.features.encoding import Factor, Term, Variable
from app.features.frame import Frame
from app.features.functions import FUNCTIONS, MISSING_FLAG
from app.features.variables import SlotMap, labels_of, numbers_of


@dataclass
class Variables:
    numbers: Floats
    """(1 + numeric variables, n): a row of ones, then each variable, with NaN for missing."""
    slots: Ints
    """(label variables, n) int32: a slot, ABSENT or UNSEEN."""


@dataclass
class Encoded:
    """As in a DesignBlock. A value that a term cannot take, such as the log of -1, is NaN or infinite."""

    dense: Floats
    codes: Ints
    values: Floats | None
    low: Floats | None = None

    def times(self, coefficients: Floats) -> Floats:
        """(m, base columns) coefficients give (m, n) scores."""
        # BLAS rounds a row by its place in the batch, so equal rows would not tie.
        scores = np.einsum("mp,pn->mn", coefficients[:, : len(self.dense)], self.dense)
        for index in range(len(self.codes)):
            effects = coefficients.take(self.codes[index], axis=1)
            scores += effects if self.values is None else effects * self.values[index]
        return scores

    def sums(self, weights: Floats, n_base_columns: int) -> Floats:
        """(m, n) weights of rows give (m, base columns) totals: the transpose of `times`."""
        totals = np.zeros((len(weights), n_base_columns))
        totals[:, : len(self.dense)] = weights @ self.dense.T
        for index, codes in enumerate(self.codes):
            for total, own in zip(totals, weights, strict=True):
                total += np.bincount(codes, own if self.values is None else own * self.values[index], n_base_columns)
        return totals

    def matrix(self, column_map: csc_array) -> Floats:
        """(n, p): the model's columns, without the constant."""
        n_terms, n_rows = self.codes.shape
        columns = column_map[:, 1:]
        values = np.ones(n_rows * n_terms) if self.values is None else self.values.T.ravel()
        row_starts = np.arange(n_rows + 1) * n_terms
        coded = csr_array((values, self.codes.T.ravel(), row_starts), shape=(n_rows, columns.shape[0]))
        return self.dense.T @ columns[: len(self.dense)] + (coded @ columns).toarray()


class Encoder:
    def __init__(
        self,
        numbers: Sequence[Variable],
        labels: Sequence[Variable],
        terms: Sequence[Term],
        slot_maps: Sequence[SlotMap],
        fill: Floats | None,
        clip: Floats | None,
    ) -> None:
        """`fill` has a value for each numeric variable, or is None if none can be missing; `clip` has two."""
        self.numbers = numbers
        self.labels = labels
        self.slot_maps = slot_maps
        self.dense_terms = [term for term in terms if not term.labels]
        self.coded_terms = [term for term in terms if term.labels]
        self.terms = self.dense_terms + self.coded_terms
        sizes = [math.prod(slot_maps[index].size for index in term.labels) for term in self.coded_terms]
        self.starts: list[int] = np.cumsum([1 + len(self.dense_terms), *sizes]).tolist()
        """Each coded term's first base column, then the number of base columns."""
        self.derived = [row for row, term in enumerate(self.dense_terms, 1) if not _is_plain(term)]
        """The dense rows that are more than a copy of a variable."""
        copied = [0, *(1 + term.factors[0].variable for term in self.dense_terms)]
        unchanged = not self.derived and copied == list(range(1 + len(numbers)))
        self._copied = None if unchanged else np.array(copied)
        self._fill = None if fill is None else np.append(1, fill)[:, None]
        self._clip = None if clip is None else np.vstack([[1, 1], clip]).T[:, :, None]
        self._has_values = any(term.factors for term in self.coded_terms)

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
        return Variables(numbers, slots)

    def encode(self, variables: Variables, *, exact: bool = False) -> Encoded:
        """Fills and clips `variables.numbers` in place. `exact` also keeps what rounding takes from products."""
        numbers = variables.numbers
        missing = None
        if self._fill is not None:
            missing = np.isnan(numbers)
            np.copyto(numbers, self._fill, where=missing)
        if self._clip is not None:
            np.clip(numbers, *self._clip, out=numbers)
        dense = numbers if self._copied is None else numbers[self._copied]
        low = np.zeros_like(dense) if exact else None
        for row in self.derived:
            factors = self.dense_terms[row - 1].factors
            if low is None:
                dense[row] = _product(factors, numbers, missing)
            else:
                dense[row], low[row] = _exact_product(factors, numbers, missing)
        values = None
        if self._has_values:
            values = np.array([_product(term.factors, numbers, missing) for term in self.coded_terms])
        return Encoded(dense, self._codes(variables.slots), values, low)

    def _codes(self, slots: Ints) -> Ints:
        if not self.coded_terms:
            return slots[:0]
        codes = np.empty((len(self.coded_terms), slots.shape[1]), np.int32)
        for target, term, start in zip(codes, self.coded_terms, self.starts, strict=False):
            first, *others = term.labels
            combined = self._slots_or_average(slots, first)
            for index in others:
                combined = combined * self.slot_maps[index].size + self._slots_or_average(slots, index)
            np.add(combined, start, out=target)
        return codes

    def _slots_or_average(self, slots: Ints, index: int) -> Ints:
        # Read as unsigned, ABSENT and UNSEEN are huge, so both land in the last slot.
        return np.minimum(slots[index].view(np.uint32), self.slot_maps[index].size - 1).view(np.int32)


def _picker(rows: Ints) -> Callable[[NDArray[Any], NDArray[Any]], object]:
    """Copies `rows` of a column to a target."""
    if np.array_equal(rows, np.arange(len(rows))):
        return lambda column, target: np.copyto(target, column[: len(rows)])
    # The default mode buffers `out`, which doubles the time.
    return lambda column, target: column.take(rows, out=target, mode="clip")


def _is_plain(term: Term) -> bool:
    first = term.factors[0]
    return len(term.factors) == 1 and first.function is None and first.power == 1


def _before_power(factor: Factor, numbers: Floats, missing: Bools | None) -> Floats:
    values = numbers[1 + factor.variable]
    if factor.function == MISSING_FLAG:
        return np.zeros_like(values) if missing is None else missing[1 + factor.variable].astype(float)
    return FUNCTIONS[factor.function].apply(values) if factor.function else values


@np.errstate(all="ignore")
def _product(factors: Sequence[Factor], numbers: Floats, missing: Bools | None) -> Floats:
    powers = (_before_power(factor, numbers, missing) ** factor.power for factor in factors)
    return math.prod(powers, start=numbers[0])


def _exact_product(factors: Sequence[Factor], numbers: Floats, missing: Bools | None) -> tuple[Floats, Floats]:
    zero: Floats = np.zeros(numbers.shape[1])
    high, low = numbers[0], zero
    for factor in factors:
        values = _before_power(factor, numbers, missing)
        for _ in range(factor.power):
            high, low = multiply((high, low), (values, zero))
    return high, low
