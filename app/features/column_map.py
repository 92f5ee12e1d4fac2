"""The column map: the sparse matrix that makes a model's columns of the base columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.sparse import csc_array

from app.compute.arrays import Bools, Floats, Ints
from app.features.encoding import Term

Entries = tuple[Ints, Ints, Floats]
"""A sparse matrix's rows, columns and values."""


@dataclass(frozen=True)
class _TermMap:
    """A coded term's part of the map. SciPy's own matrices are too slow to build for each term of each fold."""

    rows: Ints
    columns: Ints
    values: Floats
    height: int
    width: int

    def kronecker(self, other: "_TermMap") -> "_TermMap":
        return _TermMap(
            np.add.outer(self.rows * other.height, other.rows).ravel(),
            np.add.outer(self.columns * other.width, other.columns).ravel(),
            np.outer(self.values, other.values).ravel(),
            self.height * other.height,
            self.width * other.width,
        )

    def keeping(self, columns: Bools) -> "_TermMap":
        entries = columns[self.columns]
        renumbered = np.cumsum(columns)[self.columns[entries]] - 1
        return _TermMap(self.rows[entries], renumbered, self.values[entries], self.height, int(columns.sum()))


@dataclass(frozen=True)
class Coding:
    """How a model codes a label variable."""

    slots: Ints
    """The model's slot for each of the encoder's: an index into `shares`, or past them for the average."""
    shares: Floats
    reference: int | None

    def term_map(self) -> _TermMap:
        """With a column for every slot, the reference included."""
        count = len(self.shares)
        own, average = np.flatnonzero(self.slots < count), np.flatnonzero(self.slots >= count)
        rows = np.concatenate([own, np.repeat(average, count)])
        columns = np.concatenate([self.slots[own], np.tile(np.arange(count), len(average))])
        values = np.concatenate([np.ones(len(own)), np.tile(self.shares, len(average))])
        return _TermMap(rows, columns, values, len(self.slots), count)


class ColumnMapper:
    """Lays out `terms` in their order, after the constant, for any coding of their labels."""

    def __init__(self, terms: Sequence[Term], starts: Sequence[int]) -> None:
        """`starts` is the encoder's."""
        self._terms = terms
        self._starts = starts
        coded = np.array([bool(term.labels) for term in terms], bool)
        self._coded, self._dense = np.flatnonzero(coded), np.flatnonzero(~coded)

    def map(self, codings: Sequence[Coding], extra: Entries | None = None) -> tuple[csc_array, Ints]:
        """The map, and each term's number of columns. `extra` holds more entries, with dense terms for columns."""
        term_maps = [_term_map(self._terms[index], codings) for index in self._coded.tolist()]
        widths = np.ones(len(self._terms), int)
        widths[self._coded] = [part.width for part in term_maps]
        first_column = np.cumsum(np.append(1, widths))
        n_dense = 1 + len(self._dense)
        entries: list[Entries] = [(np.arange(n_dense), np.append(0, first_column[self._dense]), np.ones(n_dense))]
        for index, start, part in zip(self._coded, self._starts, term_maps, strict=False):
            entries.append((part.rows + start, part.columns + first_column[index], part.values))
        if extra is not None:
            rows, terms, values = extra
            entries.append((rows, first_column[terms], values))
        rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
        return csc_array((values, (rows, columns)), shape=(self._starts[-1], first_column[-1])), widths


def _term_map(term: Term, codings: Sequence[Coding]) -> _TermMap:
    own = [codings[index] for index in term.labels]
    kept = term.kept([len(coding.shares) for coding in own], [coding.reference for coding in own])
    return reduce(_TermMap.kronecker, (coding.term_map() for coding in own)).keeping(kept)
