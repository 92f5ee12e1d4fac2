"""Routes that only many classes or many columns take."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from tests.simulated import numeric


def test_many_overlapping_classes_reach_the_exact_optimum(fit):
    random = np.random.default_rng(0)
    y = random.integers(20, size=4000)
    x = (random.normal(size=(20, 10))[y] + random.normal(size=(4000, 10))) @ random.normal(size=(10, 10))
    table = {f"x{j}": column for j, column in enumerate(x.T)} | {"y": [f"k{label:02}" for label in y]}
    report = fit(table, penalty="none", cv="none").report
    assert (report.fit.solver, report.fit.converged) == ("lbfgs", True)
    assert report.fit.optimality <= 1e-10
    # From each class's own Hessian alone, it takes over a hundred.
    assert report.fit.iterations < 60
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(x, y)
    slopes = [each.estimate for each in report.coefficients if each.term != "(intercept)"]
    assert slopes == pytest.approx((peer.coef_[1:] - peer.coef_[0]).ravel(), abs=1e-5)


@pytest.mark.parametrize("binary", [False, True])
def test_matrices_taken_in_several_passes_give_the_same_model(fit, monkeypatch, binary):
    table = numeric(150, 6, binary=binary)
    spec = {"penalty": {"type": "lasso", "n_lambdas": 5}}
    whole = fit(table, **spec)
    monkeypatch.setattr("app.compute.design.blocks._NUMBERS_A_PASS", 130)
    batched = fit(table, **spec)
    assert batched.path.cv_mean == pytest.approx(whole.path.cv_mean, rel=1e-9)
