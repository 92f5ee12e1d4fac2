"""The fitter for trees, forests and networks: one fold after another, each from its rows as a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design.matrix import DesignBlock
from app.features.encoding import Encoding
from app.scoring.predictors.forest import Forest, tree_rules
from app.spec.results import Fit
from app.training.data.designs import SharedDesign
from app.training.data.observations import Observations
from app.training.lambdas import Lambdas, along
from app.training.models.fitter import Description, Fitter, FoldFit
from app.training.models.fold_model import EstimatorPredictor, FoldModel, model_columns, runs
from app.training.models.trees import Estimated, fit_estimator
from app.training.outcome import Tick


class EstimatorFitter(Fitter):
    def __init__(self, batch: SharedDesign, rows: Observations) -> None:
        super().__init__(batch, rows)
        self._estimated: dict[int, Estimated] = {}

    def strengths(self) -> Lambdas:
        return along([0.0], 0)

    def fit_all(self, strengths: Lambdas, tick: Tick) -> None:
        self.fit_folds(strengths, [(fold, 0) for fold in range(len(self.batch.folds))], tick)

    def predictor(self, fold: int) -> FoldModel:
        estimator, columns = self._estimated[fold].predictor, self.batch.folds[fold].columns
        return EstimatorPredictor(estimator, self.rows.n_classes, columns, self.batch.design.shift)

    def fit_folds(self, strengths: Lambdas, wanted: Sequence[tuple[int, int]], tick: Tick) -> list[FoldFit]:
        for done, (fold, _) in enumerate(wanted, 1):
            if fold not in self._estimated:
                self._estimated[fold] = self._fit(fold)
            tick(done / len(wanted))
        return [FoldFit(self.predictor(fold), self._estimated[fold].converged) for fold, _ in wanted]

    def fit_final(self, strengths: Lambdas, point: int, tick: Tick) -> "_FinalEstimator":
        assert self.batch.final is not None
        [outcome] = self.fit_folds(strengths, [(self.batch.final, point)], tick)
        return _FinalEstimator(outcome, self._estimated[self.batch.final], self)

    def _fit(self, index: int) -> Estimated:
        fold, design, response = self.batch.folds[index], self.batch.design, self.rows.response
        # In file order, so that the random draws do not depend on how the rows were dealt into folds.
        rows = np.flatnonzero(self.batch.cells.rows_in(fold.train))
        x = np.empty((len(rows), fold.columns.shape[1] - 1))
        for pieces in design.blocks.map(_training_columns, fold.train, fold.columns, design.shift):
            for numbers, columns in pieces:
                x[np.searchsorted(rows, numbers)] = columns
        y, weights = response.y[rows], None if response.weights is None else response.weights[rows]
        if fold.class_weights is not None:
            weights = fold.class_weights[y.astype(np.intp)] * (1 if weights is None else weights)
        return fit_estimator(self.spec.model, x, y, weights, self.rows.n_classes, self.spec.seed)


def _training_columns(block: DesignBlock, train: Bools, columns: csc_array, shift: Floats) -> list[tuple[Ints, Floats]]:
    return [(run.rows, model_columns(run, columns, shift)) for run in runs(block, train)]


@dataclass(frozen=True)
class _FinalEstimator:
    outcome: FoldFit
    estimated: Estimated
    fitter: EstimatorFitter

    def describe(self, encoding: Encoding) -> Description:
        batch, kind, predictor = self.fitter.batch, self.fitter.spec.model.type, self.estimated.predictor
        fit = Fit(
            n_rows=int(batch.design.cell_rows[batch.folds[-1].train].sum()),
            solver="adam" if kind == "mlp" else "cart",
            converged=self.estimated.converged,
            iterations=self.estimated.iterations,
        )
        rules = None
        if kind == "tree" and isinstance(predictor, Forest):
            rules = tree_rules(predictor, [name for name, _ in encoding.columns], self.fitter.rows.classes)
        return Description(predictor, fit, rules=rules)
