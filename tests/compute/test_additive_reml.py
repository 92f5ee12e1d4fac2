"""The formulas of the additive fit against least squares, where they are exact."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from app.compute.additive.axes import InputAxis, InputFacts
from app.compute.additive.descent import inverse_root
from app.compute.additive.evidence import Posterior
from app.compute.additive.rows import AdditiveRows
from app.compute.additive.search import fit_curves
from app.compute.losses import make_loss

N = 80


@pytest.fixture(scope="module")
def fit():
    random = np.random.default_rng(0)
    x = random.normal(size=(2, N))
    y = np.sin(2 * x[0]) + 0.3 * x[1] + random.normal(0, 0.5, N)
    rows = AdditiveRows(x, y, np.ones(N), np.ones(N), np.zeros((1, N)))
    axes = [InputAxis(index, values, rows.weights, InputFacts()) for index, values in enumerate(x)]
    found = fit_curves(rows, axes, make_loss("squared"))
    assert not found.components.local
    return found


def columns_of(fit):
    return np.vstack(list(fit.gram.columns.values())).T.astype(float)


def test_left_out_scores_are_those_of_fits_without_each_row(fit):
    x, y = columns_of(fit), fit.rows.y
    expected = []
    for row, others in enumerate(~np.eye(N, dtype=bool)):
        b = np.linalg.solve(x[others].T @ x[others] + np.diag(fit.hessian.penalties), y[others] @ x[others])
        expected.append(x[row] @ b)
    assert np.abs(fit.z[0] - expected).max() > 0.2
    np.testing.assert_allclose(fit.left_out[0], expected, atol=0.03)


def test_evidence_is_the_fall_in_marginal_likelihood(fit):
    x, components = columns_of(fit), fit.components
    variances = components.by_column([1e4, *(each.variance for each in components.all[1:])])
    dispersion = fit.hessian.penalties[1] * variances[1]

    def log_likelihood(variances):
        return multivariate_normal.logpdf(fit.rows.y, cov=x * variances @ x.T + dispersion * np.eye(N))

    posterior = Posterior(fit, components.all[1:])
    for inputs in (1,), (0,):
        chosen = [each for each in components.all if each.inputs == inputs]
        without = variances * components.by_column([each not in chosen for each in components.all])
        fall = log_likelihood(variances) - log_likelihood(without)
        assert posterior.evidence(chosen) == pytest.approx(fall, rel=0.03)
        posterior.drop(chosen)
        variances = without


def test_left_out_scores_of_groups_are_near_those_of_fits_without_each_group(fit):
    group = np.argsort(np.argsort(fit.rows.x[0])) // 4
    grouped = replace(fit, rows=fit.rows.in_groups(group, [False, False]))
    x, y = columns_of(fit), fit.rows.y
    expected = np.empty(N)
    for others in group != np.unique(group)[:, None]:
        b = np.linalg.solve(x[others].T @ x[others] + np.diag(fit.hessian.penalties), y[others] @ x[others])
        expected[~others] = x[~others] @ b
    assert np.abs(grouped.left_out[0] - expected).mean() < 0.3 * np.abs(fit.left_out[0] - expected).mean()


@pytest.mark.parametrize("size", [1, 96, 97, 401])
def test_the_inverse_root_whitens_a_badly_scaled_hessian(size):
    random = np.random.default_rng(size)
    columns = random.normal(size=(size, size // 2 + 1)) * 10 ** random.uniform(-4, 4, (size, 1))
    hessian = columns @ columns.T
    hessian[np.diag_indices(size)] *= 1 + 1e-5
    root = inverse_root(hessian)
    assert not np.triu(root, 1).any()
    np.testing.assert_allclose(root @ hessian @ root.T, np.eye(size), atol=1e-7)


def test_a_hessian_that_is_not_positive_definite_is_refused():
    with pytest.raises(np.linalg.LinAlgError):
        inverse_root(np.diag(np.r_[np.ones(200), -1]))
