"""Which of a candidate's lambdas are tried: all, or every few until the held-out score has turned."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.interpolate import CubicSpline

from app.compute.arrays import Floats, Ints
from app.progress import Tick, no_tick, part_of
from app.training.cv.driver import FoldDriver
from app.training.cv.score import Curve, Trial, try_points

_STRIDES = 25
"""In a whole path. On a ridge path each is about half a power of ten."""
_LONG_STRIDE = 4
_SHARE_LEFT = 0.7
"""Of the progress bar after each stage, since their number is not known."""
_LEVEL = 0.002
_TURNED = 0.01
"""How far above its least a loss must rise, as a share of it. A smaller rise may be a bump on the way down."""


def try_candidate(driver: FoldDriver, tick: Tick = no_tick) -> Trial:
    penalty = driver.candidate.spec.penalty
    if penalty.search != "coarse" or penalty.type == "none" or penalty.has_lambda:
        return try_points(driver, tick)
    sign = -1 if driver.experiment.plan.higher_is_better else 1
    trials: list[Trial] = []
    stages = deque(_stages(penalty.n_lambdas))
    while stages:
        left = _SHARE_LEFT ** len(trials)
        trials.append(try_points(driver, part_of(tick, 1 - left, left * (1 - _SHARE_LEFT)), stages.popleft()))
        trial = _joined(trials)
        losses = [sign * curve.mean for curve in [trial.curve, *trial.inner.values()]]
        going = [curve for curve in losses if _turn(curve) is None]
        if not going:
            break
        if len(stages) > 1 and all(map(_has_levelled, going)):
            # It may yet fall again, where the columns differ only a little, but long strides will show that.
            stages = deque([np.concatenate(stages)[::-_LONG_STRIDE][::-1]])
    # An outer fold takes the lambda that its interpolated curve favours. The final model's is also tried.
    inner = {fold: _interpolated(curve, trial.tried, sign, penalty.n_lambdas) for fold, curve in trial.inner.items()}
    whole = sign * _interpolated(trial.curve, trial.tried, sign, penalty.n_lambdas).mean
    if not np.isnan(whole).all() and (best := np.nanargmin(whole)) not in trial.tried:
        trial = _joined([*trials, try_points(driver, no_tick, np.array([best]))])
    at_tried = _as_rows(trial.curve)
    at_all = np.full((len(at_tried), penalty.n_lambdas), np.nan)
    at_all[:, trial.tried] = at_tried
    return Trial(trial.lambdas, _of_rows(at_all), inner, trial.path, trial.tried)


def _as_rows(curve: Curve) -> Floats:
    return np.vstack([curve.mean, curve.std_error, curve.folds])


def _of_rows(rows: Floats) -> Curve:
    return Curve(rows[0], rows[1], rows[2:])


def _stages(n_lambdas: int) -> Iterator[Ints]:
    """Little changes at the top of a path, so the first stage has longer strides, and more of them."""
    points = np.unique(np.linspace(0, n_lambdas - 1, _STRIDES + 1).round().astype(int))
    if len(points) <= _STRIDES:
        yield points
        return
    yield points[[0, 3, 5, 6, 7]]
    yield from points[8:].reshape(-1, 2)


def _joined(trials: Sequence[Trial]) -> Trial:
    tried = np.concatenate([trial.tried for trial in trials])
    order = np.argsort(tried)

    def curve_of(curves: list[Curve]) -> Curve:
        return _of_rows(np.hstack([_as_rows(curve) for curve in curves])[:, order])

    inner = {fold: curve_of([trial.inner[fold] for trial in trials]) for fold in trials[0].inner}
    path = np.concatenate([trial.path for trial in trials if trial.path is not None])[order]
    return Trial(trials[0].lambdas, curve_of([trial.curve for trial in trials]), inner, path, tried[order])


@np.errstate(invalid="ignore")
def _turn(losses: Floats) -> int | None:
    """The first place at which they have clearly risen, after a fall. Until there is one, a signal may lie ahead."""
    least = np.fmin.accumulate(losses)
    risen = np.flatnonzero(np.minimum(losses, losses[0]) > least + _TURNED * np.abs(least))
    return int(risen[0]) if len(risen) else None


@np.errstate(invalid="ignore")
def _has_levelled(losses: Floats) -> bool:
    """After a fall. The top of a path is level too."""
    last = losses[-1]
    return bool(abs(losses[-3] - last) < _LEVEL * abs(last) and last < losses[0] - _TURNED * abs(last))


def _interpolated(curve: Curve, tried: Ints, sign: int, n_lambdas: int) -> Curve:
    """On the whole path, as far as its own turn: how much further the others went is no business of this fold."""
    turn = _turn(sign * curve.mean)
    reached = slice(None if turn is None else turn + 1)
    mean = np.full(n_lambdas, np.nan)
    # An infinite loss, as one wild row can give at every lambda, is a score too.
    mean[tried[reached]] = curve.mean[reached]
    known = np.flatnonzero(np.isfinite(curve.mean[reached]))
    if len(known) > 2:
        # Only beside the best point, since a spline overshoots where a curve levels off.
        best = int(np.argmin(sign * curve.mean[known]))
        if 0 < best < len(known) - 1:
            between = np.arange(tried[known[best - 1]], tried[known[best + 1]])
            mean[between] = CubicSpline(tried[known], curve.mean[known])(between)
    return Curve(mean, np.interp(np.arange(n_lambdas), tried, curve.std_error), np.empty((0, n_lambdas)))
