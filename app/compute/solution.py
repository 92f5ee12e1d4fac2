"""What a solver is told, and what it returns. F folds, L strengths, K outputs, P columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from app.compute.arrays import Bools, Floats, Ints

_PER_FOLD = "coefficients", "objective", "optimality", "converged", "iterations", "delta"
_ARRAYS = *_PER_FOLD, "original", "duals"


def _ignore(_: float) -> None:
    return None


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
    progress: Callable[[float], None] = _ignore

    def tolerance_for(self, *, exact: bool) -> float:
        if self.tolerance is not None:
            return self.tolerance
        if not self.final:
            return 1e-5
        return 1e-10 if exact else 1e-6

    def for_share(self, done: float, share: float) -> "Options":
        """For a piece of the work, whose progress from 0 to 1 is a `share` of the whole, after `done`."""
        return replace(self, progress=lambda fraction: self.progress(done + share * fraction))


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
    delta: Floats | None = None
    """(F, L): Huber's delta, where it was estimated."""
    original: Floats | None = None
    """(F, L, K, P) on the original scale, from a solver that knows them better than rescaling would."""
    duals: Floats | None = None
    """(F, L, n), on request, for a loss with a kink: minus the weighted slope that certifies each of a fold's rows."""

    @classmethod
    def blank(cls, solver: str, shape: tuple[int, int, int, int]) -> "Path":
        """To be filled in; `shape` is (F, L, K, P)."""
        grid = shape[:2]
        return cls(solver, np.zeros(shape), np.zeros(grid), np.zeros(grid), np.zeros(grid, bool), np.zeros(grid, int))

    def at(self, strengths: slice) -> "Path":
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        return replace(self, **{name: array[:, strengths] for name, array in arrays.items() if array is not None})

    @classmethod
    def of_strengths(cls, parts: Sequence["Path"]) -> "Path":
        """The history is the last part's."""

        def joined(name: str) -> Any:
            arrays = [getattr(part, name) for part in parts]
            return None if any(array is None for array in arrays) else np.concatenate(arrays, 1)

        return replace(parts[-1], **{name: joined(name) for name in _ARRAYS})

    @classmethod
    def of_folds(cls, parts: Iterator["Path"], count: int) -> "Path":
        """Each part is copied in as it comes, since a wide path is large."""
        whole: dict[str, Any] = {}
        done = 0
        for part in parts:
            if len(part.objective) == count:
                return part
            for name in _PER_FOLD:
                if (array := getattr(part, name)) is not None:
                    if name not in whole:
                        whole[name] = np.empty((count, *array.shape[1:]), array.dtype)
                    whole[name][done : done + len(array)] = array
            done += len(part.objective)
        return cls(part.solver, history=part.history, **whole)
