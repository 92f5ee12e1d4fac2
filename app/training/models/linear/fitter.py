"""The fitter for linear models. All folds go to the solver together, which shares its passes over the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from app.compute.arrays import Floats, Ints
from app.compute.inference.held_out import held_out_squared_error
from app.compute.inference.separation.detection import separated_columns
from app.compute.problem import Problem
from app.compute.solution import Options, Path
from app.compute.solvers.lambda_path import lambda_path
from app.compute.solvers.solve import solve
from app.errors import Invalid
from app.features.encoding import Encoding
from app.training.data.designs import SharedDesign
from app.training.data.observations import Observations
from app.training.lambdas import Lambdas, along, stated_strengths
from app.training.models.fitter import Description, Fitter, FoldFit
from app.training.models.fold_model import FoldModel, LinearPredictor
from app.training.models.linear.description import describe_linear
from app.training.outcome import Tick


class LinearFitter(Fitter):
    def __init__(self, batch: SharedDesign, rows: Observations) -> None:
        super().__init__(batch, rows)
        self.problem = Problem(
            batch.design,
            batch.folds,
            batch.candidate.loss(rows.n_classes),
            intercept=self.spec.model.intercept,
            standardize=self.spec.preprocess.standardize,
        )
        solver = self.spec.solver
        settings = solver.model_dump(exclude={"type", "initial"})
        self._options = Options(solver.type, initial=self._initial(), seed=self.spec.seed, **settings)
        self._path: Path | None = None

    def strengths(self) -> Lambdas:
        penalty = self.spec.penalty
        if (stated := stated_strengths(penalty, self.spec.model.loss)) is not None:
            return stated
        assert self.batch.final is not None and penalty.l1_ratio is not None
        ratio = penalty.l1_ratio
        return along(
            lambda_path(self.problem, self.batch.final, ratio, penalty.n_lambdas, penalty.lambda_min_ratio), ratio
        )

    def fit_all(self, strengths: Lambdas, tick: Tick) -> None:
        self._path = solve(self.problem, strengths.values, replace(self._options, progress=tick))

    def predictor(self, fold: int) -> FoldModel:
        assert self._path is not None
        return self._predictor(fold, self._path.coefficients[fold])

    def squared_errors(self) -> Floats | None:
        assert self._path is not None
        return held_out_squared_error(self.problem, self._path) if self.problem.loss.link == "identity" else None

    def final_path(self) -> Floats:
        assert self._path is not None
        return self.problem.scalings[-1].to_original(self._path.coefficients[-1])[..., : self._width(-1)]

    def fit_folds(self, strengths: Lambdas, wanted: Sequence[tuple[int, int]], tick: Tick) -> list[FoldFit]:
        fits: dict[tuple[int, int], FoldFit] = {}
        options = replace(self._options, progress=tick)
        for point in sorted({point for _, point in wanted}):
            folds = [fold for fold, own in wanted if own == point]
            problem, strength = self.problem.select(folds), strengths.values[point]
            if self._path is None:
                path = solve(
                    problem, strength[None], options.for_share(len(fits) / len(wanted), len(folds) / len(wanted))
                )
                coefficients, converged = path.coefficients[:, 0], path.converged[:, 0]
            else:
                coefficients, converged = self._path.coefficients[folds, point], self._path.converged[folds, point]
            outcomes = self._outcomes(folds, problem, strength, coefficients, converged.tolist())
            fits.update({(fold, point): outcome for fold, outcome in zip(folds, outcomes, strict=True)})
        return [fits[pair] for pair in wanted]

    def fit_final(self, strengths: Lambdas, point: int, tick: Tick) -> "FinalLinear":
        final, strength = self.batch.final, strengths.values[point]
        assert final is not None
        # A gradient method's history should show its descent from where the user would start it.
        warm = self._path is not None and self.spec.solver.type == "auto"
        start = self._path.coefficients[[final], point] if self._path is not None and warm else None
        problem = self.problem.select([final])
        path = solve(problem, strength[None], replace(self._options, final=True, start=start, progress=tick))
        [outcome] = self._outcomes([final], problem, strength, path.coefficients[:, 0], path.converged[0].tolist())
        return FinalLinear(outcome, problem, path, self, strengths, point)

    def _outcomes(
        self, folds: list[int], problem: Problem, strength: Floats, coefficients: Floats, converged: list[bool]
    ) -> list[FoldFit]:
        separating = _separating_spared(problem) if strength.any() else separated_columns(problem, coefficients)
        return [
            FoldFit(
                self._predictor(fold, own[None]), done, self.batch.inputs_of(fold, columns) if len(columns) else None
            )
            for fold, own, done, columns in zip(folds, coefficients, converged, separating, strict=True)
        ]

    def _predictor(self, fold: int, coefficients: Floats) -> FoldModel:
        return LinearPredictor(self.problem.loss.link, self.problem.to_base(fold, coefficients))

    def _width(self, fold: int) -> int:
        return int(self.batch.folds[fold].columns.shape[1])

    def _initial(self) -> Floats | None:
        """A fold that lacks some levels has fewer columns, and takes as many of the values as it needs."""
        given, outputs = self.spec.solver.initial, self.problem.loss.outputs
        if not isinstance(given, list):
            return None if given is None else np.array(given)
        values = [0.0] * (not self.spec.model.intercept) + given
        if self.batch.final is not None and len(values) != self._width(-1):
            needed = self._width(-1) - (not self.spec.model.intercept)
            detail = f"`solver.initial` has {len(given)} values, and the model has {needed} coefficients."
            raise Invalid("invalid_value", detail, field="solver.initial")
        return np.tile((values + [0.0] * self.problem.size)[: self.problem.size], (outputs, 1))


def _separating_spared(problem: Problem) -> list[Ints]:
    """A penalty keeps its own columns finite, but not those whose factor is 0."""
    spared = [np.flatnonzero(fold.factors == 0) for fold in problem.folds]
    if max(map(len, spared)) == 1 or problem.loss.link == "identity":
        return [np.empty(0, int)] * len(spared)
    folds = [
        replace(f, columns=f.columns[:, own], factors=f.factors[own])
        for f, own in zip(problem.folds, spared, strict=True)
    ]
    alone = Problem(problem.design, folds, problem.loss, intercept=problem.intercept, standardize=True)
    found = separated_columns(alone, solve(alone, np.zeros((1, 2)), Options()).coefficients[:, 0])
    return [own[columns] for own, columns in zip(spared, found, strict=True)]


@dataclass(frozen=True)
class FinalLinear:
    outcome: FoldFit
    problem: Problem
    """Of this one fit, as is `path`."""
    path: Path
    fitter: LinearFitter
    strengths: Lambdas
    point: int

    def describe(self, encoding: Encoding) -> Description:
        batch, strengths = self.fitter.batch, self.strengths
        penalty, lambda_ = batch.candidate.spec.penalty, float(strengths.lambdas[self.point])
        description = describe_linear(
            self.problem,
            self.path,
            batch,
            encoding,
            self.fitter.rows.classes,
            penalised=lambda_ > 0,
            separated=self.outcome.separated is not None,
        )
        if penalty.type != "none":
            description.fit.lambda_, description.fit.l1_ratio = lambda_, strengths.l1_ratio(self.point, penalty)
        return description
