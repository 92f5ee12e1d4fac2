"""The sparse map from base columns to a model's columns."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy.sparse import csc_array

from app.compute.arrays import Floats, Ints
from app.features.encoding import Encoding, Term

Entries = tuple[Ints, Ints, Floats]
"""A sparse table's rows, columns and values."""


class Coding:
    """How one label variable is coded: `slots` sends each base slot to one of `shares`, or past them to the average."""

    def __init__(self, slots: Ints, shares: Floats, reference: int | None) -> None:
        self.slots, self.shares, self.reference = slots, shares, reference

    def table(self, *, complete: bool) -> tuple[Entries, tuple[int, int]]:
        count = len(self.shares)
        own, average = np.flatnonzero(self.slots < count), np.flatnonzero(self.slots >= count)
        rows = np.concatenate([own, np.repeat(average, count)])
        columns = np.concatenate([self.slots[own], np.tile(np.arange(count), len(average))])
        values = np.concatenate([np.ones(len(own)), np.tile(self.shares, len(average))])
        if complete or self.reference is None:
            return (rows, columns, values), (len(self.slots), count)
        kept = columns != self.reference
        return (rows[kept], (columns - (columns > self.reference))[kept], values[kept]), (len(self.slots), count - 1)


class Expander:
    """Lays out `terms` in their order, after the constant, for any coding of their labels."""

    def __init__(self, terms: Sequence[Term], starts: Sequence[int]) -> None:
        """`starts` is the encoder's."""
        self._terms, self._starts = terms, starts
        coded = np.array([bool(term.labels) for term in terms], bool)
        self._coded, self._dense = np.flatnonzero(coded), np.flatnonzero(~coded)

    def expand(self, codings: Sequence[Coding], extra: Entries | None = None) -> tuple[csc_array, Ints]:
        """The map, and each term's number of columns. `extra` adds base columns to numeric terms, named by index."""
        tables = [self._table(self._terms[index], codings) for index in self._coded.tolist()]
        widths = np.ones(len(self._terms), int)
        widths[self._coded] = [shape[1] for _, shape in tables]
        first = np.cumsum(np.append(1, widths))
        count = 1 + len(self._dense)
        parts: list[Entries] = [(np.arange(count), np.append(0, first[self._dense]), np.ones(count))]
        for index, start, ((rows, columns, values), _) in zip(self._coded, self._starts, tables, strict=False):
            parts.append((rows + start, columns + first[index], values))
        if extra is not None:
            parts.append((extra[0], first[extra[1]], extra[2]))
        rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
        return csc_array((values, (rows, columns)), shape=(self._starts[-1], first[-1])), widths

    @staticmethod
    def _table(term: Term, codings: Sequence[Coding]) -> tuple[Entries, tuple[int, int]]:
        return reduce(_kronecker, (codings[index].table(complete=term.complete) for index in term.labels))


def expansion(encoding: Encoding, starts: Sequence[int]) -> csc_array:
    """(base columns, 1 + model columns) for `Encoder.of(encoding)`, whose `starts` these are."""
    codings = [Coding(np.arange(len(v.shares) + 1), np.array(v.shares), v.reference) for v in encoding.labels]
    return Expander(encoding.terms, starts).expand(codings)[0]


def _kronecker(
    left: tuple[Entries, tuple[int, int]], right: tuple[Entries, tuple[int, int]]
) -> tuple[Entries, tuple[int, int]]:
    (a, (height_a, width_a)), (b, (height, width)) = left, right
    rows, columns = np.add.outer(a[0] * height, b[0]), np.add.outer(a[1] * width, b[1])
    return (rows.ravel(), columns.ravel(), np.outer(a[2], b[2]).ravel()), (height_a * height, width_a * width)
