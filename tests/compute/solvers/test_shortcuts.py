"""The quicker routes give what the plain ones do, and awkward small tables take few passes."""

from dataclasses import replace

import numpy as np
import pytest

from app.compute.design.logistic_pass import logistic_sums
from app.compute.losses import make_loss
from app.compute.solution import Options
from app.compute.solvers.nonsmooth import interior_point
from app.compute.solvers.smooth.objective import Objective
from app.compute.solvers.solve import solve
from tests.compute.support import make_problem

RIDGES = np.column_stack([np.zeros(8), np.geomspace(10, 1e-6, 8)])


@pytest.fixture
def passes(monkeypatch):
    """For each pass over the rows, whether it might be in single precision."""
    made = []
    evaluate = Objective.evaluate

    def counted(objective, folds, b):
        made.append(objective.single)
        return evaluate(objective, folds, b)

    monkeypatch.setattr(Objective, "evaluate", counted)
    return made


def logistic_problem(change=lambda x: None):
    random = np.random.default_rng(0)
    n = 30_000
    x = random.normal(size=(n, 18))
    y = x[:, 0] - x[:, 1] + random.logistic(size=n) > 0
    change(x)
    rows = {"weights": random.uniform(0, 2, n), "offset": random.normal(0, 0.2, n), "cells": np.arange(n) % 3}
    return make_problem(x, y, make_loss("logistic"), labels=random.integers(3, size=n), **rows)


def violations(problem, lambdas, path):
    """In double precision, over the gradient of the intercept-only model."""
    objective = Objective(problem)
    null = solve(problem, [[1e9, 0]], Options(final=True)).coefficients[:, 0]
    scale = np.abs(objective.evaluate(objective.folds, null).gradient).max()
    return [
        np.abs(problem.penalty(0, *lambda_).subgradient(b, objective.evaluate(objective.folds, b).gradient)).max()
        / scale
        for lambda_, b in zip(lambdas, path.coefficients.swapaxes(0, 1), strict=True)
    ]


def test_a_path_in_single_precision_meets_its_tolerance_in_double(passes):
    problem, lambdas = logistic_problem(), np.outer(np.geomspace(0.1, 1e-4, 10), [1, 1])
    path = solve(problem, lambdas, Options())
    assert 10 <= sum(passes) <= 60
    assert path.converged.all()
    assert max(violations(problem, lambdas, path)) < 1.1e-5


@pytest.mark.parametrize("options", [Options(final=True), Options(tolerance=1e-9)], ids=["final", "tight"])
def test_more_digits_are_sought_in_double_precision(passes, options):
    path = solve(logistic_problem(), [[1e-3, 1e-3]], options)
    assert path.converged.all()
    assert not any(passes)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: np.multiply(x, 1e40, out=x),
        lambda x: np.multiply(x, 1e-40, out=x),
        lambda x: x.put(0, 1e9),
    ],
    ids=["huge", "tiny", "wild"],
)
def test_columns_that_single_precision_would_spoil_stay_in_double(passes, change):
    path = solve(logistic_problem(change), [[1e-3, 1e-3]], Options())
    assert path.converged.all()
    assert not any(passes)


def small_table(n, p, noise):
    random = np.random.default_rng(1)
    x = random.normal(size=(n, p))
    return x, x @ random.normal(size=p) + noise * random.normal(size=n)


@pytest.mark.parametrize(("n", "p", "noise"), [(12, 10, 1), (30, 10, 0), (200, 3, 1)])
def test_huber_with_a_given_delta_takes_a_step_for_each_lambda(n, p, noise):
    x, y = small_table(n, p, noise)
    rows = {"weights": np.linspace(0, 2, n), "offset": np.linspace(-1, 1, n), "cells": np.arange(n) % 4}
    problem = make_problem(np.column_stack([x, np.ones(n)]), y + 100, make_loss("huber", {"delta": 0.01}), **rows)
    path = solve(problem, RIDGES, Options(tolerance=1e-9))
    assert path.converged.all()
    assert path.iterations.max() <= 2
    plain = solve(problem, RIDGES, Options(final=True, max_iterations=500))
    np.testing.assert_allclose(path.objective, plain.objective, rtol=1e-7)


@pytest.mark.parametrize(("n", "p", "noise", "wild"), [(4, 1, 1, 1e15), (12, 10, 1, 0), (30, 10, 0, 0)])
def test_delta_settles_in_few_passes(passes, n, p, noise, wild):
    x, y = small_table(n, p, noise)
    y[0] += wild
    path = solve(make_problem(x, y, make_loss("huber"), cells=np.arange(n) % 4), RIDGES, Options(tolerance=1e-4))
    assert path.converged.all()
    assert len(passes) < 50 * len(RIDGES)


def test_one_wild_target_moves_huber_no_more_than_a_large_one():
    x, y = small_table(40, 2, 1)
    fits = []
    for wild in (1e3, 1e15):
        y[0] = wild
        fits.append(solve(make_problem(x, y, make_loss("huber")), [[0, 0]], Options(final=True)))
    np.testing.assert_allclose(fits[1].coefficients, fits[0].coefficients, rtol=1e-6)
    np.testing.assert_allclose(fits[1].estimate, fits[0].estimate, rtol=1e-6)


def test_a_later_stage_does_not_fit_the_intercepts_again(passes):
    x, y = small_table(30, 3, 1)
    problem = make_problem(x, y.argsort().argsort() // 10, make_loss("focal", n_classes=3), cells=np.arange(30) % 5)
    first = solve(problem, RIDGES[:1], Options())
    passes.clear()
    solve(problem, RIDGES[:1], Options(start=first.coefficients[:, 0]))
    assert len(passes) == 2 * 3


def test_a_gradient_method_leaves_the_next_fit_of_a_huge_target_its_delta():
    x, y = small_table(60, 2, 1)
    expected = solve(make_problem(x, y, make_loss("huber")), [[0, 0]], Options(final=True))
    problem = make_problem(x, y + 1e9, make_loss("huber"))
    solve(problem, [[0, 0]], Options(method="adam", max_iterations=2))
    found = solve(problem, [[0, 0]], Options(final=True))
    np.testing.assert_allclose(found.estimate, expected.estimate, rtol=1e-5)


@pytest.mark.parametrize("name", ["hinge", "quantile"])
def test_the_compiled_interior_point_method_is_the_plain_one(name):
    interior_point._minimise_compiled.load()
    x, y = small_table(60, 4, 1)
    problem = make_problem(np.column_stack([x, x[:, 0]]), y > 0.5 if name == "hinge" else y, make_loss(name))
    lambdas = [[0, 1], [0.02, 0.02], [0.02, 0], [1e3, 0], [0, 1e-4], [0, 0]]
    options = Options(tolerance=1e-10)
    compiled, plain = solve(problem, lambdas, options), solve(problem, lambdas, replace(options, final=True))
    assert compiled.converged.all()
    assert compiled.iterations.max() <= 25
    np.testing.assert_allclose(compiled.objective, plain.objective, rtol=1e-12)
    np.testing.assert_allclose(compiled.coefficients, plain.coefficients, atol=1e-6)


def test_a_huge_count_leaves_the_negative_binomial_its_digits(passes):
    x, z = small_table(30, 3, 1)
    y = np.exp(z).round()
    y[0] = 1e15
    path = solve(make_problem(x, y, make_loss("negative_binomial")), [[0, 0]], Options(final=True))
    assert path.converged.all()
    assert len(passes) < 250


def test_rounding_the_columns_once_or_in_each_pass_gives_the_same_bits():
    problem = logistic_problem()
    [block] = problem.design.blocks.map(lambda block: block)
    shares, base = 1 - np.eye(3), np.random.default_rng(0).normal(0, 0.3, (3, block.width))
    double, single, kept = (logistic_sums(block, block.y, shares, base, each) for each in ("double", "single", "kept"))
    for exact, rounded, same in zip(double, single, kept, strict=True):
        np.testing.assert_array_equal(rounded, same)
        assert 0 < np.abs(rounded - exact).max() < 1e-6 * np.abs(exact).max()


def test_huber_converges_where_its_bend_is_near_the_scores_rounding():
    x, y = small_table(12, 10, 1)
    path = solve(make_problem(x, y, make_loss("huber", {"delta": 1e-9})), [[0, 1e-11]], Options(final=True))
    assert path.converged.all()
