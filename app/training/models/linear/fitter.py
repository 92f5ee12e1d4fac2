"""The fitter for linear models. All folds go to the solver together, which shares its passes over the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design import products
from app.compute.design.matrix import DesignBlock
from app.compute.inference.held_out import LeftOut, held_out_squared_error, leave_one_out
from app.compute.inference.separation.detection import separated_columns
from app.compute.links import Link
from app.compute.losses import Loss
from app.compute.problem import Problem
from app.compute.solution import Options, Path
from app.compute.solvers.lambda_path import lambda_path
from app.compute.solvers.solve import solve
from app.errors import Invalid
from app.features.encoding import Encoding
from app.progress import Tick
from app.training.data.designs import SharedDesign
from app.training.data.observations import Observations
from app.training.lambdas import Lambdas, at_ratio
from app.training.models.fitter import Description, Fitter, FoldFit
from app.training.models.fold_model import FoldModel, Sigmoids
from app.training.models.linear.description import describe_linear, evidence_alone

_TOLERANCE_OF_A_SEARCH = 1e-4


@dataclass(frozen=True)
class LinearFoldModel:
    link: Link
    coefficients: Floats
    """(points, outputs, base columns)."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.coefficients.shape[:2]

    def at(self, points: slice) -> FoldModel:
        return replace(self, coefficients=self.coefficients[points])

    def __call__(self, block: DesignBlock) -> Floats:
        # A whole path is scored only to choose among its points, where speed matters and the last bit does not.
        multiply = products.scores_keeping_ties if len(self.coefficients) == 1 else products.scores
        z = multiply(block, self.coefficients.reshape(-1, block.width))
        if block.offset is not None:
            z += block.offset
        return z.reshape(*self.shape, -1)


class LinearFitter(Fitter):
    _final: tuple[Problem, Path]
    """Of the final fit alone, after `fit_final`."""

    def __init__(self, shared: SharedDesign, observed: Observations, lambdas: Lambdas | None, loss: Loss) -> None:
        spec = shared.candidate.spec
        self._problem = Problem(
            shared.design, shared.folds, loss, intercept=spec.model.intercept, standardize=spec.preprocess.standardize
        )
        settings = spec.solver.model_dump(exclude={"type", "initial"})
        self._options = Options(spec.solver.type, initial=_initial(self._problem, shared), seed=spec.seed, **settings)
        self._paths: Path | None = None
        self._solved: dict[int, tuple[Floats, Bools]] = {}
        """By point: every fit's coefficients, and whether it converged."""
        super().__init__(shared, observed, lambdas or _lambdas_from_data(self._problem, shared))

    def fit_paths(self, points: Ints, tick: Tick) -> None:
        options = replace(self._options, start=self._start(range(len(self.shared.folds)), points[0]), progress=tick)
        if self.spec.penalty.search == "coarse" and options.tolerance is None:
            options = replace(options, tolerance=_TOLERANCE_OF_A_SEARCH)
        paths = self._paths = solve(self._problem, self.lambdas.l1_l2[points], options)
        for place, point in enumerate(points.tolist()):
            self._solved[point] = paths.coefficients[:, place], paths.converged[:, place]

    def path_model(self, index: int) -> FoldModel:
        assert self._paths is not None
        return self._model(index, self._paths.coefficients[index])

    def held_out_mse(self) -> Floats | None:
        assert self._paths is not None
        return held_out_squared_error(self._problem, self._paths) if self._problem.loss.link == "identity" else None

    def final_path(self) -> Floats:
        assert self._paths is not None
        width = self.shared.folds[-1].columns.shape[1]
        return self._problem.scalings[-1].to_original(self._paths.coefficients[-1])[..., :width]

    def fit_point(self, indices: Sequence[int], point: int, tick: Tick) -> list[FoldFit]:
        problem = self._problem.select(indices)
        if point in self._solved:
            coefficients, converged = self._solved[point]
            return self._fits(problem, indices, point, coefficients[indices], converged[indices])
        options = replace(self._options, start=self._start(indices, point), progress=tick)
        path = solve(problem, self.lambdas.l1_l2[[point]], options)
        return self._fits(problem, indices, point, path.coefficients[:, 0], path.converged[:, 0])

    def fit_final(self, point: int, tick: Tick) -> FoldFit:
        assert self.shared.final is not None
        indices = [self.shared.final]
        problem = self._problem.select(indices)
        options = replace(self._options, final=True, start=self._start(indices, point), progress=tick)
        path = solve(problem, self.lambdas.l1_l2[[point]], options)
        self._final = problem, path
        return self._fits(problem, indices, point, path.coefficients[:, 0], path.converged[:, 0])[0]

    def left_out(self) -> LeftOut:
        problem, path = self._final
        return leave_one_out(problem, 0, path)

    def describe(self, final: FoldFit, encoding: Encoding, calibration: Sigmoids | None) -> Description:
        evidence = evidence_alone(self, *self._final, penalised=bool(self.lambdas.values[final.point]))
        return describe_linear(self, final, *self._final, encoding, calibration, evidence)

    def _start(self, indices: Sequence[int], point: int) -> Floats | None:
        """Between the solved points on either side, or at the nearest."""
        # A gradient method's history should show its descent from where the user would start it.
        if not self._solved or self.spec.solver.type != "auto":
            return None
        below = max((solved for solved in self._solved if solved <= point), default=min(self._solved))
        above = min((solved for solved in self._solved if solved >= point), default=below)
        share = (point - below) / (above - below) if above > below else 0
        return (1 - share) * self._solved[below][0][indices] + share * self._solved[above][0][indices]

    def _fits(
        self, problem: Problem, indices: Sequence[int], point: int, coefficients: Floats, converged: Bools
    ) -> list[FoldFit]:
        """`problem` and the arrays hold the fits of `indices` alone."""
        if self.lambdas.l1_l2[point].any():
            separating = _separating_unpenalised(problem)
        else:
            separating = separated_columns(problem, coefficients)
        fits = []
        for place, (index, columns) in enumerate(zip(indices, separating, strict=True)):
            model = self._model(index, coefficients[place][None])
            separated = self.shared.inputs_of(index, columns) if len(columns) else None
            fits.append(FoldFit(index, point, model, bool(converged[place]), separated))
        return fits

    def _model(self, index: int, coefficients: Floats) -> FoldModel:
        return LinearFoldModel(self._problem.loss.link, self._problem.to_base(index, coefficients))


def _lambdas_from_data(problem: Problem, shared: SharedDesign) -> Lambdas:
    penalty = shared.candidate.spec.penalty
    assert shared.final is not None and penalty.l1_ratio is not None
    path = lambda_path(problem, shared.final, penalty.l1_ratio, penalty.n_lambdas, penalty.lambda_min_ratio)
    return at_ratio(path, penalty.l1_ratio)


def _initial(problem: Problem, shared: SharedDesign) -> Floats | None:
    """A fold that lacks some levels has fewer columns, and takes as many of the values as it needs."""
    given = shared.candidate.spec.solver.initial
    if not isinstance(given, list):
        return None if given is None else np.array(given)
    values = given if problem.intercept else [0.0, *given]
    width = shared.folds[-1].columns.shape[1]
    if shared.final is not None and len(values) != width:
        needed = width if problem.intercept else width - 1
        detail = f"`solver.initial` has {len(given)} values, and the model has {needed} coefficients."
        raise Invalid("invalid_value", detail, field="solver.initial")
    padded = values + [0.0] * problem.size
    return np.tile(padded[: problem.size], (problem.loss.outputs, 1))


def _separating_unpenalised(problem: Problem) -> list[Ints]:
    """A penalty keeps its own columns finite, but not those whose factor is 0."""
    unpenalised = [np.flatnonzero(fold.factors == 0) for fold in problem.folds]
    if max(map(len, unpenalised)) == 1 or problem.loss.link == "identity":
        return [np.empty(0, int)] * len(unpenalised)
    folds = [
        replace(fold, columns=fold.columns[:, columns], factors=fold.factors[columns])
        for fold, columns in zip(problem.folds, unpenalised, strict=True)
    ]
    alone = Problem(problem.design, folds, problem.loss, intercept=problem.intercept, standardize=True)
    separating = separated_columns(alone, solve(alone, np.zeros((1, 2)), Options()).coefficients[:, 0])
    return [columns[found] for columns, found in zip(unpenalised, separating, strict=True)]
