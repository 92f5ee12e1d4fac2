import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from app.compute.links import sigmoid
from app.compute.metrics.platt import fit_sigmoids


def fit_sigmoid(z, positive, weights):
    """Beside a class that takes other steps, which must make no difference."""
    other = np.arange(len(z), dtype=float)
    return fit_sigmoids(np.array([z, other]), np.array([positive, other > len(z) / 2]), weights)[0]


def test_it_is_logistic_regression_on_softened_targets():
    random = np.random.default_rng(0)
    z = random.normal(50, 3, 200)
    positive = random.random(200) < sigmoid(0.5 * z - 26)
    target = np.where(positive, (positive.sum() + 1) / (positive.sum() + 2), 1 / ((~positive).sum() + 2))
    reference = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
    reference.fit(np.tile(z, 2)[:, None], np.repeat([1, 0], 200), np.append(target, 1 - target))
    expected = reference.coef_[0, 0], reference.intercept_[0]
    assert fit_sigmoid(z, positive, None) == pytest.approx(expected)
    assert fit_sigmoid(z, positive, np.full(200, 1e-4)) == pytest.approx(expected)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_separated_scores_give_a_finite_slope(scale):
    z = np.array([-1, -1, 1, 1]) * scale
    slope, intercept = fit_sigmoid(z, z > 0, None)
    assert sigmoid(slope * z + intercept) == pytest.approx([0.25, 0.25, 0.75, 0.75])


def test_constant_scores_and_a_lone_class_give_the_prior():
    assert fit_sigmoid(np.full(4, 0.1), np.array([0, 0, 1, 1]), None) == pytest.approx((0, 0))
    assert fit_sigmoid(np.array([1.0, 2.0]), np.array([1, 1]), None) == pytest.approx((0, np.log(3)))


def test_scores_that_differ_only_by_rounding_give_the_prior():
    z = np.array([-1, -1, np.nextafter(-1, 0), np.nextafter(-1, 0)])
    assert fit_sigmoid(z, np.array([0, 0, 1, 1]), None) == pytest.approx((0, 0))
