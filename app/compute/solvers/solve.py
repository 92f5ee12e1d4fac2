"""The one way in to the solvers: every fold of a problem, at every strength of the penalty."""

import math
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np

from app.compute.arrays import Floats
from app.compute.design import products
from app.compute.design.blocks import MemoryBlocks
from app.compute.design.threads import Threads, blas_threads
from app.compute.losses import OneVsRest
from app.compute.problem import Problem
from app.compute.solution import Options, Path, Step
from app.compute.solvers import first_order as gradient
from app.compute.solvers import working_set as wide
from app.compute.solvers.choice import choose, choose_narrow
from app.compute.solvers.least_squares import from_moments as least_squares
from app.compute.solvers.nonsmooth import piecewise
from app.compute.solvers.smooth import lbfgs
from app.compute.solvers.smooth import path as smooth
from app.compute.solvers.smooth.newton import Newton

# Folds go in step as far as their working memory stays within this.
_IN_STEP_BYTES = 2**29
_SIDE_BY_SIDE = ("working_set", "row_space", "interior_point")
_WORTH_SHARING, _MOST_SIDE_BY_SIDE = 2**17, 4


def solve(problem: Problem, strengths: Floats, options: Options) -> Path:
    """`strengths` is (L, 2): rows of (l1, l2), best given from the strongest down."""
    strengths = np.asarray(strengths, float)
    if isinstance(problem.loss, OneVsRest):
        return _one_vs_rest(problem, strengths, options)
    l1, l2 = (strengths.max(axis=0) > 0).tolist()
    choice = choose(problem.loss, options.method, n_rows=problem.n_rows, n_columns=problem.size, l1=l1, l2=l2)
    # Rows at hand are one fold's. Other folds go in step, as far as their working memory allows.
    step = 1 if choice.needs_rows else max(1, _IN_STEP_BYTES // choice.memory)
    count = len(problem.folds)
    step = count if choice.name == "least_squares" else step
    # Where the rows are one block, the cores can share the folds instead.
    shared = choice.name in _SIDE_BY_SIDE and isinstance(problem.design.blocks, MemoryBlocks) and count > 1
    shared = shared and problem.n_rows * problem.size > _WORTH_SHARING

    def solve_from(start: int) -> Path:
        folds = np.arange(start, min(start + step, count))
        own = options.for_share(start / count, 0 if shared else len(folds) / count)
        own = replace(own, start=None if options.start is None else options.start[folds])
        return _solver(choice.name)(problem.select(folds), strengths, own)

    with closing(Threads(min(blas_threads(), _MOST_SIDE_BY_SIDE) if shared else 1)) as threads:
        path = Path.of_folds(threads.map(solve_from, range(0, count, step)), count)
    if problem.loss.link == "softmax":
        _identify_classes(problem, strengths, path)
    return path


def _solver(name: str) -> wide.Solver:
    solvers: dict[str, wide.Solver] = {
        "least_squares": least_squares.solve,
        "newton": partial(smooth.solve, Newton),
        "lbfgs": partial(smooth.solve, lbfgs.LimitedMemory),
        "interior_point": piecewise.solve,
        "working_set": partial(wide.by_working_set, _solve_narrow),
        "row_space": partial(wide.in_row_space, _solve_narrow),
    }
    return solvers.get(name) or partial(gradient.solve, solve)


def _solve_narrow(problem: Problem, strengths: Floats, options: Options) -> Path:
    """For the problems that stand in for a wide one, whatever their own shape."""
    l1, l2 = (strengths.max(axis=0) > 0).tolist()
    choice = choose_narrow(problem.loss, n_rows=problem.n_rows, n_columns=problem.size, l1=l1, l2=l2)
    return _solver(choice.name)(problem, strengths, options)


def warm_up() -> None:
    """Compiles the kernels, or loads them from their cache."""
    products.warm_up()
    least_squares.warm_up()
    lbfgs.warm_up()


def _one_vs_rest(problem: Problem, strengths: Floats, options: Options) -> Path:
    """The objective is the sum over the classes, and the optimality that of the worst."""
    count, parts = problem.loss.outputs, []
    for index in range(count):
        own = options.for_share(index / count, 1 / count)
        if options.start is not None:
            own = replace(own, start=options.start[:, index : index + 1])
        if options.initial is not None and np.ndim(options.initial) == 2 and len(options.initial) == count:
            own = replace(own, initial=options.initial[index : index + 1])
        parts.append(solve(problem.against_rest(index), strengths, own))
    # A class that finished early stays where it ended.
    longest = max(parts, key=lambda part: len(part.history)).history
    steps = [[part.history[min(at, len(part.history) - 1)] for part in parts] for at in range(len(longest))]
    return Path(
        parts[0].solver,
        np.concatenate([part.coefficients for part in parts], axis=2),
        np.sum([part.objective for part in parts], axis=0),
        np.max([part.optimality for part in parts], axis=0),
        np.all([part.converged for part in parts], axis=0),
        np.max([part.iterations for part in parts], axis=0),
        [
            Step(sum(s.objective for s in same), math.hypot(*(s.gradient_norm for s in same)), step.learning_rate)
            for step, same in zip(longest, steps, strict=True)
        ],
    )


def _identify_classes(problem: Problem, strengths: Floats, path: Path) -> None:
    """Without a penalty each class stands against the first. With one, the intercepts as reported add up to 0."""
    unpenalised = ~strengths.any(axis=1)
    for scaling, b in zip(problem.scalings, path.coefficients, strict=True):
        if problem.intercept:
            b[..., 0] -= scaling.to_original(b)[..., 0].mean(axis=1, keepdims=True)
        b[unpenalised] -= b[unpenalised, :1]
