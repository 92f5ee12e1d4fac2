"""Every registered loss, against finite differences and against optimality conditions worked out here."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linprog, minimize

from app.compute.design.blocks import MemoryBlocks
from app.compute.losses import LOSSES, make_loss
from app.compute.optimisers import OPTIMISERS
from app.compute.solution import Options
from app.compute.solvers.lambda_path import lambda_path
from app.compute.solvers.solve import solve
from app.errors import Invalid
from tests.compute.support import make_problem

PENALTIES = {"none": (0, 0), "ridge": (0, 0.05), "lasso": (0.02, 0), "elastic_net": (0.01, 0.03)}
FINAL = Options(final=True)
every_loss = pytest.mark.parametrize("name", LOSSES)
every_penalty = pytest.mark.parametrize("penalty", PENALTIES.values(), ids=PENALTIES)


def loss_named(name, **more):
    return make_loss(name, {"delta": 0.8, "quantile": 0.7, "theta": 2.5}, **more)


def table(loss, n=200, p=5, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(n, p)) * random.uniform(0.5, 3, p) + random.normal(size=p)
    z = 0.4 * x[:, 0] - 0.3 * x[:, 1] + 0.2
    if loss.outputs > 1:
        y = (z[:, None] * np.arange(loss.outputs) + random.gumbel(size=(n, loss.outputs))).argmax(axis=1)
    elif loss.classifies:
        y = z + random.logistic(size=n) > 0
    elif loss.link == "logit":
        y = random.binomial(6, 1 / (1 + np.exp(-z))) / 6
    else:
        y = random.gamma(3, np.exp(z / 2) / 3) if loss.link == "log" else z + random.standard_t(4, n)
    return x, y.astype(float), {"weights": random.uniform(0.2, 2, n), "offset": random.normal(0, 0.2, n)}


def standardised(x, weights):
    centred = x - np.average(x, axis=0, weights=weights)
    return np.column_stack([np.ones(len(x)), centred / np.sqrt(np.average(centred**2, axis=0, weights=weights))])


def violation(loss, x, y, rows, b, penalty, factors=1):
    """Of the subgradient conditions. At a kink, the best slopes are sought by a linear program."""
    columns, weights = standardised(x, rows["weights"]), rows["weights"] / rows["weights"].sum()
    l1, l2 = (np.append(0, value * np.ones(x.shape[1]) * factors) for value in penalty)
    z = b @ columns.T + rows["offset"]
    fixed, room = l2 * b + l1 * np.sign(b), l1 * (b == 0)
    if loss.smooth:
        return np.maximum(np.abs(loss.gradient(y, z) * weights @ columns + fixed) - room, 0).max()
    bounds = np.column_stack([loss.gradient(y, z + step)[0] * weights for step in (-1e-7, 1e-7)])
    both, ones = np.vstack([columns.T, -columns.T]), np.ones((2 * columns.shape[1], 1))
    limits = np.concatenate([room[0] - fixed[0], room[0] + fixed[0]])
    cost = np.append(np.zeros(len(y)), 1)
    return linprog(cost, np.hstack([both, -ones]), limits, bounds=[*bounds, (0, None)]).fun


@every_loss
def test_derivatives_match_finite_differences(name):
    loss = loss_named(name)
    _, y, _ = table(loss)
    z, step = np.random.default_rng(1).normal(size=(1, len(y))), 1e-6
    slope = (loss.value(y, z + step) - loss.value(y, z - step)) / (2 * step)
    curvature = (loss.gradient(y, z + step) - loss.gradient(y, z - step)) / (2 * step)
    np.testing.assert_allclose(loss.gradient(y, z)[0], slope, atol=1e-7)
    np.testing.assert_allclose(loss.curvature(y, z), curvature, atol=1e-7)


@every_loss
@every_penalty
def test_fit_meets_the_optimality_conditions(name, penalty):
    loss, factors = loss_named(name), np.array([1, 0, 2, 1, 0.5])
    x, y, rows = table(loss)
    path = solve(make_problem(x, y, loss, factors=factors, block_rows=64, **rows), [penalty], FINAL)
    assert path.converged.all()
    assert violation(loss, x, y, rows, path.coefficients[0, 0], penalty, factors) < 1e-7


@every_loss
@pytest.mark.parametrize("penalty", [(0, 0.5), (0.08, 0), (0.05, 0.1)], ids=["ridge", "lasso", "elastic_net"])
def test_wide_fit_meets_the_optimality_conditions(name, penalty):
    loss = loss_named(name)
    x, y, rows = table(loss, n=40, p=300)
    path = solve(make_problem(x, y, loss, **rows), [penalty], FINAL)
    assert path.solver == ("working_set" if penalty[0] else "row_space")
    assert path.converged.all()
    assert violation(loss, x, y, rows, path.coefficients[0, 0], penalty) < 1e-6


@pytest.mark.parametrize(("name", "classes"), [("squared", 2), ("quantile", 2), ("logistic", 3)])
def test_a_wide_fold_is_optimal_all_along_its_path(name, classes):
    loss = loss_named(name, n_classes=classes)
    x, y, rows = table(loss, n=45, p=300)
    cells = np.arange(len(y)) % 3
    problem = make_problem(x, y, loss, cells=cells, block_rows=16, **rows)
    lambdas = np.outer(lambda_path(problem, 3, 1, 25, 0.05), [1, 0])
    path, kept = solve(problem.select([2]), lambdas, Options(tolerance=1e-9)), cells != 2
    own = {key: values[kept] for key, values in rows.items()}
    assert path.solver == "working_set"
    for b, penalty in zip(path.coefficients[0], lambdas, strict=True):
        assert violation(loss, x[kept], y[kept], own, b, penalty) < 1e-6


@pytest.mark.parametrize("p", [90, 600])
@pytest.mark.parametrize("lambdas", [[1e-7], [1, 1e-3, 1e-6]], ids=str)
def test_a_lasso_that_all_but_interpolates_reaches_its_optimum(p, lambdas):
    random = np.random.default_rng(0)
    x = random.normal(size=(50, p))
    problem = make_problem(x, x[:, 0] + random.normal(size=50), loss_named("squared"))
    path = solve(problem, np.outer(lambdas, [1, 0]), FINAL)
    assert path.converged.all()
    assert np.count_nonzero(path.coefficients[0, -1]) == 50


def test_a_working_set_grows_under_an_l1_of_0_and_huge_gradients():
    random = np.random.default_rng(0)
    x = random.normal(size=(30, 400))
    problem = make_problem(x, 2e9 * (x[:, 0] + random.normal(size=30)), loss_named("squared"))
    path = solve(problem, [(2e8, 100), (0, 100)], Options())
    np.testing.assert_allclose(path.objective[0, -1], solve(problem, [(0, 100)], Options()).objective[0, 0])


@pytest.mark.parametrize(("name", "p"), [("quantile", 5), ("squared", 300)])
def test_a_block_without_rows_changes_nothing(name, p):
    """As when a split by time leaves a whole row group to the test rows."""
    loss = loss_named(name)
    x, y, rows = table(loss, n=40, p=p)
    problem = make_problem(x, y, loss, **rows)
    expected = solve(problem, [(0.08, 0)], FINAL).coefficients
    (block,) = problem.design.blocks.map(lambda block: block)
    problem.design = replace(problem.design, blocks=MemoryBlocks([block, block.take(slice(0, 0))]))
    np.testing.assert_allclose(solve(problem, [(0.08, 0)], FINAL).coefficients, expected, atol=1e-12)


@every_penalty
@pytest.mark.parametrize("multiclass", ["multinomial", "one_vs_rest"])
def test_multiclass_fit_meets_the_optimality_conditions(multiclass, penalty):
    loss = make_loss("logistic", n_classes=3, multiclass=multiclass)
    x, y, rows = table(loss)
    path = solve(make_problem(x, y, loss, **rows), [penalty], FINAL)
    assert path.converged.all()
    assert violation(loss, x, y, rows, path.coefficients[0, 0], penalty) < 1e-8


@pytest.mark.parametrize("penalty", [(0, 0.01), (0.01, 0)])
def test_many_classes_and_columns_take_the_limited_memory_solver(penalty):
    loss = make_loss("logistic", n_classes=6)
    x, y, rows = table(loss, n=600, p=220)
    path = solve(make_problem(x, y, loss, **rows), [penalty], FINAL)
    assert (path.solver, path.converged.all()) == ("lbfgs", True)
    assert violation(loss, x, y, rows, path.coefficients[0, 0], penalty) < 1e-6


@every_loss
def test_whole_weights_equal_repeated_rows(name):
    loss = loss_named(name)
    x, y, _ = table(loss)
    counts = np.random.default_rng(2).integers(0, 4, len(y))
    weighted = solve(make_problem(x, y, loss, weights=counts), [(0.01, 0.01)], FINAL)
    repeated = solve(make_problem(x.repeat(counts, axis=0), y.repeat(counts), loss), [(0.01, 0.01)], FINAL)
    np.testing.assert_allclose(weighted.coefficients[..., 1:], repeated.coefficients[..., 1:], atol=1e-7)
    np.testing.assert_allclose(weighted.objective, repeated.objective, rtol=1e-10)


@every_loss
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_folds_along_a_path_equal_cold_fits_of_their_own_rows(name, l1_ratio):
    loss = loss_named(name)
    x, y, rows = table(loss, n=150)
    cells = np.arange(len(y)) % 3
    problem = make_problem(x, y, loss, cells=cells, block_rows=40, **rows)
    lambdas = np.outer(lambda_path(problem, 3, l1_ratio, 8, None), [l1_ratio, 1 - l1_ratio])
    path = solve(problem, lambdas, Options(tolerance=1e-9))
    assert path.converged.all()
    kept = cells != 1
    alone = make_problem(x[kept], y[kept], loss, **{key: values[kept] for key, values in rows.items()})
    for point in (2, 7):
        assert path.objective[1, point] == pytest.approx(solve(alone, lambdas[[point]], FINAL).objective[0, 0], 1e-8)


@every_loss
@pytest.mark.parametrize("p", [5, 300])
def test_lasso_path_starts_where_the_first_coefficient_enters(name, p):
    loss = loss_named(name)
    x, y, rows = table(loss, n=60, p=p)
    problem = make_problem(x, y, loss, **rows)
    top = lambda_path(problem, 0, 1, 10, None)[0]
    kept = solve(problem, [(top * 1.001, 0), (top * 0.9, 0)], FINAL).coefficients[0, :, 0, 1:]
    assert not kept[0].any()
    assert kept[1].any()


@pytest.mark.parametrize("name", ["quantile", "hinge"])
@pytest.mark.parametrize("penalty", [(0, 0), (0.01, 0.01)])
def test_many_rows_with_a_kink_are_solved_from_those_near_it(name, penalty):
    loss = loss_named(name)
    x, y, rows = table(loss, n=15_000, p=3)
    path = solve(make_problem(x, y, loss, **rows), [penalty], FINAL)
    assert path.converged.all()
    assert violation(loss, x, y, rows, path.coefficients[0, 0], penalty) < 1e-7


@pytest.mark.parametrize("name", ["squared", "absolute", "logistic", "poisson"])
def test_copies_of_a_column_share_its_coefficient(name):
    loss = loss_named(name)
    x, y, _ = table(loss, n=201)
    single = solve(make_problem(x, y, loss), [(0, 0)], FINAL).coefficients[0, 0, 0]
    doubled = solve(make_problem(np.column_stack([x, x[:, 0]]), y, loss), [(0, 0)], FINAL).coefficients[0, 0, 0]
    np.testing.assert_allclose(doubled[[1, -1]], single[1] / 2, rtol=1e-7)


def test_estimated_huber_delta_is_a_fixed_point():
    loss = make_loss("huber")
    x, y, _ = table(loss)
    path = solve(make_problem(x, y, loss), [(0, 0)], FINAL)
    columns, delta = standardised(x, None), path.estimate[0, 0]
    residuals = y - columns @ path.coefficients[0, 0, 0]
    assert delta == pytest.approx(1.345 * np.median(np.abs(residuals)) / 0.6745, rel=1e-7)
    general = minimize(lambda b: make_loss("huber", {"delta": delta}).value(y, b[None] @ columns.T).mean(), np.zeros(6))
    assert path.objective[0, 0] == pytest.approx(general.fun, rel=1e-7)


@pytest.mark.parametrize("method", OPTIMISERS)
@pytest.mark.parametrize("name", ["squared", "logistic", "poisson", "huber", "quantile", "hinge"])
def test_gradient_methods_get_near_the_optimum_untuned(method, name):
    loss, penalty = loss_named(name), [(0.01, 0.01)]
    x, y, rows = table(loss, n=120)
    problem = make_problem(x, y, loss, **rows)
    path = solve(problem, penalty, Options(method, final=True, max_iterations=30 if method == "sgd" else 200))
    assert path.objective[0, 0] == pytest.approx(solve(problem, penalty, FINAL).objective[0, 0], rel=0.01)
    assert len(path.history) == path.iterations[0, 0]


def test_a_given_rate_takes_the_textbook_steps():
    x, y = np.array([[1.0], [2.0], [4.0]]), np.array([1.0, 3.0, 4.0])
    problem = make_problem(x, y, make_loss("squared"), standardize=False)
    path = solve(problem, [(0, 0)], Options("gd", final=True, learning_rate=0.1, decay=0.5, max_iterations=2))
    columns, b = np.column_stack([np.ones(3), x]), np.zeros(2)
    for rate in (0.1, 0.05):
        b -= rate * (columns @ b - y) @ columns / 3
    np.testing.assert_allclose(problem.scalings[0].to_original(path.coefficients[0, 0, 0]), b)
    assert [step.learning_rate for step in path.history] == [0.1, 0.05]


def test_divergence_suggests_a_rate_that_works():
    loss = make_loss("squared")
    problem = make_problem(*table(loss)[:2], loss)
    with pytest.raises(Invalid) as failure:
        solve(problem, [(0, 0)], Options("gd", learning_rate=50))
    assert failure.value.code == "diverged"
    suggested = float(failure.value.detail.split("Try ")[1].split(",")[0])
    assert solve(problem, [(0, 0)], Options("gd", learning_rate=suggested)).converged.all()
