"""What a solver is told, and what it returns. F folds, L lambdas, K outputs, P columns."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.problem import Problem
from app.progress import Tick, no_tick, part_of


@dataclass(frozen=True)
class Options:
    method: str = "auto"
    final: bool = False
    """Whether this is the model to be served, rather than a fold or a point on the path."""
    tolerance: float | None = None
    max_iterations: int | None = None
    learning_rate: float | None = None
    decay: float | None = None
    batch_size: int | None = None
    momentum: float | None = None
    initial: Floats | None = None
    """The user's starting point for a gradient method: a scalar or (K, P), on the scale that the penalty sees."""
    start: Floats | None = None
    """(F, K, P) standardised coefficients to warm-start from."""
    seed: int = 0
    keep_duals: bool = False
    progress: Tick = no_tick

    def tolerance_for(self, *, exact: bool) -> float:
        if self.tolerance is not None:
            return self.tolerance
        if not self.final:
            return 1e-5
        return 1e-10 if exact else 1e-6

    def for_share(self, done: float, share: float) -> "Options":
        return replace(self, progress=part_of(self.progress, done, share))

    def for_one_of(self, index: int, count: int) -> "Options":
        return self.for_share(index / count, 1 / count)


@dataclass(frozen=True)
class Step:
    objective: float
    gradient_norm: float
    learning_rate: float | None = None


@dataclass
class Path:
    solver: str
    coefficients: Floats
    """(F, L, K, P), on standardised columns."""
    objective: Floats
    """(F, L), as are the next three."""
    optimality: Floats
    converged: Bools
    iterations: Ints
    history: list[Step] = field(default_factory=list)
    """Of a final fit."""
    estimate: Floats | None = None
    """(F, L): the loss's `estimated_parameter`, if it has one."""
    original: Floats | None = None
    """(F, L, K, P) on the original scale, from a solver that knows them better than rescaling would."""
    duals: Floats | None = None
    """(F, L, n), on request, for a loss with a kink: minus the weighted slope that certifies each of a fold's rows."""

    @classmethod
    def blank(cls, solver: str, problem: Problem, lambdas: Floats) -> "Path":
        grid = len(problem.folds), len(lambdas)
        coefficients = np.zeros((*grid, problem.loss.outputs, problem.size))
        return cls(solver, coefficients, np.zeros(grid), np.zeros(grid), np.zeros(grid, bool), np.zeros(grid, int))

    def put(self, place: Any, other: "Path") -> None:
        """Copies in the (F, L) arrays of some folds or lambdas, and takes their history."""
        self.objective[place] = other.objective
        self.optimality[place] = other.optimality
        self.converged[place] = other.converged
        self.iterations[place] = other.iterations
        self.history = other.history
        if other.estimate is not None:
            if self.estimate is None:
                self.estimate = np.zeros(self.objective.shape)
            self.estimate[place] = other.estimate


Solver = Callable[[Problem, Floats, Options], Path]
