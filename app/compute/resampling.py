"""Splits and folds as row indices. They know nothing of models."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.compute.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Cells:
    """Groups of rows that folds never divide."""

    of_row: Ints
    """-1 for a row in no cell."""
    count: int

    def rows_in(self, cells: Bools) -> Bools:
        # The appended entry is the one that -1 finds.
        return np.append(cells, False)[self.of_row]

    def tally(self, kinds: Ints | int = 0, n_kinds: int = 1, weights: Floats | None = None) -> Floats:
        """(cells, kinds): the number or weight of each cell's rows of each kind."""
        keys = np.multiply(self.of_row, n_kinds, dtype=np.intp)
        keys += kinds + n_kinds
        return np.bincount(keys, weights, (self.count + 1) * n_kinds).reshape(-1, n_kinds)[1:].astype(float)


@dataclass(frozen=True)
class Part:
    """The cells that one fit trains and tests on."""

    train: Bools
    test: Bools


def coarsen(cells: Cells, parts: Sequence[Part]) -> tuple[Cells, list[Part]]:
    """The same parts over the fewest cells that tell them apart, leaving out rows that none of them uses."""
    masks = np.array([mask for part in parts for mask in (part.train, part.test)])
    used = masks.any(axis=0)
    patterns, merged = np.unique(masks[:, used], axis=1, return_inverse=True)
    lookup = np.full(cells.count + 1, -1, np.int16)
    lookup[:-1][used] = merged
    return Cells(lookup[cells.of_row], patterns.shape[1]), list(map(Part, patterns[::2], patterns[1::2]))


class Folds(ABC):
    """One round of cross-validation over `n_cells` cells."""

    count: int
    n_cells: int

    @abstractmethod
    def fold_of_cell(self) -> Ints:
        """The fold that tests each cell, or -1."""

    @abstractmethod
    def outer(self, fold: int) -> Part: ...

    @abstractmethod
    def training_sizes(self, cell_rows: Floats) -> Ints:
        """How many rows each outer fold trains on."""

    @abstractmethod
    def inner(self, fold: int) -> list[Part]:
        """The folds within an outer fold's training rows; fewer than asked if its cells cannot fill them."""


class DealtFolds(Folds):
    """Cell i is tested in fold i mod k, and likewise within each fold's training cells."""

    def __init__(self, n_cells: int, count: int, inner_count: int) -> None:
        self.n_cells = n_cells
        self.count = count
        self._inner_count = inner_count

    def fold_of_cell(self) -> Ints:
        return np.arange(self.n_cells) % self.count

    def outer(self, fold: int) -> Part:
        test = self.fold_of_cell() == fold
        return Part(~test, test)

    def training_sizes(self, cell_rows: Floats) -> Ints:
        return (cell_rows.sum() - np.bincount(self.fold_of_cell(), cell_rows)).astype(int)

    def inner(self, fold: int) -> list[Part]:
        train = self.outer(fold).train
        count = min(self._inner_count, int(train.sum()))
        if count < 2:
            return []
        dealt = (np.cumsum(train) - 1) % count
        return [Part(train & (dealt != index), train & (dealt == index)) for index in range(count)]


class ForwardFolds(Folds):
    """Cuts the distinct times into folds + 1 blocks, and tests each after the first on all earlier ones."""

    def __init__(self, n_times: int, count: int, inner_count: int, gap: int) -> None:
        self.count = count
        self._outer = _forward_spans(n_times, count, gap)
        self._inner = [_forward_spans(end, min(inner_count, end - gap - 1), gap) for end, _, _ in self._outer]
        spans = [span for group in (self._outer, *self._inner) for span in group]
        self._starts = np.unique([0, *(edge for span in spans for edge in span if 0 < edge < n_times)])
        self.n_cells = len(self._starts)

    def cell_of(self, time_ranks: Ints) -> Ints:
        return np.searchsorted(self._starts, time_ranks, side="right") - 1

    def fold_of_cell(self) -> Ints:
        return np.searchsorted([start for _, start, _ in self._outer], self._starts, side="right") - 1

    def outer(self, fold: int) -> Part:
        return self._part(*self._outer[fold])

    def training_sizes(self, cell_rows: Floats) -> Ints:
        return np.array([self.outer(fold).train @ cell_rows for fold in range(self.count)], int)

    def inner(self, fold: int) -> list[Part]:
        return [self._part(*span) for span in self._inner[fold] if span[0] > 0]

    def _part(self, train_end: int, test_start: int, test_end: int) -> Part:
        return Part(self._starts < train_end, (self._starts >= test_start) & (self._starts < test_end))


def _forward_spans(n_times: int, count: int, gap: int) -> list[tuple[int, int, int]]:
    """Each fold's (train end, test start, test end). The first block takes the remainder of the times."""
    if count < 1:
        return []
    size = n_times // (count + 1)
    return [(start - gap, start, start + size) for start in range(n_times - count * size, n_times, size)]


def deal_rows(n_rows: int, n_cells: int, strata: Ints | None, random: np.random.Generator) -> Ints:
    """A random cell for each row. Cells differ by at most one row, in all and within each stratum."""
    dealt = np.tile(np.arange(n_cells, dtype=np.int32), n_rows // n_cells + 1)[:n_rows]
    if strata is None:
        random.shuffle(dealt)
        return dealt
    cells = np.empty_like(dealt)
    cells[_shuffled_within(strata, random)] = dealt
    return cells


def deal_groups(groups: Ints, n_cells: int, random: np.random.Generator, strata: Ints | None = None) -> Ints:
    """A random cell for each group's rows. Groups of like size are dealt together, which evens out the cells.

    `strata` has one for each group.
    """
    size_class = np.log2(np.bincount(groups)).astype(np.int16)
    alike = -size_class if strata is None else strata * (size_class.max() + 1) - size_class
    return deal_rows(len(alike), n_cells, alike, random)[groups]


def hold_out_at_random(n_rows: int, count: int, strata: Ints | None, random: np.random.Generator) -> Bools:
    """`count` rows, from each stratum in proportion. A stratum's last row is held out only if nothing else can be."""
    strata = np.zeros(n_rows, np.int16) if strata is None else strata
    sizes = np.bincount(strata)
    due = sizes * count / n_rows
    taken = np.floor(due).astype(int)
    # The largest remainders get the rows still to be taken.
    claims = np.where(taken + 1 < sizes, due - taken, due - taken - 1)
    taken[np.argsort(-claims, kind="stable")[: count - taken.sum()]] += 1
    held = np.zeros(n_rows, bool)
    for rows, number in zip(np.split(_shuffled_within(strata, random), np.cumsum(sizes)[:-1]), taken, strict=True):
        held[rows[:number]] = True
    return held


def hold_out_last(ranks: Ints, count: int) -> Bools:
    """The rows of the highest ranks, as near to `count` as whole ranks allow, and never all of them."""
    rows_from = np.cumsum(np.bincount(ranks)[::-1])[::-1]
    cuts = np.flatnonzero((rows_from < len(ranks)) & (rows_from > 0))
    if not count or not len(cuts):
        return np.zeros(len(ranks), bool)
    return ranks >= cuts[np.argmin(np.abs(rows_from[cuts] - count))]


def _shuffled_within(strata: Ints, random: np.random.Generator) -> Ints:
    order = random.permutation(len(strata))
    return order[np.argsort(strata[order], kind="stable")]
