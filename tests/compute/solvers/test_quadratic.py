import numpy as np
import pytest
from sklearn.linear_model import ElasticNet

from app.compute.solvers.quadratic import minimise_along_path, minimise_quadratic


def regression(kind, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(25 if kind == "wide" else 300, 40))
    if kind == "correlated":
        x = 0.03 * x + rng.normal(size=(300, 1))
    if kind == "one_hot":
        x[:, :12] = np.eye(12)[rng.integers(12, size=300)]
    if kind == "copies":
        x[:, 20:] = x[:, :20]
    x = (x - x.mean(0)) / x.std(0)
    y = x[:, :15] @ rng.normal(size=15) + rng.normal(size=len(x))
    return x, y - y.mean()


def violation(hessian, linear, l1, l2, b):
    negative_gradient = linear - hessian @ b - l2 * b
    return np.where(b == 0, np.abs(negative_gradient) - l1, np.abs(negative_gradient - l1 * np.sign(b))).max()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("ratio", [1, 0.5, 0])
@pytest.mark.parametrize("kind", ["plain", "correlated", "one_hot", "copies", "wide"])
def test_optimality_conditions_hold_warm_and_cold(kind, ratio, seed):
    x, y = regression(kind, seed)
    hessian, linear = x.T @ x / len(x), x.T @ y / len(x)
    lambdas = np.abs(linear).max() * np.logspace(0, -5, 30)[:, None] * np.ones(40)
    l1, l2 = ratio * lambdas, (1 - ratio) * lambdas
    path, rounds = minimise_along_path(hessian, linear, l1, l2, np.zeros(40), 1e-12)
    assert rounds.max() < 40
    for point in range(30):
        cold = minimise_quadratic(hessian, linear, l1[point], l2[point], np.zeros(40), 1e-12)
        for b in (path[point], cold):
            assert violation(hessian, linear, l1[point], l2[point], b) < 1e-11


def test_agrees_with_scikit_learn():
    x, y = regression("plain")
    reference = ElasticNet(alpha=0.1, l1_ratio=0.7, fit_intercept=False, tol=1e-14).fit(x, y).coef_
    b = minimise_quadratic(x.T @ x / 300, x.T @ y / 300, np.full(40, 0.07), np.full(40, 0.03), np.ones(40), 0)
    np.testing.assert_allclose(b, reference, atol=1e-11)
    np.testing.assert_array_equal(b == 0, reference == 0)


@pytest.mark.parametrize("kind", ["one_hot", "copies", "wide"])
def test_singular_and_unpenalised_stays_bounded(kind):
    x, y = regression(kind)
    zeros = np.zeros(40)
    b = minimise_quadratic(x.T @ x / len(x), x.T @ y / len(x), zeros, zeros, zeros, 0)
    np.testing.assert_allclose(x @ b, x @ np.linalg.lstsq(x, y, rcond=1e-10)[0], atol=1e-9)
    assert np.abs(b).max() < 100


def test_zero_diagonal_keeps_a_coefficient_at_zero_and_the_start_is_left_alone():
    start = np.ones(2)
    b = minimise_quadratic(np.diag([2.0, 0]), np.array([5.0, 3]), np.ones(2), np.zeros(2), start, 0)
    assert b.tolist() == [2, 0]
    assert start.tolist() == [1, 1]
