"""Whether the predictions for some held-out rows add up to what happened in them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from app.compute.arrays import Floats, Ints
from app.compute.metrics.scores import Scores
from app.errors import Notice
from app.spec.base import Label
from app.training.candidate import SettledSpec

_FAR = 0.1
"""Of the larger of the two totals."""
_BY_CHANCE = 0.001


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
        own, known = (each if each is None or output is None else each.against_rest(output) for each in (scores, train))
        assert own is not None
        gap = _gap(own, known, groups, frequency=frequency, shares=classes is not None, logged=logged)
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
def _gap(
    scores: Scores, train: Scores | None, groups: Ints | None, *, frequency: bool, shares: bool, logged: bool
) -> _Gap:
    weights = scores.weights_or_ones
    total = weights.sum()
    predicted, actual = weights @ scores.predicted / total, weights @ scores.actual / total
    # A frequency weight stands for that many rows, whose errors do not move together.
    squares = weights if frequency else weights**2
    centred = scores.actual - scores.predicted - (actual - predicted)
    variances = [squares @ centred**2 / total**2]
    df = (total if frequency else total**2 / squares.sum()) - 1
    if shares:
        variances.append(squares @ (scores.predicted * (1 - scores.predicted)) / total**2)
    if groups is not None:
        sizes = np.bincount(groups, weights) / total
        concentration = sizes @ sizes
        variances.append(np.square(np.bincount(groups, weights * centred) / total).sum() / (1 - concentration))
        df = min(df, 1 / concentration - 1)
    variance = max(variances)
    if train is not None:
        train_weights = train.weights_or_ones
        spread = np.average((train.actual - train.predicted) ** 2, weights=train_weights)
        variance = max(variance, spread * squares.sum() / total**2)
        variance *= 1 + total / train_weights.sum()
    if shares:
        size = max(min(predicted, 1 - predicted), min(actual, 1 - actual))
    else:
        size = 1 if logged else max(_mean_size(scores.predicted, weights), _mean_size(scores.actual, weights))
    gap = abs(actual - predicted)
    return _Gap(2 * stdtr(df, -gap / np.sqrt(variance)), predicted, actual, gap / size)


def _mean_size(values: Floats, weights: Floats) -> float:
    return float(weights @ np.abs(values) / weights.sum())
