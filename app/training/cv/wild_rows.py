"""Finds held-out rows so wild that they alone would decide what tuning chooses.

A mistyped cell can make one prediction, or one target, absurd. The best mean score then goes to whichever model
happens to miss it least, which may be one that ignores every input.
"""

import numpy as np
from scipy.special import logit

from app.compute.arrays import Bools, Floats, Ints
from app.compute.metrics.per_row import row_metrics
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, row_losses
from app.training.cv.driver import FoldDriver
from app.training.cv.experiment import Experiment
from app.training.cv.score import Curve, held_out_scores

_MATTERS = 0.02
"""A gain, as a share of the loss, below which the plain choice stands."""
_MOST = 3
"""More rows than this are a tail, which a model ought to be judged on."""
_TIMES_THE_MEAN = 30
_SHARE_OF_THE_REST = 0.1
_TIMES_AS_SURE = 3
_TIMES_THE_CONSTANTS_LOSS = 3
_TIMES_THE_MEDIAN = 9


def _as_loss(experiment: Experiment, values: Floats) -> Floats | None:
    """Values of the tuning metric, in proportion to a mean loss of the rows. None for a metric that is no such mean."""
    metric = experiment.plan.metric
    if metric in ("r2", "rmse"):
        return 1 - values if metric == "r2" else values**2
    is_loss = metric in row_metrics(experiment.tuning_options) and not experiment.plan.higher_is_better
    return values if is_loss else None


@np.errstate(all="ignore")
def suspect(experiment: Experiment, curves: list[Curve], chosen: tuple[int, int]) -> tuple[int, int] | None:
    """The candidate and point that would beat `chosen` but for a few far worse folds. It reads no row."""
    held_out = experiment.split.validation if experiment.has_validation else experiment.split.train
    least_excess = max(_SHARE_OF_THE_REST, _TIMES_THE_MEAN / held_out.sum()) / 2
    calm, spoiled = [], []
    for curve in curves:
        losses = _as_loss(experiment, curve.folds)
        if losses is None:
            return None
        # A fold that held only a row that is not scored, or whose target is constant, may have no score at all.
        losses = losses[~np.isnan(losses).all(axis=1)]
        n_calm = max(len(losses) - _MOST * experiment.plan.request.cv.repeats, (len(losses) + 1) // 2)
        calm.append(np.sort(losses, axis=0)[:n_calm].mean(axis=0))
        spoiled.append(np.where(losses.mean(axis=0) > calm[-1] * (1 + least_excess), calm[-1], np.inf))
    candidate = int(np.argmin([by_point.min() for by_point in spoiled]))
    point = int(spoiled[candidate].argmin())
    return (candidate, point) if spoiled[candidate][point] * (1 + _MATTERS) < calm[chosen[0]][chosen[1]] else None


@np.errstate(all="ignore")
def wild_rows(driver: FoldDriver, point: int) -> Ints:
    """The rows of the dataset whose held-out loss dwarfs the others', through the fault of their own cells."""
    experiment = driver.experiment
    options = experiment.tuning_options
    metric = "mse" if experiment.plan.metric in ("r2", "rmse") else experiment.plan.metric
    scores = held_out_scores(driver, point).weighted_rows()
    weights = scores.weights_or_ones
    losses = row_losses(metric, scores.actual, scores.predicted, scores.log_odds, options)
    assert losses is not None
    losses = np.nan_to_num(losses, nan=np.inf, posinf=np.inf)
    rest = np.argsort(losses * weights)[:-_MOST]
    total = losses[rest] @ weights[rest]
    wild = (losses > _TIMES_THE_MEAN * total / weights[rest].sum()) & (losses * weights > _SHARE_OF_THE_REST * total)
    wild[rest] = False
    if options.classes:
        blamed = _far_from_the_rest(scores, rest)
    else:
        blamed = _of_ordinary_target(scores, losses, metric, options) | _beyond_any_tail(scores.actual, rest)
    return scores.rows[wild & blamed]


def clearly_better(experiment: Experiment, chosen: Floats, other: Floats) -> bool:
    """Whether one choice's scores on the folds beat another's, by a margin that matters and beyond chance."""
    chosen_losses, other_losses = _as_loss(experiment, chosen), _as_loss(experiment, other)
    assert chosen_losses is not None and other_losses is not None
    gains = (other_losses - chosen_losses)[:, None]
    gain = Curve.over_folds(gains, np.ones(len(gains)), len(experiment.scheme.repeats) or 1)
    # A coarse search may not have come by the other again.
    return bool(np.isnan(gain.mean[0]) or gain.mean[0] > max(_MATTERS * np.nanmean(chosen_losses), gain.std_error[0]))


def _far_from_the_rest(scores: Scores, rest: Ints) -> Bools:
    """A class predicted wrongly, but no more surely than others are, is fair evidence against overconfidence."""
    sureness = -np.log(scores.predicted.min(axis=1)) if scores.predicted.ndim == 2 else _size_of_log_odds(scores)
    return sureness > _TIMES_AS_SURE * sureness[rest].max()


def _size_of_log_odds(scores: Scores) -> Floats:
    return np.abs(logit(scores.predicted) if scores.log_odds is None else scores.log_odds)


def _beyond_any_tail(actual: Floats, rest: Ints) -> Bools:
    """Targets that are more times as far out as the others' furthest, than that is as far out as a typical one."""
    distances = np.abs(actual - np.median(actual))
    return distances * np.median(distances) > distances[rest].max(initial=0) ** 2


def _of_ordinary_target(scores: Scores, losses: Floats, metric: str, options: MetricOptions) -> Bools:
    """A huge target, which a constant would miss as badly, is part of what there is to predict."""
    mean = np.full_like(scores.actual, np.average(scores.actual, weights=scores.weights))
    of_constant = row_losses(metric, scores.actual, mean, None, options)
    assert of_constant is not None
    return of_constant < np.maximum(losses / _TIMES_THE_CONSTANTS_LOSS, _TIMES_THE_MEDIAN * np.median(of_constant))
