"""The fused logistic kernel against the NumPy form that every other loss takes."""

from dataclasses import replace

import numpy as np
import pytest

from app.compute.design import logistic_pass
from app.compute.design.groups import Coded, Dense
from app.compute.design.matrix import DesignBlock
from app.compute.losses import make_loss
from app.compute.solvers.smooth.passes import Fits, evaluate


@pytest.fixture(autouse=True)
def compiled():
    """Until then, small blocks would take the NumPy form too."""
    logistic_pass._sweep_in_double.load()


@pytest.mark.parametrize("size", [1e-3, 1, 30, 1000])
@pytest.mark.parametrize(("n_dense", "n_coded", "extras"), [(1, 0, False), (8, 0, True), (11, 3, False), (3, 1, True)])
def test_it_gives_the_same_sums(n_dense, n_coded, extras, size):
    random = np.random.default_rng(0)
    n = 2500
    labels = [Coded(random.integers(5, size=(n_coded, n)).astype(np.int32), 5)] if n_coded else []
    block = DesignBlock(
        groups=[Dense(random.normal(size=(n_dense, n))), *labels],
        y=random.integers(2, size=n) * 1.0,
        weights=random.integers(3, size=n) * 1.0 if extras else None,
        offset=random.normal(size=n) if extras else None,
        bounds=np.array([0, 7, 7, 2300, n]),
        rows=np.arange(n),
    )
    fits = Fits(make_loss("logistic"), np.array([[1, 1, 0, 2], [0, 0, 0.5, 1]]), None, None, 0)
    base = size * random.normal(size=(2, 1, block.width))
    # Class weights of 1 change nothing but the route.
    expected = evaluate(block, replace(fits, class_weights=np.ones((2, 2))), base)
    for found, wanted in zip(evaluate(block, fits, base), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-12, atol=1e-11)


def test_a_loss_near_zero_keeps_its_digits():
    z = np.array([[20.0, 50, 300]])
    for row in range(3):
        block = DesignBlock([Dense(z[:, [row]])], np.ones(1), None, None, np.arange(2), np.arange(1))
        value, gradient, _ = evaluate(
            block, Fits(make_loss("logistic"), np.ones((1, 1)), None, None, 0), np.ones((1, 1, 1))
        )
        assert value[0] == pytest.approx(np.log1p(np.exp(-z[0, row])), rel=1e-13, abs=0)
        assert gradient.item() == pytest.approx(-z[0, row] / (1 + np.exp(z[0, row])), rel=1e-13, abs=0)
