import numpy as np
import pytest

from app.compute.inference.held_out import held_out_squared_error, leave_one_out
from app.compute.losses import make_loss
from app.compute.solution import Options
from app.compute.solvers.least_squares.from_moments import solve
from tests.compute.support import make_problem, one_hot

SQUARED = make_loss("squared")


def table(n=60):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, 3)) + 10
    rows = {"labels": rng.integers(3, size=(n, 1)), "weights": rng.uniform(0.5, 2, n), "offset": rng.normal(size=n)}
    return x, x @ [1, 2, 3] + rng.normal(size=n), rows


@pytest.mark.parametrize("intercept", [True, False])
def test_errors_from_moments_equal_errors_from_rows(intercept):
    x, y, rows = table()
    cells = np.arange(60) % 4
    problem = make_problem(x, y, SQUARED, intercept=intercept, cells=cells, block_rows=25, **rows)
    path = solve(problem, [[1, 0], [0.1, 0.1], [0, 0]], Options())

    errors = held_out_squared_error(problem, path)

    for fold in range(4):
        fits = problem.scalings[fold].to_original(path.coefficients[fold, :, 0])
        residuals = y - rows["offset"] - fits[:, :1] - fits[:, 1:] @ one_hot(x, rows["labels"]).T
        expected = np.average(residuals**2, axis=1, weights=rows["weights"] * (cells == fold))
        np.testing.assert_allclose(errors[fold], expected, rtol=1e-9)
    assert np.isnan(errors[4]).all()


def test_moments_decline_an_error_that_they_would_lose_in_rounding():
    x, y, _ = table()
    problem = make_problem(x, x[:, 0] + 1e-9 * y**2, SQUARED, cells=np.arange(60) % 4)

    assert held_out_squared_error(problem, solve(problem, [[0, 0]], Options())) is None


def test_leaving_one_out_equals_refitting_except_for_a_row_that_stands_alone():
    x, y, rows = table()
    rows["labels"][7] = 3
    problem = make_problem(x, y, SQUARED, cells=np.arange(60) % 2, block_rows=25, **rows)

    left_out = leave_one_out(problem, 2, solve(problem, [[0, 0]], Options()))

    columns, target, refits = one_hot(x, rows["labels"]), y - rows["offset"], np.empty(60)
    for row in range(60):
        roots = np.sqrt(rows["weights"] * (np.arange(60) != row))
        refits[row] = columns[row] @ np.linalg.lstsq(columns * roots[:, None], target * roots)[0] + rows["offset"][row]
    refits[7] = np.nan
    assert left_out.rows.tolist() == list(range(60))
    assert np.flatnonzero(~left_out.holds).tolist() == [7]
    np.testing.assert_allclose(left_out.predicted, refits, rtol=1e-10)
