"""Finds a feature that all but determines the target, from a sample of the training rows.

Rows are put in the feature's order, or grouped by its level. If neighbours then nearly always agree on the target,
the feature gives it away, whatever the shape of the relation. A few numbers may also add up to it, or multiply to it.
"""

import numpy as np

from app.compute.arrays import Floats, Ints
from app.compute.design.threads import one_blas_thread
from app.errors import Notice
from app.training.data.designs import SharedDesign
from app.training.data.sample import Sample, scramble
from app.training.data.target import Target
from app.wording import listed

_LEAST_ROWS = 30
_LEAST_IN_OTHER_CLASSES = 8
_SUSPECTS = 30
_COMBINED = 60
_FEW = 6
_EXACT = 1e-4
"""Of the target's standard deviation, which allows for amounts that were rounded."""
_NEARLY = 0.3
"""Of the same. A fit that misses by less is tried again without its worst rows."""
_EXCEPTIONS = 0.1
"""The share of the rows that may break a relation, as a gap that was filled in does."""
# How often neighbours may disagree, beside how often any two rows do.
_CLASS_DISAGREEMENT = 0.03
_RANK_DISAGREEMENT = 0.01


def leakage_notices(sample: Sample, shared: SharedDesign, predicted: Target) -> list[Notice]:
    dense, codes, values, rows = sample
    # Rows with equal values must lie in random order, or a file sorted by its target would make any feature look sure.
    shuffled = np.argsort(scramble(scramble(rows) >> np.uint32(7)), kind="stable")
    _, y, counts = np.unique(values[shuffled], return_inverse=True, return_counts=True)
    if len(y) < _LEAST_ROWS or len(y) - counts.max() < _LEAST_IN_OTHER_CLASSES:
        return []
    target = _Classes(y, counts) if predicted.n_classes else _Ranks(y, counts)
    layout = shared.candidate.layout
    encoder = shared.encoder
    leaks = []
    for column in _most_correlated(dense[1:], target.values[np.argsort(shuffled)], _SUSPECTS):
        if target.follows_order(np.argsort(dense[1 + column, shuffled], kind="stable")):
            leaks.append({layout.numbers[factor.variable].column for factor in encoder.dense_terms[column].factors})
    for term, levels in zip(encoder.coded_terms, codes[:, shuffled], strict=True):
        if not term.factors and target.follows_levels(levels):
            leaks.append({layout.labels[index].column for index in term.labels})
    remedy = (
        "If it is only known after the outcome, or is the outcome in another form, the scores will not hold in use: "
        "add it to `exclude`."
    )
    names = dict.fromkeys(name for names in leaks if len(names) == 1 for name in names)
    messages = {name: f"{name!r} all but determines the target. {remedy}" for name in names}
    if not messages and not predicted.n_classes:
        with one_blas_thread():
            together = _exact_combination(dense, values, shared, log=predicted.log)
        for name in together if 1 < len(together) <= _FEW else ():
            others = listed([other for other in together if other != name])
            messages[name] = f"Together with {others}, {name!r} gives the target exactly. {remedy}"
    return [Notice(code="leakage", message=message, column=name) for name, message in messages.items()]


@np.errstate(all="ignore")
def _exact_combination(dense: Floats, y: Floats, shared: SharedDesign, *, log: bool) -> list[str]:
    """The inputs of a linear combination, of the terms or of their logs, that leaves nothing of the target."""
    candidates = _most_correlated(dense[1:], y, min(_COMBINED, len(y) // 3))
    x = dense[1:][candidates] + shared.design.shift[1:][candidates, None]
    raw = np.exp(y) if log else y
    sums = [(x, y), (x, raw)] if log else [(x, y)]
    # A product that is not 0 has no factor of 0.
    product = np.log(np.abs(x[:, raw != 0])), np.log(np.abs(raw[raw != 0]))
    for columns, target in (*sums, product):
        spread = columns.std(axis=1)
        usable = np.flatnonzero(np.isfinite(spread) & (spread > 0))
        if not 0 < len(usable) <= len(target) // 3 or not 0 < target.std() < np.inf:
            continue
        if (b := _exact_fit(_standardised(columns[usable]).T, _standardised(target))) is not None:
            terms = (shared.encoder.dense_terms[candidates[index]] for index in usable[np.abs(b) > 10 * _EXACT])
            layout = shared.candidate.layout
            return list(dict.fromkeys(name for term in terms for name in term.inputs(layout.numbers, layout.labels)))
    return []


def _exact_fit(x: Floats, y: Floats) -> Floats | None:
    """The coefficients of standardised (n, p) columns that give y, in all rows or in all but the worst."""
    b = np.linalg.lstsq(x, y)[0]
    misses = x @ b - y
    if _EXACT <= misses.std() < _NEARLY:
        kept = np.argsort(np.abs(misses), kind="stable")[: round((1 - _EXCEPTIONS) * len(y))]
        x, y = x[kept] - x[kept].mean(axis=0), y[kept] - y[kept].mean()
        b = np.linalg.lstsq(x, y)[0]
        misses = x @ b - y
    return b if misses.std() < _EXACT * y.std() else None


def _standardised(values: Floats) -> Floats:
    return (values - values.mean(axis=-1, keepdims=True)) / values.std(axis=-1, keepdims=True)


@np.errstate(all="ignore")
def _most_correlated(columns: Floats, target: Floats, count: int) -> list[int]:
    if len(columns) <= count:
        return list(range(len(columns)))
    # `std` would copy the columns. They are shifted to a typical value, so little cancels.
    spread = np.sqrt(np.vecdot(columns, columns) / len(target) - columns.mean(axis=1) ** 2)
    correlation = np.abs(columns @ (target - target.mean())) / spread
    return sorted(np.argsort(-np.nan_to_num(correlation, posinf=0))[:count].tolist())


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
