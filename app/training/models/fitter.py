"""What cross-validation asks of a kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from app.compute.arrays import Floats
from app.errors import Notice
from app.features.encoding import Encoding
from app.scoring.model import StoredPredictor
from app.spec.results import Coefficient, Fit, History
from app.training.data.designs import SharedDesign
from app.training.data.observations import Observations
from app.training.lambdas import Lambdas
from app.training.models.fold_model import FoldModel
from app.training.outcome import Tick


@dataclass(frozen=True)
class FoldFit:
    predictor: FoldModel
    converged: bool
    separated: list[str] | None = None
    """If the classes are separated, the input columns that do it: none when a class is simply absent."""


@dataclass(frozen=True)
class Description:
    predictor: StoredPredictor
    fit: Fit
    coefficients: list[Coefficient] = field(default_factory=list)
    statistics: dict[str, int | float | None] = field(default_factory=dict)
    rules: list[str] | None = None
    history: History | None = None
    notices: list[Notice] = field(default_factory=list)


class FinalFit(Protocol):
    @property
    def outcome(self) -> FoldFit: ...

    def describe(self, encoding: Encoding) -> Description: ...


class Fitter(ABC):
    """Fits one batch. Folds are named by their place in it."""

    def __init__(self, batch: SharedDesign, rows: Observations) -> None:
        self.batch, self.rows, self.spec = batch, rows, batch.candidate.spec

    @abstractmethod
    def strengths(self) -> Lambdas:
        """A path that depends on the data can be had only from the batch with the final fit."""

    @abstractmethod
    def fit_all(self, strengths: Lambdas, tick: Tick) -> None:
        """Every fold at every point. The methods that follow reuse what this finds."""

    @abstractmethod
    def predictor(self, fold: int) -> FoldModel:
        """At every point, after `fit_all`."""

    @abstractmethod
    def fit_folds(self, strengths: Lambdas, wanted: Sequence[tuple[int, int]], tick: Tick) -> list[FoldFit]:
        """For each pair of a fold and a point."""

    @abstractmethod
    def fit_final(self, strengths: Lambdas, point: int, tick: Tick) -> FinalFit: ...

    def squared_errors(self) -> Floats | None:
        """(folds, points) after `fit_all`: the held-out mean squared errors, where no row need be read for them."""
        return None

    def final_path(self) -> Floats | None:
        """(points, outputs, columns) after `fit_all`: the final fit's coefficients on the original scale."""
        return None
