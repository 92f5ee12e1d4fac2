"""The ridge on a product of two sparse matrices, against dense algebra and planted effects."""

import numpy as np
import pytest
from scipy.sparse import random_array

from app.compute.losses import make_loss
from app.compute.solvers import factored_ridge
from app.compute.solvers.factored_ridge import RidgeRows, fit_ridge

LOSSES = [make_loss("squared"), make_loss("poisson"), make_loss("logistic"), make_loss("logistic").multinomial(3)]


def factors(n, random):
    return [random_array(shape, density=0.1, rng=random, format="csr") / 1.5 for shape in ((n, 60), (60, 90))]


@pytest.mark.parametrize("loss", LOSSES, ids=range(4))
def test_the_descent_meets_the_conditions_of_the_optimum(monkeypatch, loss):
    monkeypatch.setattr(factored_ridge, "_TOLERANCE", 1e-12)
    random = np.random.default_rng(0)
    left, right = factors(50, random)
    y = random.integers(0, max(loss.outputs, 2), 50).astype(float)
    weights, offset = random.random(50), random.normal(size=(loss.outputs, 50))
    rows = RidgeRows(left, right, y, weights, offset, np.arange(50) % 5, has_constant=True)
    a, _ = factored_ridge._descend(rows, loss, 0.3, (np.zeros((2, *offset.shape)), weights))
    x = np.column_stack([np.ones(50), (left @ right).toarray()])
    b = np.column_stack([rows.constant(a), rows.coefficients(a)])
    gradient = (loss.gradient(y, offset + b @ x.T) * weights) @ x + 0.3 * b
    np.testing.assert_allclose(gradient, 0, atol=1e-4)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
def test_a_faint_effect_is_found_in_any_unit_and_noise_is_not(unit):
    random = np.random.default_rng(0)
    n = 20_000
    left, right = factors(n, random)
    truth = left @ (right @ random.normal(size=90))
    truth = 0.1 * (truth - truth.mean()) / truth.std()
    noise = random.normal(size=n)

    def fit(y):
        rows = RidgeRows(left, right, unit * (y - y.mean()), np.ones(n), np.zeros((1, n)), np.arange(n) % 5, True)
        return fit_ridge(rows, make_loss("squared"))

    found = fit(truth + noise)
    scores = (left @ (right @ found.coefficients[0]) + found.constant) / unit
    assert np.mean((scores - truth) ** 2) < 0.4 * truth.var()
    assert fit(noise) is None
