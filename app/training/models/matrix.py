"""What trees, forests and networks share: they are fitted one fold after another, each from its rows as a matrix."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design.matrix import DesignBlock
from app.compute.design.pieces import runs
from app.features.encoding import Encoding
from app.progress import Tick, ticking
from app.scoring.predictors.base import MatrixPredictor
from app.spec.columns import Profiles
from app.spec.results import Fit
from app.spec.training import ModelSpec, PenaltySpec, TrainingSpec
from app.training.candidate import MANY_LEVELS, Candidate, SettledSpec, changed, clash
from app.training.data.designs import SharedDesign
from app.training.data.observations import Observations
from app.training.data.target import Target
from app.training.lambdas import Lambdas
from app.training.models.fitter import Description, Fitter, FoldFit, PathlessFitter
from app.training.models.fold_model import MatrixFoldModel, Sigmoids, model_columns
from app.training.models.kind import ModelKind, Needs
from app.training.models.monotone import directions

IMPOSSIBLE = -1000.0
"""The score of a class that no training row has: its probability rounds to zero."""
_LIBRARY_BYTES = 30 * 2**20
"""scikit-learn, once it is imported."""


@dataclass(frozen=True)
class MatrixFit:
    predictor: MatrixPredictor
    converged: bool = True
    iterations: int | None = None


@dataclass(frozen=True)
class MatrixRows:
    x: Floats
    """(n, p), on the original scale."""
    y: Floats
    weights: Floats | None
    """Above 0, and 1 on average."""
    n_classes: int | None
    """Not every class need occur."""
    directions: Ints
    """For each column: 1 or -1 if it is held monotone, else 0."""


class MatrixKind(ModelKind):
    has_intercept = False
    solver: str
    cost: float
    """Its `relative_cost`."""
    settings: tuple[str, ...]
    """Its `settings_used`."""
    convergence_advice = ""
    copies_of_rows = 3
    """How many times over a fit holds its matrix, at most."""

    @abstractmethod
    def fit(self, model: ModelSpec, rows: MatrixRows, seed: int) -> MatrixFit: ...

    def settings_used(self, spec: SettledSpec, n_classes: int | None) -> Collection[str]:
        return self.settings

    def settle(self, spec: TrainingSpec, target: Target, profiles: Profiles, *, in_grid: bool) -> SettledSpec:
        linear_only = {
            "model.loss": spec.model.loss is not None,
            "penalty": spec.penalty.type not in ("auto", "none") or spec.penalty.has_lambda,
            "solver": spec.solver.type != "auto",
            "offset": spec.offset is not None,
            "exposure": spec.exposure is not None,
        }
        for field, given in linear_only.items():
            # A grid cannot vary the offset, so it is meant for every candidate.
            if given and (field in ("offset", "exposure") or not in_grid):
                raise clash(
                    field, f"`{field}` is not for {self.description(spec.model)}. Leave it out, or use a linear model"
                )
        preprocess = spec.preprocess
        if preprocess.one_hot == "auto":
            preprocess = changed(preprocess, one_hot="full")
        if preprocess.max_levels is None:
            preprocess = changed(preprocess, max_levels=MANY_LEVELS)
        model = changed(spec.model, loss=None)
        return SettledSpec.of(spec, preprocess=preprocess, model=model, penalty=PenaltySpec(type="none"))

    def needs(self, candidate: Candidate, n_rows: int, n_classes: int | None) -> Needs:
        model = self.sized_for(candidate.spec.model, n_rows)
        width = candidate.layout.width
        return Needs(
            self.description(model).capitalize(),
            all_rows=True,
            memory=_LIBRARY_BYTES + self.copies_of_rows * 8 * n_rows * width + self.working_bytes(model, width),
            kept=self.predictor_bytes(model, n_rows, width, n_classes),
        )

    def working_bytes(self, model: ModelSpec, width: int) -> int:
        """What a fit needs however few its rows are."""
        return 0

    @abstractmethod
    def predictor_bytes(self, model: ModelSpec, n_rows: int, width: int, n_classes: int | None) -> int: ...

    def relative_cost(self, spec: SettledSpec, n_rows: int, n_coefficients: int) -> float:
        return self.cost

    def fitter(self, shared: SharedDesign, observed: Observations, lambdas: Lambdas | None) -> Fitter:
        return _MatrixFitter(self, shared, observed)


class _MatrixFitter(PathlessFitter):
    def __init__(self, kind: MatrixKind, shared: SharedDesign, observed: Observations) -> None:
        super().__init__(shared, observed)
        self._kind = kind
        self._fitted: dict[int, MatrixFit] = {}

    def _fit_each(self, indices: Sequence[int], tick: Tick) -> Iterator[FoldFit]:
        for index in ticking(indices, len(indices), tick):
            fitted = self._fitted[index] = self._fit(index)
            column_map = self.shared.folds[index].columns
            model = MatrixFoldModel(fitted.predictor, self.observed.n_classes, column_map, self.shared.design.shift)
            yield FoldFit(index, 0, model, fitted.converged)

    def describe(self, final: FoldFit, encoding: Encoding, calibration: Sigmoids | None) -> Description:
        fitted = self._fitted[final.index]
        n_rows = self.shared.n_train(final.index)
        fit = Fit(n_rows=n_rows, solver=self._kind.solver, converged=fitted.converged, iterations=fitted.iterations)
        return Description(fitted.predictor, fit, self._kind.convergence_advice)

    def _fit(self, index: int) -> MatrixFit:
        fold = self.shared.folds[index]
        design = self.shared.design
        # In file order, so that the random draws do not depend on how the rows were dealt into folds.
        rows = np.flatnonzero(self.shared.cells.rows_in(fold.train))
        x = np.empty((len(rows), fold.columns.shape[1] - 1))
        for pieces in design.blocks.map(_training_columns, fold.train, fold.columns, design.shift):
            for numbers, columns in pieces:
                x[np.searchsorted(rows, numbers)] = columns
        y, weights = self.observed.truth(rows)
        if fold.class_weights is not None:
            weights = fold.class_weights[y.astype(np.intp)] * (1 if weights is None else weights)
        if weights is not None:
            counted = weights > 0
            x, y, weights = x[counted], y[counted], weights[counted] / weights[counted].mean()
        layout = self.shared.candidate.layout
        held = directions(self.spec, layout)
        by_column = np.repeat([held.get(term, 0) for term in layout.terms], self.shared.widths[index])
        return self._kind.fit(
            self.spec.model, MatrixRows(x, y, weights, self.observed.n_classes, by_column), self.spec.seed
        )


def biases_of_every_class(biases: Floats, present: Ints, n_classes: int) -> tuple[Floats, Ints]:
    """From those of a fit that saw only the `present` classes. Also returns the classes that its outputs are of."""
    all_biases = np.full(n_classes, IMPOSSIBLE)
    all_biases[present] = 0
    # With two classes present there is one output: the log-odds of the second against the first.
    scored = present[-len(biases) :]
    all_biases[scored] = biases
    return all_biases, scored


def _training_columns(block: DesignBlock, train: Bools, columns: csc_array, shift: Floats) -> list[tuple[Ints, Floats]]:
    return [(run.rows, model_columns(run, columns, shift)) for run in runs(block, train)]
