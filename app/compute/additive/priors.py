"""The smooth components that the intercept, a curve, a label and a pair start from."""

import numpy as np

from app.compute.additive.axes import InputAxis, PriorShapes
from app.compute.additive.components import Component, LocalComponent, SmoothComponent
from app.compute.additive.grids import count_nodes
from app.compute.arrays import Floats

CURVE_KNOTS = 33
PAIR_KNOTS = 17
_FEWEST_PAIR_SHAPES, _MOST_PAIR_SHAPES = 8, 64
_LEAST_SIGNAL = 0.05
"""Of a pair's shape, as a share of its noise. Weaker ones would be shrunk to nothing, and only cost time."""
MOST_LEVELS_IN_A_PAIR = 128
_CURVE_DECAY = 1.25
"""The power of its shapes' variances that a curve has. A random walk has 1, and a cubic smoothing spline 2."""
_SPLINE = 0.2
"""The weight of a spline's bends in a curve's prior, beside the random walk."""
_LIKE_A_LINE = 0.85
"""A correlation between an input and its smoothest shape."""
_CURVE_SHAPES = 10
_SHAPES_IN_ALL = 700
_LEVELS_A_SHAPE = 4
"""A label may have this many times as many smooth columns as a curve."""


def intercept(values: Floats) -> SmoothComponent:
    return SmoothComponent(grid=(), basis=np.ones((1, 1)), variance=np.inf, coefficients=values[:, None])


def main_effect(axis: InputAxis, n_inputs: int, variance: float, *, monotone: bool, tamed: bool) -> list[Component]:
    """A line and a smooth curve, or an effect for each level. Each starts with a share of the score's `variance`."""
    ruler = axis.ruler(CURVE_KNOTS)
    grid = (ruler,)
    # Fewer in a wide table, since a fit costs the square of their number.
    n_shapes = max(1, min(_CURVE_SHAPES, _SHAPES_IN_ALL // n_inputs))
    if axis.n_values < 2:
        return []
    # So many levels would cost too much as smooth columns, but only those can be constrained.
    if axis.labelled and axis.n_values > _LEVELS_A_SHAPE * n_shapes and not monotone:
        return [LocalComponent(grid=grid, nodes=np.arange(axis.n_values), variance=variance / 20)]
    shapes = axis.shapes(ruler)
    if not len(shapes.variances):
        return []
    if axis.labelled or axis.n_values == 2:
        basis = shapes.basis * np.sqrt(shapes.variances)
        return [SmoothComponent(grid=grid, basis=basis, family="labels", variance=variance / 10)]
    basis = shapes.basis * shapes.variances ** (_CURVE_DECAY / 2)
    line = axis.line(ruler, tamed=tamed)
    mass = axis.mass(ruler)
    skewed = abs((line * mass) @ shapes.basis[:, 0]) <= _LIKE_A_LINE
    # In a skewed input's own units, a spline would spend its bends on the few rows of the tail.
    if not skewed:
        shapes = PriorShapes.of(basis @ basis.T + _SPLINE * axis.bends(ruler), mass)
        basis = shapes.basis * np.sqrt(shapes.variances)
    # A constraint may call for any shape, whichever the rows favoured.
    if not monotone:
        basis = basis[:, :n_shapes]
        if not skewed:
            # The slopes are left to the line, so that it is no reason to allow bends. A skewed input needs both.
            basis -= np.outer(line, (line * mass) @ basis)
    return [
        SmoothComponent(grid=grid, basis=line[:, None], family="lines", variance=variance / n_inputs),
        SmoothComponent(grid=grid, basis=basis, family="curves", variance=variance / 10),
    ]


def smooth_pair(first_axis: InputAxis, second_axis: InputAxis, variance: float, noise: float) -> SmoothComponent:
    """The smoothest products of the two inputs' shapes. `noise` is the variance of the estimate of any one."""
    grid = first_axis.ruler(PAIR_KNOTS), second_axis.ruler(PAIR_KNOTS)
    first = first_axis.shapes(grid[0], in_pair=True)
    second = second_axis.shapes(grid[1], in_pair=True)
    variances = np.outer(first.variances, second.variances)
    count = np.clip(
        np.count_nonzero(variance * variances > _LEAST_SIGNAL * noise), _FEWEST_PAIR_SHAPES, _MOST_PAIR_SHAPES
    )
    kept = np.unravel_index(np.argsort(-variances, axis=None, kind="stable")[:count], variances.shape)
    products = first.basis[:, None, kept[0]] * second.basis[:, kept[1]]
    basis = products.reshape(count_nodes(grid), len(kept[0])) * np.sqrt(variances[kept])
    return SmoothComponent(grid=grid, basis=basis, variance=variance)
