from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import ElasticNet

from app.compute.losses import make_loss
from app.compute.problem import Problem
from app.compute.solution import Options
from app.compute.solvers.least_squares.from_moments import solve
from tests.compute.rational import ILL_CONDITIONED, digits, exact_fit, fractions, polynomial_problem, powers
from tests.compute.support import make_design, make_folds, make_problem, one_hot

SQUARED = make_loss("squared")
FINAL = Options(final=True)
NO_PENALTY = np.zeros((1, 2))


def correlated(n, p, correlation=0.5, seed=0):
    rng = np.random.default_rng(seed)
    x = np.sqrt(correlation) * rng.normal(size=(n, 1)) + np.sqrt(1 - correlation) * rng.normal(size=(n, p))
    return x, x[:, :3] @ [1.0, -2.0, 0.5] + 3 + rng.normal(size=n), rng


def original(problem, path, fold=-1):
    return (
        problem.scalings[fold].to_original(path.coefficients[fold, :, 0])
        if path.original is None
        else path.original[fold, :, 0]
    )


class Counted:
    def __init__(self, blocks):
        self.blocks, self.passes = blocks, 0

    def total(self, *arguments):
        self.passes += 1
        return self.blocks.total(*arguments)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_every_fold_meets_optimality_conditions_computed_from_its_rows(l1_ratio, standardize, intercept):
    x, y, rng = correlated(120, 5)
    x = x * [1, 30, 0.1, 1, 5] + [0, 100, 1, -3, 0]
    labels, cells = rng.integers(3, size=(120, 1)), np.arange(120) % 3
    weights, offset, factors = rng.uniform(0, 2, 120), rng.normal(size=120), np.array([1, 0, 2, 1, 1, 1, 1, 0.5])
    rows = {"labels": labels, "weights": weights, "offset": offset, "cells": cells, "block_rows": 50}
    problem = make_problem(x, y, SQUARED, intercept=intercept, standardize=standardize, factors=factors, **rows)
    lambdas = np.geomspace(3, 1e-3, 6)[:, None] * [l1_ratio, 1 - l1_ratio]

    path = solve(problem, lambdas, FINAL)

    assert path.converged.all()
    for fold in range(4):
        share = weights * (cells != fold) / weights[cells != fold].sum()
        columns = one_hot(x, labels)
        scale = np.sqrt(share @ (columns - share @ columns) ** 2) if standardize else 1
        for (l1, l2), fit, objective in zip(lambdas, original(problem, path, fold), path.objective[fold], strict=True):
            residual, b = y - offset - fit[0] - columns @ fit[1:], fit[1:] * scale
            negative_gradient = share * residual @ columns / scale - l2 * factors * b
            violation = np.where(
                b == 0, np.abs(negative_gradient) - l1 * factors, np.abs(negative_gradient - l1 * factors * np.sign(b))
            )
            assert violation.max() < 1e-8
            assert (share @ residual if intercept else fit[0]) == pytest.approx(0, abs=1e-10)
            assert objective == pytest.approx(share @ residual**2 / 2 + factors @ (l1 * abs(b) + l2 * b**2 / 2))


def test_elastic_net_agrees_with_scikit_learn():
    x, y, _ = correlated(200, 12)
    problem = make_problem(x, y, SQUARED, standardize=False)
    peer = ElasticNet(alpha=0.1, l1_ratio=0.7, tol=1e-14, max_iter=100_000).fit(x, y)

    fit = original(problem, solve(problem, [[0.07, 0.03]], FINAL))[0]

    np.testing.assert_allclose(fit, np.r_[peer.intercept_, peer.coef_], atol=1e-9)


def test_strongly_correlated_columns_take_few_rounds():
    x, y, _ = correlated(600, 150, correlation=0.99)

    path = solve(make_problem(x, y, SQUARED), np.geomspace(1, 1e-4, 50)[:, None] * [1, 0], FINAL)

    assert path.converged.all()
    assert path.iterations.max() <= 10


@pytest.mark.parametrize("name", ILL_CONDITIONED)
@pytest.mark.parametrize("weighted", [False, True])
def test_ill_conditioned_polynomials_match_exact_arithmetic(name, weighted):
    x, y, degree = ILL_CONDITIONED[name]
    weights = 1 + np.arange(len(x)) % 3 / 7 if weighted else None
    problem = polynomial_problem(x, y, degree, weights=weights, block_rows=16)

    path = solve(problem, NO_PENALTY, FINAL)

    assert path.converged.all()
    assert digits(path.original[0, 0, 0], exact_fit(powers(x, degree), y, weights)[0]) >= 14


def test_ill_conditioned_folds_predict_as_exact_fits_do():
    x, y, degree = ILL_CONDITIONED["degree ten, far from zero"]
    cells = np.arange(len(x)) % 3
    problem = polynomial_problem(x, y, degree, cells=cells)

    path = solve(problem, NO_PENALTY, Options())

    for fold in range(3):
        exact = exact_fit(powers(x[cells != fold], degree), y[cells != fold])[0]
        difference = powers(x, degree) @ (fractions(original(problem, path, fold)[0]) - exact)
        assert np.abs(difference.astype(float)).max() < 1e-6


def test_levels_weights_and_offsets_are_refined_too():
    rng = np.random.default_rng(1)
    year = 1950 + np.arange(60.0)
    x = np.column_stack([year, 1e3 * year + rng.normal(size=60), year**2])
    labels, weights, offset = np.arange(60) % 3, rng.uniform(1, 2, 60), rng.normal(size=60)
    y = rng.normal(size=60) * 1e3
    design = make_design(x, y, labels=labels, weights=weights, offset=offset, block_rows=25)
    folds = make_folds(design, columns=np.delete(np.eye(7), 4, axis=1))
    problem = Problem(design, folds, SQUARED, intercept=True, standardize=True)
    columns = fractions(np.column_stack([np.ones(60), x, labels == 1, labels == 2]))

    exact = exact_fit(columns, y, weights)[0] - exact_fit(columns, offset, weights)[0]

    assert digits(solve(problem, NO_PENALTY, FINAL).original[0, 0, 0], exact) >= 14


def test_well_conditioned_data_are_read_once_and_still_get_twelve_digits():
    x, y, _ = correlated(30_000, 10)
    design = make_design(x, y, cells=np.arange(30_000) % 5)
    counted = Counted(design.blocks)
    problem = Problem(
        replace(design, blocks=counted, exact_blocks=None),
        make_folds(design),
        SQUARED,
        intercept=True,
        standardize=True,
    )

    path = solve(problem, [[0.1, 0], [0, 0.1], [0, 0]], FINAL)

    assert counted.passes == 1
    reference = np.linalg.lstsq(np.column_stack([np.ones(30_000), x]), y)[0]
    np.testing.assert_allclose(original(problem, path)[-1], reference, rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("rows", [4, 200])
def test_collinear_columns_get_the_smallest_standardised_coefficients(rows):
    x, y, _ = correlated(rows, 5)
    x = np.column_stack([x, 1.8 * x[:, 0] + 32, x[:, 1] - 7 * x[:, 2]])
    problem = make_problem(x, y, SQUARED)

    path = solve(problem, NO_PENALTY, FINAL)

    assert path.converged.all()
    smallest = np.linalg.pinv((x - x.mean(axis=0)) / x.std(axis=0), rcond=1e-10) @ y
    np.testing.assert_allclose(path.coefficients[0, 0, 0], np.r_[y.mean(), smallest], atol=1e-10)


@pytest.mark.parametrize("penalty", [[0, 0], [0.1, 0], [0, 0.1]])
def test_a_constant_target_is_its_own_intercept(penalty):
    problem = make_problem(correlated(30, 3)[0], np.full(30, 0.1), SQUARED)

    path = solve(problem, [penalty], FINAL)

    assert path.converged.all()
    np.testing.assert_allclose(original(problem, path)[0], [0.1, 0, 0, 0], atol=1e-16)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-90, 1), (1e90, 1), (1, 1e-90), (1, 1e90), (1e-60, 1e60)])
def test_units_change_nothing_but_the_coefficients_units(x_unit, y_unit):
    x, y, _ = correlated(50, 3)
    plain, scaled = make_problem(x, y, SQUARED), make_problem(x * x_unit, y * y_unit, SQUARED)

    path = solve(scaled, NO_PENALTY, FINAL)

    assert path.converged.all()
    expected = original(plain, solve(plain, NO_PENALTY, FINAL)) * y_unit / [1, x_unit, x_unit, x_unit]
    np.testing.assert_allclose(original(scaled, path), expected, rtol=1e-12)
