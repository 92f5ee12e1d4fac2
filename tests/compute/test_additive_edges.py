"""A pair's shapes where few rows are."""

import numpy as np

from app.compute.additive.axes import InputAxis, InputFacts
from app.compute.additive.priors import smooth_pair


def axis_of(index, values):
    return InputAxis(index, values, np.ones(len(values)), InputFacts())


def test_a_pair_does_not_grow_in_the_corner_of_two_long_tails():
    x = np.random.default_rng(0).lognormal(size=(2, 400))
    pair = smooth_pair(axis_of(0, x[0]), axis_of(1, x[1]), variance=1, noise=0)
    first, second = pair.grid
    spread = np.linalg.norm(pair.basis, axis=1).reshape(first.size, second.size)[:-1, :-1]
    assert spread[-1, -1] < 1.2 * spread[-2, -2]


def test_a_rare_switch_keeps_its_shape_in_a_pair():
    axis = axis_of(0, np.repeat([0.0, 1.0], [390, 10]))
    assert axis.shapes(axis.ruler(17), in_pair=True).basis.shape[1] == 1
