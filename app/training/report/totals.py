"""Whether the predictions for some held-out rows add up to what happened in them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from app.compute.arrays import Floats, Ints
from app.compute.metrics.scores import Scores, chunks
from app.errors import Notice
from app.spec.base import Label
from app.training.candidate import SettledSpec

_FAR = 0.1
"""Of the larger of the two totals."""
_BY_CHANCE = 0.001


class _Sums(NamedTuple):
    weight: float
    # Weighted means.
    predicted: float
    actual: float
    predicted_size: float
    actual_size: float
    mean_square: float
    # Sums over the rows, by their squared shares of the weight, of 1, the error, its square and p(1 - p).
    unit_variance: float
    error_moment: float
    error_variance: float
    binomial_variance: float
    of_groups: Floats | None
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
    # Of two classes, one's total settles the other's.
    outputs = [None] if classes is None else range(len(classes) == 2, len(classes))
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
        found = f"the class {classes[output]!r} for {gap.predicted:.1%}, and {gap.actual:.1%} have it"
    message = (
        f"On {rows} the model predicts {found}. That is more than chance explains, so its totals cannot be trusted "
        "there. Look for a change over time or between groups, and train on rows like those to be predicted."
    )
    return [Notice(code="miscalibrated", message=message)]


@np.errstate(all="ignore")
def _sums(scores: Scores, output: int | None, groups: Ints | None, *, frequency: bool) -> _Sums:
    """For the class `output`, if there are classes. A chunk at a time, since a job keeps few bytes for each row."""
    sums = np.zeros(10)
    of_groups = None if groups is None else np.zeros((2, groups.max() + 1))
    for rows in chunks(len(scores.rows)):
        chunk = scores.take(rows) if output is None else scores.take(rows).against_rest(output)
        weights = chunk.weights_or_ones
        # A frequency weight stands for that many rows, whose errors do not move together.
        squares = weights if frequency else weights**2
        predicted, actual = chunk.predicted, chunk.actual
        errors = actual - predicted
        sums[:6] += (
            np.array([np.ones_like(errors), predicted, actual, abs(predicted), abs(actual), errors**2]) @ weights
        )
        sums[6:] += np.array([np.ones_like(errors), errors, errors**2, predicted * (1 - predicted)]) @ squares
        if groups is not None and of_groups is not None:
            np.add.at(of_groups[0], groups[rows], weights)
            np.add.at(of_groups[1], groups[rows], weights * errors)
    total = sums[0]
    return _Sums._make(
        [total, *sums[1:6] / total, *sums[6:] / total**2, None if of_groups is None else of_groups / total]
    )


@np.errstate(all="ignore")
def _gap(own: _Sums, train: _Sums | None, *, shares: bool, logged: bool) -> _Gap:
    """Chance is judged by the largest of the variances that the rows, the model, the groups and training suggest."""
    gap = own.actual - own.predicted
    variances = [own.error_variance - 2 * gap * own.error_moment + gap**2 * own.unit_variance]
    df = 1 / own.unit_variance - 1
    if shares:
        variances.append(own.binomial_variance)
    if own.of_groups is not None:
        sizes, errors = own.of_groups
        concentration = sizes @ sizes
        variances.append(np.square(errors - gap * sizes).sum() / (1 - concentration))
        df = min(df, 1 / concentration - 1)
    variance = max(*variances, 0)
    if train is not None:
        # The training rows' own total is a matter of chance too.
        variance = max(variance, train.mean_square * own.unit_variance) * (1 + own.weight / train.weight)
    if shares:
        size = max(min(own.predicted, 1 - own.predicted), min(own.actual, 1 - own.actual))
    else:
        size = 1 if logged else max(own.predicted_size, own.actual_size)
    return _Gap(2 * stdtr(df, -abs(gap) / np.sqrt(variance)), own.predicted, own.actual, abs(gap) / size)
