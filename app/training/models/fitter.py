"""What the driver of the folds asks of a kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from app.compute.arrays import Floats, Ints
from app.errors import Notice
from app.features.encoding import Encoding
from app.progress import Tick
from app.scoring.predictors.base import Predictor
from app.spec.base import Label
from app.spec.results import Coefficient, Fit, History, JointTest, Variance
from app.training.data.designs import SharedDesign
from app.training.data.observations import Observations
from app.training.lambdas import UNPENALISED, Lambdas
from app.training.models.fold_model import FoldModel, Sigmoids

if TYPE_CHECKING:
    from app.compute.inference.coefficients import JointCovariance
    from app.compute.inference.held_out import LeftOut


@dataclass(frozen=True)
class FoldFit:
    index: int
    """In the shared design."""
    point: int
    model: FoldModel
    converged: bool
    separated: list[str] | None = None
    """If the classes are separated, the input columns that do it: none when a class is simply absent."""


@dataclass(frozen=True)
class Description:
    predictor: Predictor
    fit: Fit
    convergence_advice: str
    coefficients: list[Coefficient] = field(default_factory=list)
    statistics: dict[str, int | float | None] = field(default_factory=dict)
    history: History | None = None
    notices: list[Notice] = field(default_factory=list)
    reference_levels: dict[str, Label] = field(default_factory=dict)
    reference_class: Label | None = None
    tests: list[JointTest] | None = None
    covariance: "JointCovariance | None" = None
    """Given if and only if `tests` are."""
    variances: list[Variance] = field(default_factory=list)


class Fitter(ABC):
    """Makes the fits of one shared design."""

    def __init__(self, shared: SharedDesign, observed: Observations, lambdas: Lambdas) -> None:
        self.shared = shared
        self.observed = observed
        self.lambdas = lambdas
        self.spec = shared.candidate.spec

    @abstractmethod
    def fit_paths(self, points: Ints, tick: Tick) -> None:
        """Every fit at these lambdas, in ascending order of point. Later calls, of any method, reuse what it finds."""

    @abstractmethod
    def path_model(self, index: int) -> FoldModel:
        """One fit at the points of the last `fit_paths`, as are the next two."""

    def held_out_mse(self) -> Floats | None:
        """(fits, points) after `fit_paths`, where no row need be read for it."""
        return None

    def final_path(self) -> Floats | None:
        """(points, outputs, columns) after `fit_paths`: the final fit's coefficients on the original scale."""
        return None

    @abstractmethod
    def fit_point(self, indices: Sequence[int], point: int, tick: Tick) -> list[FoldFit]:
        """Some fits at one lambda."""

    def fit_final(self, point: int, tick: Tick) -> FoldFit:
        """The model to be served, which may be worth solving more exactly than a fold."""
        assert self.shared.final is not None
        return self.fit_point([self.shared.final], point, tick)[0]

    def left_out(self) -> "LeftOut":
        """After `fit_final`, for a kind that `has_hat_matrix`."""
        raise NotImplementedError

    @abstractmethod
    def describe(self, final: FoldFit, encoding: Encoding, calibration: Sigmoids | None) -> Description:
        """What `fit_final` gave, as it is stored and reported."""


class PathlessFitter(Fitter):
    """For a model without a lambda to tune. Its path is one point, and each fit is made once."""

    def __init__(self, shared: SharedDesign, observed: Observations) -> None:
        super().__init__(shared, observed, UNPENALISED)
        self._fits: dict[int, FoldFit] = {}

    def fit_paths(self, points: Ints, tick: Tick) -> None:
        self.fit_point(range(len(self.shared.folds)), 0, tick)

    def path_model(self, index: int) -> FoldModel:
        return self._fits[index].model

    def fit_point(self, indices: Sequence[int], point: int, tick: Tick) -> list[FoldFit]:
        waiting = [index for index in indices if index not in self._fits]
        self._fits.update((fit.index, fit) for fit in self._fit_each(waiting, tick))
        return [self._fits[index] for index in indices]

    @abstractmethod
    def _fit_each(self, indices: Sequence[int], tick: Tick) -> Iterator[FoldFit]: ...
