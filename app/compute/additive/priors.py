"""The smooth parts that the intercept, a curve, a label and a pair start from."""

from collections.abc import Sequence

import numpy as np

from app.compute.additive.axes import InputAxis
from app.compute.additive.components import Component, LocalPart, SmoothPart
from app.compute.additive.grids import count_nodes
from app.compute.arrays import Floats

CURVE_KNOTS = 33
PAIR_KNOTS = 17
_PAIR_SHAPES = (8, 64)
_LEAST_SIGNAL = 0.05
"""Of a pair's shape, as a share of its noise. Weaker ones would be shrunk to nothing, and only cost time."""
MOST_LEVELS_IN_A_PAIR = 128
PAIR_LINE_VARIANCE = 0.3
"""Lets a pair hold a plain product of its inputs."""
_CURVE_DECAY = 1.25
"""A random walk would have 1, and a cubic smoothing spline 2."""
_LIKE_A_LINE = 0.85
_CURVE_SHAPES = 10
_SHAPES_IN_ALL = 700


def intercept(values: Floats) -> SmoothPart:
    return SmoothPart(grid=(), basis=np.ones((1, 1)), variance=np.inf, coefficients=values[:, None])


def main_effect(axis: InputAxis, n_inputs: int, variance: float, *, monotone: bool) -> list[Component]:
    """A line and a smooth curve, or an effect for each level. `variance` is that of the whole score, roughly."""
    grid = (axis.ruler(CURVE_KNOTS),)
    # Fewer in a wide table, since a fit costs the square of their number.
    n_shapes = max(1, min(_CURVE_SHAPES, _SHAPES_IN_ALL // n_inputs))
    if axis.n_values < 2:
        return []
    if axis.labelled and axis.n_values > 4 * n_shapes:
        return [LocalPart(grid=grid, nodes=np.arange(axis.n_values), variance=variance / 20)]
    shapes = axis.shapes(*grid)
    if not len(shapes.variances):
        return []
    if axis.labelled or axis.n_values == 2:
        basis = shapes.basis * np.sqrt(shapes.variances)
        return [SmoothPart(grid=grid, basis=basis, family="labels", variance=variance / 10)]
    basis = shapes.basis * shapes.variances ** (_CURVE_DECAY / 2)
    line = axis.line(*grid)
    # A constraint may call for any shape, whichever the rows favoured.
    if not monotone:
        basis = basis[:, :n_shapes]
        weighted_line = line * axis.mass(*grid)
        if abs(weighted_line @ shapes.basis[:, 0]) > _LIKE_A_LINE:
            # The slopes are left to the line, so that it is no reason to allow bends. A skewed input needs both.
            basis -= np.outer(line, weighted_line @ basis)
    return [
        SmoothPart(grid=grid, basis=line[:, None], family="lines", variance=variance / n_inputs),
        SmoothPart(grid=grid, basis=basis, family="curves", variance=variance / 10),
    ]


def smooth_pair(axes: Sequence[InputAxis], variance: float, noise: float) -> SmoothPart:
    """The smoothest products of the two inputs' shapes. `noise` is the variance of the estimate of any one."""
    grid = tuple(axis.ruler(PAIR_KNOTS) for axis in axes)
    first, second = (axis.shapes(ruler, PAIR_LINE_VARIANCE) for axis, ruler in zip(axes, grid, strict=True))
    variances = np.outer(first.variances, second.variances)
    count = np.clip(np.count_nonzero(variance * variances > _LEAST_SIGNAL * noise), *_PAIR_SHAPES)
    kept = np.unravel_index(np.argsort(-variances, axis=None, kind="stable")[:count], variances.shape)
    products = first.basis[:, None, kept[0]] * second.basis[:, kept[1]]
    basis = products.reshape(count_nodes(grid), len(kept[0])) * np.sqrt(variances[kept])
    return SmoothPart(grid=grid, basis=basis, variance=variance)
