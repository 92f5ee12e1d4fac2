"""Encoded rows as one value for each term, which is how an additive model sees them."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csc_array

from app.compute.arrays import Floats, Ints
from app.features.encoder import Encoder
from app.features.encoding import Term
from app.features.functions import MISSING_FLAG


def own_terms(terms: Sequence[Term]) -> list[Term]:
    """Without the flags of missing values, and with the numbers first. An input is known by its place here."""
    numbers = [term for term in terms if not term.labels and term.factors[0].function != MISSING_FLAG]
    return numbers + [term for term in terms if term.labels]


def flag_of(term: Term) -> Term:
    return Term.missing_flag(term.factors[0].variable)


class TermValues:
    """A number is NaN where it was missing, if it has a flag. A label is its slot, or NaN if it has none."""

    def __init__(self, encoder: Encoder, slot_of_code: Floats, shift: Floats | None = None) -> None:
        """`slot_of_code` has a place for each base column. `shift` is a design's, for reading its blocks."""
        self.terms = own_terms(encoder.terms)
        row_of = {term: row for row, term in enumerate(encoder.dense_terms, 1)}
        numbers = [term for term in self.terms if not term.labels]
        self._rows = np.array([row_of[term] for term in numbers], np.intp)
        self.flagged = np.flatnonzero([flag_of(term) in row_of for term in numbers])
        self._flags = np.array([row_of[flag_of(numbers[index])] for index in self.flagged], np.intp)
        self._slot_of_code = slot_of_code
        self._shift = None if shift is None else shift[: encoder.starts[0], None]

    def __call__(self, dense: Floats, codes: Ints) -> Floats:
        """(terms, n)."""
        if self._shift is not None:
            dense = dense + self._shift
        values = np.concatenate([dense[self._rows], self._slot_of_code[codes]])
        if len(self.flagged):
            values[self.flagged] = np.where(dense[self._flags] > 0.5, np.nan, values[self.flagged])
        return values


def slots_by_code(encoder: Encoder, column_map: csc_array, widths: Sequence[int]) -> Floats:
    """For a model that has a column for every slot. `widths` counts the columns of each term, in the map's order."""
    first_columns = np.repeat(np.cumsum([0, 1, *widths])[:-1], [1, *widths])
    entries = column_map.tocoo()
    slots = np.full(encoder.starts[-1], np.nan)
    # The average has an entry in every slot's column.
    alone = np.bincount(entries.row, minlength=len(slots))[entries.row] == 1
    slots[entries.row[alone]] = (entries.col - first_columns[entries.col])[alone]
    return slots
