"""What a solver is told, and what it returns. F folds, L strengths, K outputs, P columns."""

from collections.abc import Callable
from dataclasses import dataclass, field

from app.compute.arrays import Bools, Floats, Ints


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
    progress: Callable[[float], None] = _ignore

    def tolerance_for(self, *, exact: bool) -> float:
        if self.tolerance is not None:
            return self.tolerance
        if not self.final:
            return 1e-5
        return 1e-10 if exact else 1e-6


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
