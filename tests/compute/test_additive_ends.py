"""A curve where few rows are: at the ends of its input."""

import numpy as np
import pytest

from app.compute.additive.axes import InputFacts
from app.compute.additive.fit import fit_additive
from app.compute.additive.rows import AdditiveRows
from app.compute.additive.search import Wishes
from app.compute.losses import make_loss

ROWS = 1000


def misses_and_errors(x, truth, noise):
    """At each knot: the fitted curve less the true one, and its standard error."""
    rows = AdditiveRows(x[None], truth(x) + noise, np.ones(ROWS), np.ones(ROWS), np.zeros((1, ROWS)))
    fit = fit_additive(rows, [InputFacts()], Wishes([make_loss("squared")], 0, {}))
    tables = fit.tables_within_rows()
    centred = truth(tables[0,].grid[0].knots) - truth(x).mean()
    return tables[0,].effect[0, :-1] - centred, fit.std_errors(tables)[0,][0, :-1]


@pytest.mark.parametrize(
    "truth",
    [lambda x: 0.8 * np.maximum(14 - x, 0) + 1.1 * np.maximum(x - 22, 0), lambda x: (x - 15) ** 2 / 40],
    ids=["valley", "parabola"],
)
def test_a_curve_keeps_its_slope_at_the_ends_and_its_band_covers_them(truth):
    fits = []
    for seed in range(10):
        random = np.random.default_rng(seed)
        fits.append(misses_and_errors(-8 + 46 * random.beta(2, 2, ROWS), truth, random.normal(0, 2, ROWS)))
    misses, errors = np.array([[miss[[0, -1]], error[[0, -1]]] for miss, error in fits]).transpose(1, 0, 2)
    assert np.abs(misses.mean(axis=0)).max() < 0.8
    assert np.mean(np.abs(misses) < 1.96 * errors) >= 0.8


def test_a_bend_is_not_carried_out_to_a_far_row():
    random = np.random.default_rng(0)
    x = np.append(random.normal(size=ROWS - 1), 15)
    misses, _ = misses_and_errors(x, lambda x: np.minimum(x**2, 9), random.normal(size=ROWS))
    assert abs(misses[-1]) < 3
