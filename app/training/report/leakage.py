"""Finds a feature that all but determines the target, from a sample of the training rows.

Rows are put in the feature's order, or grouped by its level. If neighbours then nearly always agree on the target,
the feature gives it away, whatever the shape of the relation.
"""

from collections.abc import Sequence

import numpy as np

from app.compute.arrays import Floats, Ints
from app.errors import Notice
from app.training.data.designs import SharedDesign
from app.training.data.sample import Sample, scramble

_LEAST_ROWS = 30
_LEAST_IN_OTHER_CLASSES = 8
_SUSPECTS = 30
# How often neighbours may disagree, beside how often any two rows do.
_CLASS_DISAGREEMENT = 0.03
_RANK_DISAGREEMENT = 0.01


def leakage_notices(samples: Sequence[Sample], shared: SharedDesign, *, classifies: bool) -> list[Notice]:
    dense, codes, y, rows = (np.concatenate(parts, axis=-1) for parts in zip(*samples, strict=True))
    # Rows with equal values must lie in random order, or a file sorted by its target would make any feature look sure.
    shuffled = np.argsort(scramble(scramble(rows) >> np.uint32(7)), kind="stable")
    _, y, counts = np.unique(y[shuffled], return_inverse=True, return_counts=True)
    if len(y) < _LEAST_ROWS or len(y) - counts.max() < _LEAST_IN_OTHER_CLASSES:
        return []
    target = _Classes(y, counts) if classifies else _Ranks(y, counts)
    layout = shared.candidate.layout
    encoder = shared.encoder
    leaks = []
    for column in _most_correlated(dense[1:], target.values[np.argsort(shuffled)]):
        if target.follows_order(np.argsort(dense[1 + column, shuffled], kind="stable")):
            leaks.append({layout.numbers[factor.variable].column for factor in encoder.dense_terms[column].factors})
    for term, levels in zip(encoder.coded_terms, codes[:, shuffled], strict=True):
        if not term.factors and target.follows_levels(levels):
            leaks.append({layout.labels[index].column for index in term.labels})
    message = (
        "{!r} all but determines the target. If it is only known after the outcome, or is the outcome in another "
        "form, the scores will not hold in use: add it to `exclude`."
    )
    names = dict.fromkeys(name for names in leaks if len(names) == 1 for name in names)
    return [Notice(code="leakage", message=message.format(name), column=name) for name in names]


@np.errstate(all="ignore")
def _most_correlated(columns: Floats, target: Floats) -> list[int]:
    if len(columns) <= _SUSPECTS:
        return list(range(len(columns)))
    correlation = np.abs(columns @ (target - target.mean())) / columns.std(axis=1)
    return sorted(np.argsort(-np.nan_to_num(correlation, posinf=0))[:_SUSPECTS].tolist())


class _Classes:
    def __init__(self, indices: Ints, counts: Ints) -> None:
        self.values: Floats = indices.astype(float)
        self._allowed = _CLASS_DISAGREEMENT * (1 - np.square(counts / counts.sum()).sum())
        # Neighbours disagree once where each class ends, however perfect the order.
        self._boundaries = len(counts) - 1

    def disagreement(self, ordered: Floats) -> Floats:
        return (np.diff(ordered) != 0).astype(float)

    def follows_order(self, order: Ints) -> bool:
        excess = self.disagreement(self.values[order]).sum() - self._boundaries
        return bool(excess <= self._allowed * len(order)) and len(order) >= 10 * self._boundaries

    def follows_levels(self, levels: Ints) -> bool:
        order = np.argsort(levels, kind="stable")
        same_level = np.diff(levels[order]) == 0
        enough = same_level.sum() >= len(levels) / 2
        return bool(enough and self.disagreement(self.values[order])[same_level].mean() <= self._allowed)


class _Ranks(_Classes):
    """The same tests for a numeric target, on its ranks."""

    def __init__(self, indices: Ints, counts: Ints) -> None:
        self.values = (np.cumsum(counts) - counts / 2)[indices]
        self._allowed = _RANK_DISAGREEMENT * 2 * self.values.var()
        self._boundaries = 0

    def disagreement(self, ordered: Floats) -> Floats:
        return np.square(np.diff(ordered))
