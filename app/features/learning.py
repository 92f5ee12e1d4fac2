"""Learns fills, clipping bounds and levels, for many folds from one reading of each column."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.resampling import Cells
from app.features.encoding import LabelVariable, Variable
from app.features.expansion import Coding
from app.features.frame import Source
from app.features.variables import in_sort_order, labels_of, numbers_of
from app.spec.base import Label
from app.spec.columns import match_label
from app.spec.training import Preprocess

MISSING_LEVEL_ROWS = 10
# Stands in where a fold has no value at all. The column is then constant, and every function of 1 is defined.
_NO_VALUE = 1.0


@dataclass(frozen=True)
class Levels:
    """What one fold learned of one label variable."""

    names: Sequence[Label]
    """All the table's levels, in sort order."""
    kept: Ints
    pooled: Ints
    missing_level: bool
    coding: Coding
    """Its slots are indexed by level, with the missing label last."""

    def stored(self, variable: Variable) -> LabelVariable:
        return LabelVariable(
            column=variable.column,
            part=variable.part,
            levels=[self.names[index] for index in self.kept],
            pooled=[self.names[index] for index in self.pooled],
            missing_level=self.missing_level,
            shares=self.coding.shares.tolist(),
            reference=self.coding.reference,
        )


@dataclass(frozen=True)
class Numbers:
    """What one fold learned of some numeric variables."""

    fill: Floats
    clip: Floats | None
    """(variables, 2), as is `range`."""
    range: Floats


class Learner:
    def __init__(self, source: Source, preprocess: Preprocess, cells: Cells, weights: Floats | None) -> None:
        self._source, self._preprocess, self._cells, self._weights = source, preprocess, cells, weights

    def numbers(self, variables: Sequence[Variable], trains: Sequence[Bools]) -> list[Numbers]:
        """For each mask of training cells."""
        learned = np.empty((len(trains), len(variables), 5))
        for index, variable in enumerate(variables):
            values = numbers_of(variable, self._source.column(variable.column))
            learned[:, index] = list(self._summaries(values, trains))
        clipped = self._preprocess.clip is not None
        return [Numbers(fold[:, 0], fold[:, 3:] if clipped else None, fold[:, 1:3]) for fold in learned]

    def _summaries(self, values: Floats, trains: Sequence[Bools]) -> Iterable[Sequence[float]]:
        """The fill, the range and the clipping bounds."""
        known = ~np.isnan(values) if self._weights is None else ~np.isnan(values) & (self._weights > 0)
        for train in trains:
            chosen = self._cells.rows_in(train) & known
            seen, weights = values[chosen], None if self._weights is None else self._weights[chosen]
            if not len(seen):
                yield [_NO_VALUE] * 5
                continue
            median = self._preprocess.missing == "median"
            fill = _quantiles(seen, weights, [0.5])[0] if median else np.average(seen, weights=weights)
            extremes = seen.min(), seen.max()
            tail = self._preprocess.clip
            bounds = extremes if tail is None else _quantiles(seen, weights, sorted([tail, 1 - tail]))
            yield [np.clip(fill, *extremes), *extremes, *bounds]

    def levels(self, variable: Variable, trains: Sequence[Bools], *, drop_first: bool) -> list[Levels]:
        labels = in_sort_order(labels_of(variable, self._source.column(variable.column)))
        size = len(labels.levels) + 1
        counts = self._cells.tally(labels.codes % size, size)
        weights = counts if self._weights is None else self._cells.tally(labels.codes % size, size, self._weights)
        wanted = self._preprocess.reference.get(variable.name)
        reference = None if wanted is None else match_label(wanted, labels.levels)
        return [
            self._levels(labels.levels, train @ weights, int(train @ counts[:, -1]), reference, drop_first)
            for train in trains
        ]

    def _levels(
        self, names: Sequence[Label], weights: Floats, missing_rows: int, reference: int | None, drop_first: bool
    ) -> Levels:
        present = np.flatnonzero(weights[:-1])
        commonest = present[np.lexsort((-weights[present], present != reference))]
        kept, pooled = (np.sort(part) for part in np.split(commonest, [self._preprocess.max_levels]))
        missing_level = bool(weights[-1]) and (missing_rows >= MISSING_LEVEL_ROWS or not len(kept))
        count = len(kept) + bool(len(pooled)) + missing_level
        slots = np.full(len(weights), count)
        slots[kept], slots[pooled] = np.arange(len(kept)), len(kept)
        slots[-1] -= missing_level
        totals = np.bincount(slots, weights, count + 1)[:count]
        first = int(slots[reference]) if reference is not None and weights[reference] else 0
        coding = Coding(slots, totals / totals.sum(), first if drop_first else None)
        return Levels(names, kept, pooled, missing_level, coding)


def _quantiles(values: Floats, weights: Floats | None, shares: Sequence[float]) -> Floats:
    if weights is None or weights.min() == weights.max():
        return np.quantile(values, shares)
    # The mean of the quantile from below and from above, so that a median equals that of the repeated rows.
    below = np.quantile(values, shares, weights=weights, method="inverted_cdf")
    above = -np.quantile(-values, 1 - np.array(shares), weights=weights, method="inverted_cdf")
    return (below + above) / 2
