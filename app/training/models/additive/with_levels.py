"""The fitter for an additive model that has fixed or random terms. Curves and levels are fitted in turn.

1. The curves are fitted alone, which also chooses the link.
2. The levels are fitted to what is left, on all rows. The inputs' straight lines are free again, since in step 1 they
   took credit for any differences between levels that go with them.
3. The curves are fitted again beside those effects, and so with less noise.
4. The levels are fitted to what those curves leave.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from app.compute.arrays import Floats
from app.compute.design.matrix import DesignBlock
from app.compute.inference.precisions import sample_of
from app.compute.levels.fit import LevelFit, LevelSolver
from app.compute.links import Link
from app.compute.problem import Problem
from app.compute.solution import Options
from app.features.encoding import Encoding
from app.progress import Tick, no_tick, ticking
from app.scoring.predictors.additive import Additive
from app.training.data.designs import SharedDesign
from app.training.data.observations import Observations
from app.training.models.additive.fitter import AdditiveFitter, AdditiveFoldModel
from app.training.models.fitter import Description, FoldFit, PathlessFitter
from app.training.models.fold_model import FoldModel, Sigmoids
from app.training.models.levels.design import ADVICE, LevelDesign, LevelOffset
from app.training.models.levels.terms import MOST_COLUMNS_BESIDE_CURVES


@dataclass(frozen=True)
class AdditiveLevelsModel:
    curves: AdditiveFoldModel
    levels: LevelOffset

    @property
    def link(self) -> Link:
        return self.curves.link

    @property
    def shape(self) -> tuple[int, int]:
        return self.curves.shape

    def at(self, points: slice) -> FoldModel:
        return self

    def __call__(self, block: DesignBlock) -> Floats:
        return self.curves(block.with_more_offset(self.levels))


class AdditiveLevelsFitter(PathlessFitter):
    _final: tuple[AdditiveFitter, FoldFit, LevelSolver, LevelFit, Floats]

    def __init__(self, shared: SharedDesign, observed: Observations) -> None:
        super().__init__(shared, observed)
        self._alone = AdditiveFitter(shared, observed)
        self._levels = LevelDesign(shared)

    def describe(self, final: FoldFit, encoding: Encoding, calibration: Sigmoids | None) -> Description:
        fitter, curves, solver, fit, constant = self._final
        described = fitter.describe(curves, encoding, calibration)
        assert isinstance(described.predictor, Additive)
        bases = (described.predictor.bases + constant).tolist()
        compact = self._levels.stored(solver, fit, solver.variances.dispersion)
        described.fit.converged = final.converged
        described.fit.n_rows -= len(solver.separated_rows)
        return replace(
            described,
            predictor=described.predictor.model_copy(update={"bases": bases, "compact": compact}),
            convergence_advice=described.convergence_advice if fit.converged else ADVICE,
            variances=self._levels.variances(solver),
            notices=[*described.notices, *self._levels.notices(solver)],
        )

    def _fit_each(self, indices: Sequence[int], tick: Tick) -> Iterator[FoldFit]:
        for first in ticking(self._alone.fit_point(indices, 0, no_tick), len(indices), tick):
            yield self._fit(first)

    def _fit(self, first: FoldFit) -> FoldFit:
        assert isinstance(first.model, AdditiveFoldModel)
        _, joint = self._fit_levels(first.index, first.model, with_lines=True)

        beside_levels = self.shared.with_offset(LevelOffset(self._levels.rows, joint.effects))
        fitter = AdditiveFitter(beside_levels, self.observed, first.model.loss)
        [second] = fitter.fit_point([first.index], 0, no_tick)
        assert isinstance(second.model, AdditiveFoldModel)
        solver, fit = self._fit_levels(first.index, second.model, with_lines=False)
        constant = fit.coefficients[:, 0]
        if first.index == self.shared.final:
            self._final = fitter, second, solver, fit, constant
        curves = replace(second.model, base=second.model.base + constant)
        model = AdditiveLevelsModel(curves, LevelOffset(self._levels.rows, fit.effects))
        return FoldFit(first.index, 0, model, second.converged and fit.converged)

    def _fit_levels(self, index: int, model: AdditiveFoldModel, *, with_lines: bool) -> tuple[LevelSolver, LevelFit]:
        shared = self.shared.with_offset(model.curves)
        fold = shared.folds[index]
        loss = model.loss
        kept = slice(1 + MOST_COLUMNS_BESIDE_CURVES // loss.outputs if with_lines else 1)
        fold = replace(fold, columns=fold.columns[:, kept], factors=fold.factors[kept])
        # The offset has the curves' intercept in it.
        design = replace(self._levels.added_to(shared.design), y_shift=0.0)
        problem = Problem(design, [fold], loss, intercept=True, standardize=True, moments=False)
        sample = sample_of(design, fold.train, self.spec.weight_type, shared.precisions)
        solver = LevelSolver(problem, self._levels.terms, sample, Options())
        # A ridge as strong as one row keeps a line finite where it separates the classes.
        return solver, solver.fit(np.array([0, 1 / sample.count]))
