"""How the inputs of new rows differ from the training rows, by the population stability index.

Numbers and dates fall in the training deciles. Labels keep their commonest training levels, and pool the rest.
Missing values are a bin of their own, as are levels that training never saw.
"""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
from scipy.special import chdtrc, xlogy

from app.compute.arrays import Floats, Ints
from app.features.encoding import Variable, spell
from app.features.frame import Column, is_missing
from app.features.variables import labels_of, numbers_of
from app.scoring.distributions import MOST_LEVELS, LabelDistribution, NumberDistribution, count_between
from app.scoring.model import Model
from app.spec.analysis_results import InputDrift, ShareChange
from app.spec.base import Label
from app.tables.columns.dates import iso_date
from app.tables.columns.words import as_text

_LARGE_SHIFT = 0.25
_FALSE_ALARMS = 0.01
"""The chance that any input is called shifted when none has moved."""
# An empty bin would make the index infinite.
_LEAST_SHARE = 1e-4
_LEAST_ROWS = 5
_DEALS = 500


class NumberTally:
    def __init__(self, name: str, training: NumberDistribution, *, dates: bool = False) -> None:
        self._written = iso_date if dates else as_text
        self._variable = Variable(column=name)
        self._deciles = np.array(training.deciles)
        self._before = np.array([*training.counts, training.n_missing])
        self._after = np.zeros_like(self._before)

    def add(self, column: Column) -> None:
        values = numbers_of(self._variable, column)
        known = np.sort(values[~np.isnan(values)])
        self._after += [*count_between(self._deciles, known), len(values) - len(known)]

    def result(self, alpha: float) -> InputDrift:
        drift = _drift(self._variable.column, self._before, self._after, alpha)
        return drift.model_copy(update={"largest_change": self._largest_change()})

    def _largest_change(self) -> ShareChange | None:
        """At the decile where the two distribution functions are furthest apart, the side that has grown."""
        before, after = self._before[:-1], self._after[:-1]
        if not before.any() or not after.any():
            return None
        # The first bin ends below the first decile, and each later one at a decile.
        old, new = (np.cumsum(counts)[:-1] / counts.sum() for counts in (before, after))
        place = int(np.abs(new - old).argmax())
        edge = self._written(float(self._deciles[max(place - 1, 0)]))
        lower, upper = (f"up to {edge}", f"above {edge}") if place else (f"below {edge}", f"from {edge}")
        if new[place] > old[place]:
            return ShareChange(values=lower, training_share=old[place], share=new[place])
        return ShareChange(values=upper, training_share=1 - old[place], share=1 - new[place])


class LabelTally:
    def __init__(self, name: str, training: LabelDistribution, known: Collection[Label] | None) -> None:
        """`known` are all the training levels, where the model keeps them."""
        self._variable = Variable(column=name)
        self._training = training
        self._known = set(training.levels) if not training.counts[-1] else known
        # The levels that a few rows happened to have are rarer than they seem, and those that none had commoner.
        self._common = {
            level: n for level, n in zip(training.levels, training.counts, strict=False) if n >= _LEAST_ROWS
        }
        self._counts: Counter[Label] = Counter()
        self._n_rows = self._n_missing = self._n_new = 0
        self._new: Counter[Label] = Counter()

    def add(self, column: Column) -> None:
        labels = labels_of(self._variable, column)
        self._n_rows += len(labels)
        self._n_missing += int(is_missing(labels).sum())
        counts = np.bincount(labels.codes[labels.codes >= 0], minlength=len(labels.levels))
        for level, count in zip(labels.levels, counts.tolist(), strict=True):
            if level in self._common:
                self._counts[level] += count
            elif count and self._known is not None and level not in self._known:
                self._n_new += count
                if level in self._new or len(self._new) < 100 * MOST_LEVELS:
                    self._new[level] += count

    def result(self, alpha: float) -> InputDrift:
        training = self._training
        n_training = sum(training.counts) + training.n_missing
        new_rate = self._n_new / self._n_rows
        # A label of many rare levels meets new ones all the time. That many are no shift.
        expected_new = min(training.n_single, round(new_rate * n_training))
        before = [*self._common.values(), expected_new, training.n_missing]
        after = [*(self._counts[level] for level in self._common), self._n_new, self._n_missing]
        # The other levels come first, so that the missing values stay last.
        before.insert(0, max(n_training - sum(before), 0))
        after.insert(0, self._n_rows - sum(after))
        drift = _drift(self._variable.column, np.array(before), np.array(after), alpha)
        new_levels = [level for level, _ in self._new.most_common(MOST_LEVELS)]
        found = {"new_levels": new_levels, "new_level_rate": new_rate, "largest_change": self._largest_change()}
        return drift.model_copy(update=found)

    def _largest_change(self) -> ShareChange | None:
        n_before, n_after = sum(self._training.counts), self._n_rows - self._n_missing
        if not n_after:
            return None
        changes = (
            ShareChange(values=spell(level), training_share=count / n_before, share=self._counts[level] / n_after)
            for level, count in self._common.items()
        )
        return max(changes, key=lambda change: abs(change.share - change.training_share), default=None)


Tally = NumberTally | LabelTally


def tallies(model: Model) -> dict[str, Tally]:
    """An empty one for each input of a model that has its distributions."""
    known = {label.name: {*label.levels, *label.pooled} for label in model.encoding.labels}
    found: dict[str, Tally] = {}
    dates = {column.name for column in model.inputs if column.type == "datetime"}
    for name in (column.name for column in model.inputs):
        training = model.distributions[name]
        if isinstance(training, NumberDistribution):
            found[name] = NumberTally(name, training, dates=name in dates)
        else:
            found[name] = LabelTally(name, training, known.get(name))
    return found


def drift_of(filled: Sequence[Tally], n_looks: int = 1) -> list[InputDrift]:
    """The inputs, and a report's `n_looks` periods, share one chance of a false alarm."""
    return [tally.result(_FALSE_ALARMS / len(filled) / n_looks) for tally in filled]


def _drift(name: str, before: Ints, after: Ints, alpha: float) -> InputDrift:
    """From the rows in each bin, the missing values last. `alpha` is the significance level."""
    expected, seen = (counts / max(counts.sum(), 1) for counts in (before, after))
    old, new = np.maximum(expected, _LEAST_SHARE), np.maximum(seen, _LEAST_SHARE)
    psi = float((new - old) @ np.log(new / old))
    shifted = psi > _LARGE_SHIFT and _p_value(before, after) < alpha
    return InputDrift(name=name, psi=psi, shifted=shifted, training_missing_rate=expected[-1], missing_rate=seen[-1])


def _p_value(before: Ints, after: Ints) -> float:
    """The G test that both samples are of one population.

    With few rows to a bin, G is not chi-squared. So the rows are dealt to the two samples again and again, and a
    chi-squared law is fitted to the mean and variance of G over those deals.
    """
    totals = before + after
    share = after.sum() / totals.sum()

    def g(new: Ints) -> Floats:
        old = totals - new
        terms = xlogy(new, new / share) + xlogy(old, old / (1 - share)) - xlogy(totals, totals)
        return 2 * terms.sum(axis=-1)

    dealt = g(np.random.default_rng(0).multivariate_hypergeometric(totals, after.sum(), _DEALS))
    # Sparse bins shrink the variance, but not the far tail.
    scale = max(dealt.var() / (2 * dealt.mean()), 1)
    return float(chdtrc(dealt.mean() / scale, g(after) / scale))
