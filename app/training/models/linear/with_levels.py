"""The fitter for a linear model that has fixed or random terms. Each fold learns its own effects and variances."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from app.compute.arrays import Floats, Ints
from app.compute.design.matrix import DesignBlock
from app.compute.inference.precisions import sample_of
from app.compute.levels.fit import FEW_ROWS, LevelFit, LevelSolver
from app.compute.levels.hausman import can_absorb, shrinking_misleads
from app.compute.links import Link
from app.compute.losses import Loss
from app.compute.problem import Problem
from app.compute.solution import Options
from app.features.encoding import Encoding
from app.features.kinds.levels import LevelTerm
from app.progress import Tick, no_tick, ticking
from app.training.data.designs import SharedDesign
from app.training.data.observations import Observations
from app.training.lambdas import Lambdas, at_ratio
from app.training.models.fitter import Description, Fitter, FoldFit
from app.training.models.fold_model import FoldModel, Sigmoids
from app.training.models.levels.design import LevelDesign, LevelOffset
from app.training.models.linear.fitter import LinearFitter, LinearFoldModel
from app.training.models.linear.levels_description import describe_with_levels

_ITERATIONS_IF_SEPARATED = 20
_MOST_KEPT = 50


@dataclass(frozen=True)
class LinearLevelsModel:
    linear: LinearFoldModel
    levels: LevelOffset
    """Its effects are by point and then output."""

    @property
    def link(self) -> Link:
        return self.linear.link

    @property
    def shape(self) -> tuple[int, int]:
        return self.linear.shape

    def at(self, points: slice) -> FoldModel:
        effects = self.levels.effects.reshape(*self.shape, -1)[points]
        linear = replace(self.linear, coefficients=self.linear.coefficients[points])
        return LinearLevelsModel(linear, replace(self.levels, effects=np.concatenate(effects)))

    def __call__(self, block: DesignBlock) -> Floats:
        return self.linear(block) + self.levels(block).reshape(*self.shape, -1)


class LinearLevelsFitter(Fitter):
    _final: tuple[LevelSolver, LevelFit]

    def __init__(self, shared: SharedDesign, observed: Observations, lambdas: Lambdas | None, loss: Loss) -> None:
        self._plain = LinearFitter(shared, observed, lambdas, loss)
        """The same model without the levels."""
        super().__init__(shared, observed, self._plain.lambdas)
        self._levels = LevelDesign(shared)
        # Fixed effects span a constant, whether or not one is asked for.
        intercept = self.spec.model.intercept or not self._levels.terms.random.all()
        design = self._levels.added_to(shared.design)
        standardize = self.spec.preprocess.standardize
        self._problem = Problem(design, shared.folds, loss, intercept=intercept, standardize=standardize)
        self._options = Options(tolerance=self.spec.solver.tolerance, max_iterations=self.spec.solver.max_iterations)
        self._solved: dict[tuple[int, int], LevelFit] = {}
        """By fit and point."""
        self._points: list[int] = []
        self._on_path: dict[int, LevelSolver] = {}
        """On a small table each fit's solver is kept, so that the next stage of a search goes on from the last."""
        if lambdas is None and (ratio := self.spec.penalty.l1_ratio):
            top = self._solver(len(shared.folds) - 1, self._options).lasso_top() / ratio
            self.lambdas = at_ratio(self.lambdas.values * (top / self.lambdas.values[0] or 1), ratio)

    def fit_paths(self, points: Ints, tick: Tick) -> None:
        self._points = points.tolist()
        for index in ticking(range(len(self.shared.folds)), len(self.shared.folds), tick):
            solver = self._on_path.get(index) or self._solver(index, self._options)
            for point in self._points:
                self._solved[index, point] = solver.fit(self.lambdas.l1_l2[point])
            if self._problem.n_rows <= FEW_ROWS and len(self.shared.folds) <= _MOST_KEPT:
                self._on_path[index] = solver

    def path_model(self, index: int) -> FoldModel:
        return self._model(index, [self._solved[index, point] for point in self._points])

    def final_path(self) -> Floats:
        last = len(self.shared.folds) - 1
        coefficients = np.array([self._solved[last, point].coefficients for point in self._points])
        return self._problem.scalings[last].to_original(coefficients)[..., : self.shared.folds[last].columns.shape[1]]

    def fit_point(self, indices: Sequence[int], point: int, tick: Tick) -> list[FoldFit]:
        fits = []
        for index in ticking(indices, len(indices), tick):
            separated, options = self._prepared(index, point, self._options)
            fit = self._solved.get((index, point)) or self._solver(index, options).fit(self.lambdas.l1_l2[point])
            fits.append(FoldFit(index, point, self._model(index, [fit]), fit.converged, separated))
        return fits

    def fit_final(self, point: int, tick: Tick) -> FoldFit:
        index = self.shared.final
        assert index is not None
        separated, options = self._prepared(index, point, replace(self._options, final=True))
        solver = self._solver(index, options)
        fit = solver.fit(self.lambdas.l1_l2[point])
        self._final = solver, fit
        return FoldFit(index, point, self._model(index, [fit]), fit.converged, separated)

    def misleading(self, terms: list[LevelTerm]) -> dict[LevelTerm, bool]:
        """Those of some random terms that bias a coefficient, each with whether it can be fixed instead.

        The lambdas must be `UNPENALISED`.
        """
        index = len(self.shared.folds) - 1
        separated, options = self._prepared(index, 0, self._options)
        if separated is not None:
            return {}
        solver = self._solver(index, options)
        fit = solver.fit(np.zeros(2))
        places = {term: self._levels.order.index(term) for term in terms}
        return {term: can_absorb(solver, at) for term, at in places.items() if shrinking_misleads(solver, fit, at)}

    def describe(self, final: FoldFit, encoding: Encoding, calibration: Sigmoids | None) -> Description:
        return describe_with_levels(self, final, self._levels, *self._final, encoding, calibration)

    def _prepared(self, index: int, point: int, options: Options) -> tuple[list[str] | None, Options]:
        """Columns that separate the target by themselves do so beside the levels too, and leave nothing to converge."""
        if self._problem.loss.separation is None:
            return None, options
        separated = self._plain.fit_point([index], point, no_tick)[0].separated
        return separated, options if separated is None else replace(options, max_iterations=_ITERATIONS_IF_SEPARATED)

    def _solver(self, index: int, options: Options) -> LevelSolver:
        shared = self.shared
        sample = sample_of(shared.design, shared.folds[index].train, self.spec.weight_type, shared.precisions)
        return LevelSolver(self._problem.select([index]), self._levels.terms, sample, options, quasi=self.spec.quasi)

    def _model(self, index: int, fits: list[LevelFit]) -> FoldModel:
        base = self._problem.to_base(index, np.array([fit.coefficients for fit in fits]))
        effects = np.concatenate([fit.effects for fit in fits])
        return LinearLevelsModel(
            LinearFoldModel(self._problem.loss.link, base), LevelOffset(self._levels.rows, effects)
        )
