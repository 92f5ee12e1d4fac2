"""Whether the predictions for some held-out rows add up to what happened in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from app.compute.arrays import Floats, Ints
from app.compute.metrics.ranking import dot
from app.compute.metrics.scores import Scores, chunks
from app.errors import Notice
from app.spec.base import Label
from app.training.candidate import SettledSpec
from app.wording import quoted

_FAR = 0.1
"""Of the larger of the two totals."""
_BY_CHANCE = 0.001


@dataclass
class _Sums:
    """Over the rows. The means are by each row's share of the weight, and the variances by its square."""

    weight: float
    predicted: float = 0
    actual: float = 0
    predicted_size: float = 0
    actual_size: float = 0
    mean_square: float = 0
    unit_variance: float = 0
    """Of the mean of errors whose variance is 1."""
    error_moment: float = 0
    error_variance: float = 0
    binomial_variance: float = 0
    of_groups: Floats | None = None
    """Each group's share of the weight, and its part of the mean error."""


class _Gap(NamedTuple):
    p_value: float
    predicted: float
    actual: float
    share: float


def miscalibrated(
    scores: Scores,
    spec: SettledSpec,
    classes: Sequence[Label] | None,
    *,
    rows: str,
    logged: bool = False,
    groups: Ints | None = None,
    train: Scores | None = None,
) -> list[Notice]:
    """`rows` names those of `scores`, as in "the test rows". `logged` is for a model of the target's log.

    `groups` numbers each row's group from 0, where errors are shared. `train` are the model's scores on its training
    rows: they show the tail that a few rows may lack, and how well the total could be learned.
    """
    loss = spec.loss
    if spec.class_weight or (loss and (loss.estimates_quantile or loss.robust)):
        return []
    frequency = spec.weight_type == "frequency"
    far = []
    outputs: Sequence[int | None] = [None]
    if classes is not None:
        # Of two classes, one's total settles the other's.
        outputs = [1] if len(classes) == 2 else range(len(classes))
    for output in outputs:
        known = None if train is None else _sums(train, output, None, frequency=frequency)
        gap = _gap(_sums(scores, output, groups, frequency=frequency), known, shares=output is not None, logged=logged)
        if gap.share > _FAR and gap.p_value * len(outputs) < _BY_CHANCE:
            far.append((gap, output))
    if not far:
        return []
    gap, output = min(far)
    if classes is None or output is None:
        found = f"a mean {'log ' if logged else ''}of {gap.predicted:.4g}, and the actual one is {gap.actual:.4g}"
    else:
        found = f"the class {quoted(classes[output])} for {gap.predicted:.1%}, and {gap.actual:.1%} have it"
    message = (
        f"On {rows} the model predicts {found}. That is more than chance explains, so its totals cannot be trusted "
        "there. Look for a change over time or between groups, and train on rows like those to be predicted."
    )
    return [Notice(code="miscalibrated", message=message)]


@np.errstate(all="ignore")
def _sums(scores: Scores, output: int | None, groups: Ints | None, *, frequency: bool) -> _Sums:
    """For the class `output`, if there are classes. A chunk at a time, since a job keeps few bytes for each row."""
    sums = _Sums(len(scores.rows) if scores.weights is None else scores.weights.sum())
    if groups is not None:
        sums.of_groups = np.zeros((2, groups.max() + 1))
    for rows in chunks(len(scores.rows)):
        chunk = scores.take(rows) if output is None else scores.take(rows).against_rest(output)
        shares = chunk.weights_or_ones / sums.weight
        # A frequency weight stands for that many rows, whose errors do not move together.
        squares = shares / sums.weight if frequency else shares**2
        errors = chunk.actual - chunk.predicted
        sums.predicted += dot(chunk.predicted, shares)
        sums.actual += dot(chunk.actual, shares)
        sums.predicted_size += dot(np.abs(chunk.predicted), shares)
        sums.actual_size += dot(np.abs(chunk.actual), shares)
        sums.mean_square += dot(errors**2, shares)
        sums.unit_variance += squares.sum()
        sums.error_moment += dot(errors, squares)
        sums.error_variance += dot(errors**2, squares)
        sums.binomial_variance += dot(chunk.predicted * (1 - chunk.predicted), squares)
        if groups is not None and sums.of_groups is not None:
            np.add.at(sums.of_groups[0], groups[rows], shares)
            np.add.at(sums.of_groups[1], groups[rows], shares * errors)
    return sums


@np.errstate(all="ignore")
def _gap(sums: _Sums, train: _Sums | None, *, shares: bool, logged: bool) -> _Gap:
    """Chance is judged by the largest of the variances that the rows, the model, the groups and training suggest."""
    gap = sums.actual - sums.predicted
    variances = [sums.error_variance - 2 * gap * sums.error_moment + gap**2 * sums.unit_variance]
    df = 1 / sums.unit_variance - 1
    if shares:
        variances.append(sums.binomial_variance)
    # One group alone cannot show how groups vary.
    if sums.of_groups is not None and np.count_nonzero(sums.of_groups[0]) > 1:
        sizes, errors = sums.of_groups
        concentration = sizes @ sizes
        variances.append(np.square(errors - gap * sizes).sum() / (1 - concentration))
        df = min(df, 1 / concentration - 1)
    variance = max(*variances, 0)
    if train is not None:
        # The training rows' own total is a matter of chance too.
        variance = max(variance, train.mean_square * sums.unit_variance) * (1 + sums.weight / train.weight)
    if shares:
        size = max(min(sums.predicted, 1 - sums.predicted), min(sums.actual, 1 - sums.actual))
    else:
        size = 1 if logged else max(sums.predicted_size, sums.actual_size)
    return _Gap(2 * stdtr(df, -abs(gap) / np.sqrt(variance)), sums.predicted, sums.actual, abs(gap) / size)
