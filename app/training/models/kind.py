"""All that the package may ask of a kind of model before it is fitted. Light to import, for checks on submission."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import NamedTuple

from app.features.layout import Layout
from app.scoring.model import Model
from app.spec.analyses import Axis
from app.spec.columns import Profiles
from app.spec.training import ModelSpec, ModelType, TrainingSpec
from app.training.candidate import Candidate, SettledSpec
from app.training.data.designs import SharedDesign
from app.training.data.observations import Observations
from app.training.data.target import Target
from app.training.lambdas import Lambdas
from app.training.models.fitter import Fitter


class Needs(NamedTuple):
    method: str
    """The subject of a sentence, such as "The newton solver"."""
    all_rows: bool
    """Whether a fold's rows must be in memory at once."""
    memory: int
    """Roughly the bytes that one fit needs besides the blocks."""
    kept: int = 0
    """The bytes that each finished fit holds until the job ends."""
    at_once: int = 1
    """How many fits run side by side, where there are several."""


class ModelKind(ABC):
    name: ModelType
    title: str
    axes: tuple[Axis, ...]
    """What a complexity curve can vary."""
    has_intercept: bool
    """Whether `model.intercept` applies, so that a model may be a constant, or pass through the origin."""
    takes_monotone = False

    def description(self, model: ModelSpec) -> str:
        """Completes "This is", in a report."""
        return f"a {self.title.lower()}"

    @abstractmethod
    def settle(self, spec: TrainingSpec, target: Target, profiles: Profiles, *, in_grid: bool) -> SettledSpec:
        """Refuses what does not apply to it. In a grid, a setting meant for other candidates is passed over."""

    def check_terms(self, spec: SettledSpec, layout: Layout, profiles: Profiles, n_classes: int | None) -> None:
        """Refuses features that it cannot take."""
        return

    @abstractmethod
    def settings_used(self, spec: SettledSpec, n_classes: int | None) -> Collection[str]:
        """The paths under `model`, `penalty`, `solver` and `inference` that bear on this fit."""

    def rules(self, model: Model) -> list[str] | None:
        return None

    def sized_for(self, model: ModelSpec, n_rows: int) -> ModelSpec:
        """Fills in the defaults that depend on the number of training rows. Folds get the same ones."""
        return model

    def has_hat_matrix(self, spec: SettledSpec) -> bool:
        """Whether its fitter can leave each row out without refitting."""
        return False

    @abstractmethod
    def needs(self, candidate: Candidate, n_rows: int, n_classes: int | None) -> Needs: ...

    @abstractmethod
    def relative_cost(self, spec: SettledSpec, n_rows: int, n_coefficients: int) -> float:
        """The time for a fit, where a linear model under a smooth loss takes 1."""

    @abstractmethod
    def fitter(self, shared: SharedDesign, observed: Observations, lambdas: Lambdas | None) -> Fitter:
        """Without `lambdas`, the fitter chooses a path from the rows of the final fit."""
