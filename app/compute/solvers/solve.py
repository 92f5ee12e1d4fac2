"""The one way in to the solvers. For each fold, and each row (l1, l2) of the lambdas, they minimise

    weighted mean of loss(y, offset + X b) + sum(l1 |b|) + sum(l2 b²) / 2

where X is the fold's standardised columns. `Problem.penalty` scales l1 and l2 for each column.
"""

import math
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial

import numpy as np

from app.compute.arrays import Floats, Ints
from app.compute.design.blocks import MemoryBlocks
from app.compute.design.threads import Threads, blas_threads, one_blas_thread
from app.compute.optimisers import OPTIMISERS
from app.compute.problem import Problem
from app.compute.solution import Options, Path, Solver, Step
from app.compute.solvers import first_order, wide
from app.compute.solvers.choice import Choice, choose, choose_narrow
from app.compute.solvers.least_squares import from_moments
from app.compute.solvers.nonsmooth import piecewise
from app.compute.solvers.smooth import lbfgs, newton, small_huber
from app.compute.solvers.smooth.path import follow_path

_GROUP_BYTES = 2**29
_THREADED = ("working_set", "row_space", "interior_point")
_MIN_THREADED_ENTRIES = 2**17
_MIN_THREADED_COLUMNS = 300
_MAX_THREADS = 4


def solve(problem: Problem, lambdas: Floats, options: Options) -> Path:
    """`lambdas` is (L, 2), best given from the largest down."""
    lambdas = np.asarray(lambdas, float)
    if problem.loss.link == "one_vs_rest":
        return _one_vs_rest(problem, lambdas, options)
    l1 = bool(lambdas[:, 0].any())
    entries = problem.design.row_entries
    choice = choose(
        problem.loss, options.method, n_rows=problem.n_rows, n_columns=problem.size, row_entries=entries, l1=l1
    )
    with one_blas_thread() if _has_small_matrices(choice, problem) else nullcontext():
        path = _solve_in_groups(choice, problem, lambdas, options)
    if problem.loss.link == "softmax":
        _identify_classes(problem, lambdas, path)
    return path


def _has_small_matrices(choice: Choice, problem: Problem) -> bool:
    if problem.size >= _MIN_THREADED_COLUMNS:
        return False
    # Least squares works on the moments, however many rows there are.
    return choice.name == "least_squares" or problem.n_rows * problem.size <= _MIN_THREADED_ENTRIES


def _solve_in_groups(choice: Choice, problem: Problem, lambdas: Floats, options: Options) -> Path:
    """The folds of a group share each pass over the rows, so groups are as large as memory allows."""
    count = len(problem.folds)
    size = 1 if choice.needs_rows else max(1, _GROUP_BYTES // choice.memory)
    if size >= count or choice.name == "least_squares":
        return _SOLVERS[choice.name](problem, lambdas, options)
    # Where the rows are one block, the cores can share the folds instead.
    threaded = (
        choice.name in _THREADED
        and isinstance(problem.design.blocks, MemoryBlocks)
        and problem.n_rows * problem.size > _MIN_THREADED_ENTRIES
    )

    def solve_group(folds: Ints) -> Path:
        for_group = options.for_share(folds[0] / count, 0 if threaded else len(folds) / count)
        if options.start is not None:
            for_group = replace(for_group, start=options.start[folds])
        return _SOLVERS[choice.name](problem.select(folds), lambdas, for_group)

    groups = np.split(np.arange(count), range(size, count, size))
    path = Path.blank(choice.name, problem, lambdas)
    with closing(Threads(min(blas_threads(), _MAX_THREADS) if threaded else 1)) as threads:
        # Each group's path is copied in as it comes, since a wide path is large.
        for folds, solved in zip(groups, threads.map(solve_group, groups), strict=True):
            path.coefficients[folds] = solved.coefficients
            path.put(folds, solved)
    return path


def _solve_narrow(problem: Problem, lambdas: Floats, options: Options) -> Path:
    """For the subproblems of a wide problem, whatever their own shape."""
    l1 = bool(lambdas[:, 0].any())
    choice = choose_narrow(problem.loss, n_rows=problem.n_rows, n_columns=problem.size, l1=l1)
    return _SOLVERS[choice.name](problem, lambdas, options)


def _by_newton(problem: Problem, lambdas: Floats, options: Options) -> Path:
    # An exact search's steps are not counted, so it could not keep to a limit on them.
    exact_search = options.max_iterations is None and small_huber.suits(problem, lambdas)
    return follow_path(small_huber.SmallHuber if exact_search else newton.Newton, problem, lambdas, options)


_SOLVERS: dict[str, Solver] = {
    "least_squares": from_moments.solve,
    "newton": _by_newton,
    "lbfgs": partial(follow_path, lbfgs.LimitedMemory),
    "interior_point": piecewise.solve,
    "working_set": partial(wide.by_working_set, _solve_narrow),
    "row_space": partial(wide.in_row_space, _solve_narrow),
    **dict.fromkeys(OPTIMISERS, partial(first_order.solve, solve)),
}


def _one_vs_rest(problem: Problem, lambdas: Floats, options: Options) -> Path:
    """The objective is the sum over the classes, and the optimality that of the worst."""
    count = problem.loss.outputs
    paths = []
    for index in range(count):
        for_class = options.for_one_of(index, count)
        if options.start is not None:
            for_class = replace(for_class, start=options.start[:, index : index + 1])
        if options.initial is not None and np.shape(options.initial)[:-1] == (count,):
            for_class = replace(for_class, initial=options.initial[[index]])
        paths.append(solve(problem.against_rest(index), lambdas, for_class))
    return Path(
        paths[0].solver,
        np.concatenate([path.coefficients for path in paths], axis=2),
        np.sum([path.objective for path in paths], axis=0),
        np.max([path.optimality for path in paths], axis=0),
        np.all([path.converged for path in paths], axis=0),
        np.max([path.iterations for path in paths], axis=0),
        _summed([path.history for path in paths]),
    )


def _summed(histories: list[list[Step]]) -> list[Step]:
    """A class that finished early stays where it ended."""
    longest = max(histories, key=len)
    total = []
    for index, leader in enumerate(longest):
        steps = [history[min(index, len(history) - 1)] for history in histories]
        norm = math.hypot(*(step.gradient_norm for step in steps))
        total.append(Step(sum(step.objective for step in steps), norm, leader.learning_rate))
    return total


def _identify_classes(problem: Problem, lambdas: Floats, path: Path) -> None:
    """Without a penalty each class stands against the first. With one, the intercepts as reported add up to 0."""
    unpenalised = ~lambdas.any(axis=1)
    for scaling, b in zip(problem.scalings, path.coefficients, strict=True):
        if problem.intercept:
            b[..., 0] -= scaling.to_original(b)[..., 0].mean(axis=1, keepdims=True)
        b[unpenalised] -= b[unpenalised, :1]
