"""The settings of one model, as opposed to a request, which may leave defaults open and hold a whole grid."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal, TypeVar

from pydantic import BaseModel

from app.compute.losses import Loss, make_loss
from app.errors import Invalid, Notice
from app.features.layout import Layout
from app.spec.results import Fit, Params
from app.spec.training import (
    Direction,
    InferenceSpec,
    ModelSpec,
    PenaltySpec,
    Preprocess,
    SolverSpec,
    TrainingSpec,
    WeightType,
)

MAX_CANDIDATES = 1000
MANY_LEVELS = 100
"""Beyond this a label does not get a column for each level by default."""

Section = TypeVar("Section", bound=BaseModel)


@dataclass(frozen=True)
class SettledSpec:
    """Columns are named exactly, the parts agree, and only defaults that depend on the training rows may be open."""

    preprocess: Preprocess
    model: ModelSpec
    penalty: PenaltySpec
    solver: SolverSpec
    inference: InferenceSpec
    class_weight: Literal["balanced"] | None
    monotone: dict[str, Direction]
    weight_type: WeightType
    exposure: str | None
    seed: int

    @classmethod
    def of(cls, spec: TrainingSpec, **settled: Any) -> "SettledSpec":
        return cls(**{field.name: getattr(spec, field.name) for field in fields(cls)} | settled)

    @cached_property
    def loss(self) -> Loss | None:
        """Beyond two classes, still the two-class form. None for a kind of model that takes no loss."""
        return None if self.model.loss is None else make_loss(self.model.loss, vars(self.model))

    def loss_of(self, fit: Fit) -> Loss | None:
        """With the value that the fit found for a parameter that was left open, such as Huber's delta."""
        loss = self.loss
        estimate = loss and loss.estimated_parameter and getattr(fit, loss.estimated_parameter)
        return loss.with_estimate(estimate) if loss and estimate else loss

    @property
    def calibrated(self) -> bool:
        return self.loss is not None and self.loss.needs_calibration

    @property
    def quasi(self) -> bool:
        """Whether standard errors estimate a dispersion that the loss takes for fixed."""
        asked = self.inference.dispersion in ("estimated", "auto")
        return asked and self.loss is not None and self.loss.dispersion == "fixed"

    @property
    def exposure_power(self) -> float:
        """A rate weighted by its exposure has the deviance of the total, weighted by this power of the exposure."""
        return self.model.power - 1 if self.exposure and self.model.loss == "tweedie" else 0

    @property
    def penalised(self) -> bool:
        penalty = self.penalty
        if penalty.type in ("none", "auto"):
            return False
        return bool(penalty.l1 or penalty.l2) if penalty.textbook else penalty.lambda_ != 0

    @property
    def one_hot(self) -> str:
        if self.preprocess.one_hot != "auto":
            return self.preprocess.one_hot
        return "full" if self.penalised else "drop_first"


@dataclass(frozen=True)
class Option:
    """One of the requests that `model: auto` expands into."""

    title: str
    """Such as "an additive model"."""
    request: TrainingSpec
    added_terms: list[str]
    """Those of dates and text, which the default features would have left out."""
    sole_because: str | None = None
    """Why there is no other."""
    rulings: Sequence[Notice] = ()
    """What the user hears of only if it wins."""


@dataclass(frozen=True)
class Candidate:
    """One point of the grid, or the whole request if it has none."""

    params: Params
    spec: SettledSpec
    layout: Layout
    large_labels: dict[str, str]
    """The entries of `features` that the default has put in `fixed()` or `random()`, each with its column."""
    n_coefficients: int = 0
    """Besides the intercept. It is counted from the training rows, and only where something depends on it."""
    trying_without_penalty: bool = False
    """Whether `penalty: auto` has settled on none, which stands unless the classes turn out to be separated."""
    option: Option | None = None


def changed(section: Section, **updates: Any) -> Section:
    return section.model_copy(update=updates)


def clash(field: str, problem: str) -> Invalid:
    return Invalid("unsupported_combination", f"{problem}.", field=field)
