"""What cross-validation asks of a kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from app.compute.arrays import Floats
from app.errors import Notice
from app.features.encoding import Encoding
from app.scoring.forest import Forest
from app.scoring.model import Linear
from app.scoring.network import Network
from app.spec.results import Coefficient, Fit, History
from app.training.batches import Batch
from app.training.outcome import Tick
from app.training.predictors import Predictor
from app.training.rows import Rows
from app.training.strengths import Strengths


@dataclass(frozen=True)
class FoldFit:
    predictor: Predictor
    converged: bool
    separated: list[str] | None = None
    """If the classes are separated, the input columns that do it: none when a class is simply absent."""


@dataclass(frozen=True)
class Description:
    predictor: Linear | Forest | Network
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

    def __init__(self, batch: Batch, rows: Rows) -> None:
        self.batch, self.rows, self.spec = batch, rows, batch.candidate.spec

    @abstractmethod
    def strengths(self) -> Strengths:
        """A path that depends on the data can be had only from the batch with the final fit."""

    @abstractmethod
    def fit_all(self, strengths: Strengths, tick: Tick) -> None:
        """Every fold at every point. The methods that follow reuse what this finds."""

    @abstractmethod
    def predictor(self, fold: int) -> Predictor:
        """At every point, after `fit_all`."""

    @abstractmethod
    def fit_folds(self, strengths: Strengths, wanted: Sequence[tuple[int, int]], tick: Tick) -> list[FoldFit]:
        """For each pair of a fold and a point."""

    @abstractmethod
    def fit_final(self, strengths: Strengths, point: int, tick: Tick) -> FinalFit: ...

    def squared_errors(self) -> Floats | None:
        """(folds, points) after `fit_all`: the held-out mean squared errors, where no row need be read for them."""
        return None

    def final_path(self) -> Floats | None:
        """(points, outputs, columns) after `fit_all`: the final fit's coefficients on the original scale."""
        return None
