"""Chooses among the options of `model: auto`: the simplest, unless a later one is clearly better on held-out rows."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from app.training.candidate import Candidate
from app.training.cv.score import Curve
from app.training.plan.plan import Plan

# These are shares of the larger of two losses.
_MATTERS = 0.005
_LUCK_OF_A_FEW_ROWS = 2
"""Over the number of rows: what one needless coefficient gains on the rows at hand, now and then."""
_DECISIVE = 0.25
"""Even if it all comes from one fold, as it does where a line runs wild beyond its rows."""


class HeldOut(NamedTuple):
    """One option's scores, at its own best."""

    curve: Curve
    point: int
    natural: bool
    """Whether any gain is enough for it."""


def by_option(candidates: Sequence[Candidate], indices: Iterable[int]) -> list[list[int]]:
    """In order. An ordinary plan's candidates are one group."""
    groups: dict[str | None, list[int]] = {}
    for index in indices:
        option = candidates[index].option
        groups.setdefault(option.title if option else None, []).append(index)
    return list(groups.values())


def held_out(plan: Plan, candidate: int, curve: Curve, point: int) -> HeldOut:
    """A log link is natural for a target that comes down to 0, where a line would predict less than nothing."""
    spec = plan.candidates[candidate].spec
    has_log_link = spec.model.type == "linear" and spec.loss is not None and spec.loss.link == "log"
    return HeldOut(curve, point, natural=has_log_link and plan.target.profile.min == 0)


def preferred(plan: Plan, options: Sequence[HeldOut]) -> int:
    margin = max(_MATTERS, _LUCK_OF_A_FEW_ROWS / plan.n_rows)
    chosen = 0
    for index in range(1, len(options)):
        if _clearly_better(options[index], options[chosen], margin, higher_is_better=plan.higher_is_better):
            chosen = index
    return chosen


@np.errstate(all="ignore")
def _clearly_better(rival: HeldOut, holder: HeldOut, margin: float, *, higher_is_better: bool) -> bool:
    """By a margin that matters: in every fold, or by a standard error more on average."""
    scores = [np.append(each.curve.mean[each.point], each.curve.folds[:, each.point]) for each in (holder, rival)]
    # An interpolated curve has a mean, but no folds.
    shared = min(map(len, scores))
    before, after = (1 - each[:shared] if higher_is_better else each[:shared] for each in scores)
    if not np.isfinite(before[0]):
        return bool(np.isfinite(after[0]))
    # As shares, so that a fold of large errors counts for no more than another.
    gains = (before - after) / np.maximum(np.abs(before), np.abs(after))
    overall = gains[0]
    of_folds = gains[1:][~np.isnan(gains[1:])]
    if rival.natural:
        return bool(overall > 0)
    if not overall > margin:
        return False
    if overall > _DECISIVE:
        return True
    if len(of_folds) < 2:
        # One fold has no standard error, and the margin then decides alone.
        return bool(overall > np.nan_to_num(holder.curve.std_error[holder.point]) / before[0])
    std_error = of_folds.std(ddof=1) / np.sqrt(len(of_folds))
    return bool(max(of_folds.min(), of_folds.mean() - std_error) > margin)


def without_fold(curve: Curve, fold: int, n_folds: int) -> Curve:
    """Over the other folds of its repeat, none of which scores a row that it scores."""
    first = fold - fold % n_folds
    others = [other for other in range(first, first + n_folds) if other != fold]
    return Curve.over_folds(curve.folds[others], np.ones(len(others)))
