"""Fits the size of a regression's errors as a smooth function of its prediction."""

import numpy as np
from numpy.polynomial import Polynomial

from app.compute.arrays import TINY, Floats
from app.scoring.conformal import Scale

_GROUP_ROWS = 20
_MOST_GROUPS = 60
_HIGHEST_DEGREE = 4
_COST_OF_A_DEGREE = 5.0
"""In chi-square. A bend that is not there passes about once in forty times."""
_REACH = 50.0
"""How far the scale goes on beyond the held-out predictions, in their log."""


def fit_scale(predicted: Floats, errors: Floats, *, relative: bool) -> Scale:
    """A polynomial in the logs, of the lowest degree that the errors allow. `predicted` ascends.

    A straight line there is a power law, as counts and amounts follow. `relative` errors are shares of the prediction.
    """
    n_groups = min(len(errors) // _GROUP_ROWS, _MOST_GROUPS)
    if n_groups < 2:
        return Scale()
    origin = 0.0 if predicted[0] > 0 or relative else float(predicted[0] - (predicted[-1] - predicted[0]) / 4)
    position = np.log(np.maximum(predicted - origin, TINY))
    centres = np.array([np.median(group) for group in np.array_split(position, n_groups)])
    groups = [_without_the_wildest(group) for group in np.array_split(np.abs(errors), n_groups)]
    sizes = np.array([group.mean() for group in groups])
    if not sizes.any():
        return Scale()
    sizes = np.maximum(sizes, sizes[sizes > 0].min())
    # The delta method: the variance of the log of a mean is its squared relative error.
    variance = np.mean([np.var(group / size) / len(group) for group, size in zip(groups, sizes, strict=True)])
    curve = _simplest_polynomial(centres, np.log(sizes), float(variance))

    knots = np.unique(centres)
    # Where no rows tell, errors are taken neither to shrink as predictions grow, nor to grow faster than they do.
    slopes = np.clip(curve.deriv()(knots[[0, -1]]), *((-1, 0) if relative else (0, 1)))
    # Without a log link a prediction can pass the origin, and its error does not vanish on the way.
    reach = np.array([-_REACH if relative else position[0] - knots[0], _REACH])
    first, last = knots[[0, -1]] + reach
    at_first, at_last = curve(knots[[0, -1]]) + slopes * reach
    return Scale(origin=origin, knots=[first, *knots, last], log_sizes=[at_first, *curve(knots), at_last])


def _without_the_wildest(sizes: Floats) -> Floats:
    return np.sort(sizes)[: len(sizes) - len(sizes) // _GROUP_ROWS]


def _simplest_polynomial(x: Floats, y: Floats, variance: float) -> Polynomial:
    distinct = len(np.unique(x.round(6)))
    curves = [Polynomial([y.mean()])]
    for degree in range(1, min(_HIGHEST_DEGREE, distinct - 1) + 1):
        curve, (_, rank, *_) = Polynomial.fit(x, y, degree, full=True)
        if rank > degree:
            curves.append(curve)
    return min(curves, key=lambda curve: np.square(y - curve(x)).sum() + _COST_OF_A_DEGREE * variance * curve.degree())
