"""How one input of new rows differs from the training rows, by the population stability index.

Numbers and dates fall in the training deciles. Labels keep their commonest training levels, and pool the rest.
Missing values are a bin of their own, as are levels that training never saw.
"""

from collections import Counter

import numpy as np

from app.compute.arrays import Floats
from app.features.encoding import Variable
from app.features.frame import Column, Labels
from app.features.variables import labels_of, numbers_of
from app.spec.analysis_results import InputDrift
from app.spec.base import Label

_BINS = 10
_MOST_LEVELS = 100
# An empty bin would make the index infinite.
_LEAST_SHARE = 1e-4


class InputComparison:
    def __init__(self, name: str, training: Column, *, labelled: bool) -> None:
        self._variable = Variable(column=name)
        self._new: Counter[Label] = Counter()
        self._edges: Floats | None = None
        if labelled or isinstance(training, Labels):
            levels = [level for level, _ in self._count_levels(training).most_common()]
            self._bins = {level: min(rank, _MOST_LEVELS) for rank, level in enumerate(levels)}
        else:
            known = training[~np.isnan(training)]
            deciles = np.quantile(known, np.arange(1, _BINS) / _BINS, method="lower") if len(known) else known
            self._edges = np.unique(deciles)
        self._expected = self._count(training)
        self._seen = np.zeros_like(self._expected)

    def add(self, column: Column) -> None:
        self._seen += self._count(column)

    def result(self) -> InputDrift:
        expected, seen = (counts / max(counts.sum(), 1) for counts in (self._expected, self._seen))
        before, after = np.maximum(expected, _LEAST_SHARE), np.maximum(seen, _LEAST_SHARE)
        return InputDrift(
            name=self._variable.column,
            psi=float((after - before) @ np.log(after / before)),
            training_missing_rate=expected[-1],
            missing_rate=seen[-1],
            new_levels=[level for level, _ in self._new.most_common(_MOST_LEVELS)],
            new_level_rate=0 if self._edges is not None else seen[-2],
        )

    def _count(self, column: Column) -> Floats:
        """The last bin holds the missing values."""
        if self._edges is not None:
            values = numbers_of(self._variable, column)
            bins = np.where(np.isnan(values), len(self._edges) + 1, np.searchsorted(self._edges, values))
            return np.bincount(bins, minlength=len(self._edges) + 2).astype(float)
        # After the commonest levels come the pooled ones, the new ones and the missing values.
        counts = np.zeros(_MOST_LEVELS + 3)
        levels = self._count_levels(column)
        for level, count in levels.items():
            counts[self._bins.get(level, -2)] += count
            if level not in self._bins and (level in self._new or len(self._new) < 100 * _MOST_LEVELS):
                self._new[level] += count
        counts[-1] = len(column.codes if isinstance(column, Labels) else column) - levels.total()
        return counts

    def _count_levels(self, column: Column) -> Counter[Label]:
        labels = labels_of(self._variable, column)
        counts = np.bincount(labels.codes[labels.codes >= 0], minlength=len(labels.levels))
        return Counter({level: count for level, count in zip(labels.levels, counts.tolist(), strict=True) if count})
