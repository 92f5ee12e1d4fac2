"""Dense, coded and sparse columns against the plain matrix that they stand for, in products and in every solver."""

import numpy as np
import pytest
from scipy import sparse

from app.compute.design import exact_products, products
from app.compute.design.groups import Coded, Dense, Sparse
from app.compute.design.matrix import DesignBlock
from app.compute.design.shape import RowEntries
from app.compute.losses import make_loss
from app.compute.solution import Options
from app.compute.solvers.choice import choose
from app.compute.solvers.lambda_path import lambda_path
from app.compute.solvers.solve import solve
from tests.compute.support import make_problem

N = 900


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-10)


def scattered(random, n, width, density):
    return random.normal(size=(n, width)) * (random.random((n, width)) < density)


@pytest.fixture(params=[slice(None), slice(100, 800, 3), np.arange(N) ** 2 % 7 == 1, slice(5, 5)])
def some_rows(request):
    """A block with every kind of group, and its matrix."""
    random = np.random.default_rng(0)
    numbers = np.column_stack([np.ones(N), random.normal(size=(N, 2))])
    codes = np.array([random.integers(3, size=N), 3 + random.integers(4, size=N)], np.int32)
    values = random.normal(size=codes.shape)
    words = scattered(random, N, 9, 0.1)
    levels = np.eye(7)[codes]
    z = np.hstack([numbers, levels.sum(axis=0), words, (levels * values[..., None]).sum(axis=0), numbers[:, 1:] ** 2])
    groups = [Dense(numbers.T), Coded(codes, 7), Sparse(sparse.csr_array(words)), Coded(codes, 7, values)]
    groups.append(Dense(numbers.T[1:] ** 2))
    block = DesignBlock(groups, random.normal(size=N), None, None, np.array([0, N]), np.arange(N))
    rows = request.param if isinstance(request.param, slice) else np.flatnonzero(request.param)
    return block.take(rows), z[rows]


def test_products_equal_those_of_the_matrix(some_rows):
    block, z = some_rows
    random = np.random.default_rng(1)
    b, by_row = random.normal(size=(2, block.width)), random.normal(size=(2, len(z)))
    close(products.scores(block, b), b @ z.T)
    close(products.scores_keeping_ties(block, b), b @ z.T)
    close(products.column_sums(block, by_row), by_row @ z)
    close(products.diagonal(block, by_row), by_row @ z**2)
    close(products.gram(block, None), z.T @ z)
    close(products.grams(block, by_row), [z.T * weights @ z for weights in by_row])
    close(products.row_norms(block, b[0] ** 2), z**2 @ b[0] ** -2)
    close(products.sparse_rows(block).toarray(), z)
    close(products.combined(block, sparse.csr_array(b), np.arange(0, len(z), 2)), b @ z[::2].T)
    close(sum(exact_products.residuals(block, b)), block.y - z @ b.sum(axis=0))
    close(sum(exact_products.column_sums(block, tuple(by_row))), by_row.sum(axis=0) @ z)
    if len(z):
        shifted = 2 * np.eye(block.width) + np.eye(1, block.width)
        close(products.ranges(block, sparse.csr_array(shifted)), [1 + 2 * z.min(axis=0), 1 + 2 * z.max(axis=0)])


@pytest.mark.parametrize(
    ("solver", "loss", "n", "width", "penalty"),
    [
        ("least_squares", "squared", 300, 12, (0, 0)),
        ("least_squares", "squared", 300, 12, (0.02, 0.01)),
        ("newton", "logistic", 300, 12, (0.01, 0.01)),
        ("newton", "huber", 300, 12, (0, 0)),
        ("lbfgs", "logistic", 400, 620, (0, 0.5)),
        ("interior_point", "quantile", 300, 12, (0, 0.05)),
        ("working_set", "squared", 60, 300, (0.1, 0.01)),
        ("row_space", "logistic", 60, 300, (0, 0.5)),
        ("gd", "squared", 300, 12, (0, 0.1)),
    ],
)
def test_a_solver_gives_the_same_on_sparse_blocks_as_on_one_dense_one(solver, loss, n, width, penalty):
    random = np.random.default_rng(2)
    x, words = random.normal(size=(n, 2)), scattered(random, n, width, 0.15)
    y = x[:, 0] + words[:, :5].sum(axis=1) + random.normal(size=n)
    y = y > 0 if loss == "logistic" else y
    loss = make_loss(loss, {"delta": 0.8, "quantile": 0.7})
    rows = {"weights": random.uniform(0.2, 2, n), "offset": random.normal(0, 0.2, n), "cells": np.arange(n) % 2}
    options = Options(solver if solver == "gd" else "auto", final=True, tolerance=1e-8)
    whole = make_problem(np.hstack([x, words]), y, loss, **rows)
    in_blocks = make_problem(x, y, loss, sparse=words, block_rows=n // 3 + 1, **rows)
    expected, found = solve(whole, [penalty], options), solve(in_blocks, [penalty], options)
    assert found.solver == solver
    assert found.converged.all()
    np.testing.assert_allclose(found.coefficients, expected.coefficients, atol=1e-6)
    np.testing.assert_allclose(lambda_path(in_blocks, 2, 1, 2, None), lambda_path(whole, 2, 1, 2, None), rtol=1e-6)


def test_many_sparse_columns_are_fitted_without_a_dense_matrix():
    """Dense, these would be 1.2 GB."""
    n, width = 5000, 30_000
    random = np.random.default_rng(3)
    words = sparse.random_array((n, width), density=20 / width, format="csr", rng=random)
    y = words @ random.normal(size=width) + random.logistic(size=n) > 0
    problem = make_problem(np.empty((n, 0)), y, make_loss("logistic"), sparse=words, standardize=False)
    path = solve(problem, [(0, 1e-3)], Options(final=True))
    b = problem.scalings[0].to_original(path.coefficients[0, 0, 0])
    errors = 1 / (1 + np.exp(-b[0] - words @ b[1:])) - y
    assert path.solver == "lbfgs"
    assert np.abs(errors @ words / n + 1e-3 * b[1:]).max() < 1e-8


@pytest.mark.parametrize("l1", [False, True])
def test_one_more_row_of_sparse_columns_needs_no_less_memory(l1):
    shape = {"n_columns": 30_000, "row_entries": RowEntries(dense=3, sparse=50), "l1": l1}
    fewer, more = (choose(make_loss("logistic"), "auto", n_rows=n, **shape) for n in (5000, 5001))
    assert fewer.memory <= more.memory < 2**26
