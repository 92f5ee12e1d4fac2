"""Finds a feature that all but determines the target, from a sample of the training rows.

Rows are put in the feature's order, or grouped by its level. If neighbours then nearly always agree on the target,
the feature gives it away, whatever the shape of the relation.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design.matrix import DesignBlock
from app.errors import Notice
from app.training.data.designs import SharedDesign

_SAMPLE_ROWS, _SAMPLE_NUMBERS = 2000, 1_000_000
_LEAST_ROWS, _LEAST_IN_OTHER_CLASSES = 30, 8
_SUSPECTS = 30
# How often neighbours may disagree, beside how often any two rows do.
_CLASS_DISAGREEMENT, _RANK_DISAGREEMENT = 0.03, 0.01


@dataclass(frozen=True)
class Sample:
    dense: Floats
    codes: Ints
    y: Floats
    rows: Ints


def sample_step(n_rows: int, width: int) -> int:
    return -(-n_rows // max(min(_SAMPLE_ROWS, _SAMPLE_NUMBERS // width), 200))


def sample_block(block: DesignBlock, cells: Bools, step: int) -> Sample:
    """About one row in `step`, scattered so that no rhythm in the file can line up with the choice."""
    chosen = np.flatnonzero(_scramble(block.rows) <= np.uint32(2**32 // step - 1))
    chosen = chosen[cells[np.searchsorted(block.bounds, chosen, side="right") - 1]]
    if block.weights is not None:
        chosen = chosen[block.weights[chosen] > 0]
    return Sample(block.dense[:, chosen], block.codes[:, chosen], block.y[chosen], block.rows[chosen])


def leakage_notices(samples: Sequence[Sample], batch: SharedDesign, *, classifies: bool) -> list[Notice]:
    dense, codes, y, rows = (
        np.concatenate(parts, axis=-1) for parts in zip(*(vars(s).values() for s in samples), strict=True)
    )
    # Rows with equal values must lie in random order, or a file sorted by its target would make any feature look sure.
    shuffled = np.argsort(_scramble(_scramble(rows) >> np.uint32(7)), kind="stable")
    _, y, counts = np.unique(y[shuffled], return_inverse=True, return_counts=True)
    if len(y) < _LEAST_ROWS or len(y) - counts.max() < _LEAST_IN_OTHER_CLASSES:
        return []
    target = _Classes(y, counts) if classifies else _Ranks(y, counts)
    layout, encoder, leaks = batch.candidate.layout, batch.encoder, []
    for row in _most_correlated(dense[1:], target.values[np.argsort(shuffled)]):
        if target.follows_order(np.argsort(dense[1 + row, shuffled], kind="stable")):
            leaks.append({layout.numbers[factor.variable].column for factor in encoder.dense_terms[row].factors})
    for term, levels in zip(encoder.coded_terms, codes[:, shuffled], strict=True):
        if not term.factors and target.follows_levels(levels):
            leaks.append({layout.labels[index].column for index in term.labels})
    message = (
        "{!r} all but determines the target. If it is only known after the outcome, or is the outcome in another "
        "form, the scores will not hold in use: add it to `exclude`."
    )
    names = dict.fromkeys(name for names in leaks if len(names) == 1 for name in names)
    return [Notice(code="leakage", message=message.format(name), column=name) for name in names]


def _scramble(numbers: Ints) -> Ints:
    mixed = numbers.astype(np.uint32) * np.uint32(2654435761)
    return (mixed ^ (mixed >> np.uint32(15))) * np.uint32(2246822519)


@np.errstate(all="ignore")
def _most_correlated(columns: Floats, target: Floats) -> list[int]:
    if len(columns) <= _SUSPECTS:
        return list(range(len(columns)))
    strength = np.abs(columns @ (target - target.mean())) / columns.std(axis=1)
    return sorted(np.argsort(-np.nan_to_num(strength, posinf=0))[:_SUSPECTS].tolist())


class _Classes:
    def __init__(self, indices: Ints, counts: Ints) -> None:
        self.values: Floats = indices.astype(float)
        self._allowed = _CLASS_DISAGREEMENT * (1 - np.square(counts / counts.sum()).sum())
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
        self._allowed, self._boundaries = _RANK_DISAGREEMENT * 2 * self.values.var(), 0

    def disagreement(self, ordered: Floats) -> Floats:
        return np.square(np.diff(ordered))
