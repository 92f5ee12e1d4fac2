import numpy as np
import pytest

from app.compute.collinearity import dependence
from app.compute.losses import make_loss
from tests.compute.rational import ILL_CONDITIONED, polynomial_problem
from tests.compute.support import make_problem


def judge(*columns, **rows):
    """The rank, and the positions of the coefficients that are not estimable. The intercept is 0."""
    x = np.column_stack(columns)
    found = dependence(make_problem(x, np.arange(len(x)), make_loss("squared"), **rows), -1)
    return found.rank, np.flatnonzero(found.inestimable).tolist()


def normal(rows, columns):
    return np.random.default_rng(0).normal(size=(columns, rows))


@pytest.mark.parametrize("rows", [8, 1000, 200_000])
def test_celsius_with_kelvin_is_collinear_whatever_the_row_count(rows):
    noise, other = normal(rows, 2)
    celsius = np.round(16 + noise, 1)

    assert judge(celsius, other, np.round(celsius + 273.15, 2), block_rows=50_000) == (3, [0, 1, 3])


@pytest.mark.parametrize("rows", [20, 200_000])
def test_a_difference_above_rounding_is_a_column_of_its_own(rows):
    a, b = normal(rows, 2)

    assert judge(a, a + 1e-11 * b) == (3, [])


@pytest.mark.parametrize("name", ILL_CONDITIONED)
def test_ill_conditioned_polynomials_have_full_rank(name):
    x, y, degree = ILL_CONDITIONED[name]

    found = dependence(polynomial_problem(x, y, degree), 0)

    assert (found.rank, found.inestimable.any()) == (degree + 1, False)


def test_a_sum_written_to_fifteen_digits_spares_the_intercept_and_other_columns():
    a, b, c = normal(100, 3) + 5

    assert judge(a, b, c, [float(f"{value:.15g}") for value in a + b]) == (4, [1, 2, 4])


def test_a_small_part_of_a_large_total_is_named():
    a, b, c = normal(100, 3)

    assert judge(1e6 * a, 1e-2 * b, c, 1e6 * a + 1e-2 * b) == (4, [1, 2, 4])


def test_a_copy_among_ill_conditioned_columns_is_told_from_them():
    x = ILL_CONDITIONED["degree ten, far from zero"][0]

    assert judge(*(x**power for power in range(1, 9)), 3 * x**2) == (9, [2, 9])


def test_all_levels_with_an_intercept_are_collinear():
    labels = np.arange(60) % 3

    assert judge(*normal(60, 1), labels=labels) == (4, [0, 2, 3, 4])
    assert judge(*normal(60, 1), labels=labels, intercept=False) == (4, [0])


def test_rows_without_weight_do_not_count():
    a, b = normal(30, 2)
    weights = np.arange(30) >= 5

    assert judge(a, np.where(weights, 2 * a, b), weights=weights) == (2, [1, 2])


def test_a_constant_column_is_not_estimable():
    assert judge(*normal(30, 1), np.full(30, 0.3)) == (2, [2])


@pytest.mark.parametrize("columns", [30, 300])
def test_more_columns_than_rows_leave_nothing_estimable(columns):
    assert judge(*normal(20, columns)) == (20, list(range(columns + 1)))
