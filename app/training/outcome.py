"""What training is given besides its data, and what it hands back."""

from collections.abc import Callable
from dataclasses import dataclass

from app.compute.metrics.scores import Scores
from app.scoring.model import Model
from app.spec.results import CvReport, History, ModelReport, PathReport, ScoredRows

Progress = Callable[[float, str], None]
"""Takes the share done and the stage's name. It is called often, so it must be cheap."""
Tick = Callable[[float], None]
"""Takes the share of one piece of work that is done."""


def no_tick(_: float) -> None:
    return None


@dataclass(frozen=True)
class Budget:
    memory: int = 4 * 2**30
    max_terms: int = 50_000


@dataclass(frozen=True)
class Trained:
    model: Model
    report: ModelReport
    scores: dict[ScoredRows, Scores]
    """With repeats, `cv` holds the first."""
    cv: CvReport | None
    path: PathReport | None
    history: History | None
