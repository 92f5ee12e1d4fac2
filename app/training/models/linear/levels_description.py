"""A final linear fit with fixed or random terms, as it is stored and reported."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from app.compute.collinearity import dependence
from app.compute.inference.coefficients import Inference
from app.compute.inference.covariance import Method
from app.compute.inference.fit_statistics import WholeFit, statistics
from app.compute.levels.errors import LevelErrors
from app.compute.levels.fit import LevelFit, LevelSolver
from app.compute.problem import Problem
from app.compute.solution import Path
from app.errors import Notice
from app.features.encoding import Encoding
from app.training.models.fitter import Description, Fitter, FoldFit
from app.training.models.fold_model import Sigmoids
from app.training.models.levels.design import ADVICE, LevelDesign
from app.training.models.linear.description import Evidence, describe_linear
from app.wording import for_each_column

_NOT_OF_A_MIXED_MODEL = ("rank", "log_likelihood", "aic", "bic", "adjusted_r2", "f_statistic", "f_p_value")


def describe_with_levels(
    fitter: Fitter,
    final: FoldFit,
    levels: LevelDesign,
    solver: LevelSolver,
    fit: LevelFit,
    encoding: Encoding,
    calibration: Sigmoids | None,
) -> Description:
    path = _as_path(solver, fit)
    penalised = bool(fitter.lambdas.values[final.point])
    loss = solver.summed_loss(fit)
    errors = None if penalised else LevelErrors(solver, fit, loss, fitter.shared.precisions)

    def infer(method: Method) -> Inference | None:
        return errors.infer(path, method, fitter.spec.inference.confidence) if errors else None

    evidence = Evidence(
        _statistics(fitter, solver, fit, replace(path, objective=np.array([[loss / solver.weight]])), errors),
        infer,
        errors.problem if errors else solver.problem,
        has_intercept=solver.problem.intercept and bool(levels.terms.random.all()),
    )
    described = describe_linear(fitter, final, solver.problem, path, encoding, calibration, evidence)
    described.fit.n_rows -= len(solver.separated_rows)
    dispersion = errors.dispersion if errors else solver.variances.dispersion
    swallowed = _swallowed(fitter, solver.problem, errors.problem) if errors else []
    if solver.loss.link == "softmax" and not penalised:
        fit = replace(fit, effects=fit.effects - fit.effects[0])
    return replace(
        described,
        predictor=described.predictor.model_copy(update={"compact": levels.stored(solver, fit, dispersion)}),
        convergence_advice=ADVICE,
        variances=levels.variances(solver),
        notices=[*described.notices, *swallowed, *levels.notices(solver)],
    )


def _as_path(solver: LevelSolver, fit: LevelFit) -> Path:
    path = Path.blank("levels", solver.problem, np.zeros((1, 2)))
    path.coefficients[0, 0] = fit.coefficients
    path.objective[0, 0] = fit.history[-1].objective
    path.optimality[0, 0] = fit.history[-1].gradient_norm
    path.iterations[0, 0] = len(fit.history)
    path.history = fit.history
    if solver.parameter is not None:
        path.estimate = np.array([[solver.parameter]])
    return path


def _statistics(
    fitter: Fitter, solver: LevelSolver, fit: LevelFit, path: Path, errors: LevelErrors | None
) -> dict[str, int | float | None]:
    """Those of the same model with dummies. A mixed model's likelihood would need the levels' Hessian factorised."""
    spec = fitter.spec
    problem = solver.problem
    if len(solver.separated_rows):
        design = replace(problem.design, blocks=solver.blocks, cache={})
        problem = Problem(design, problem.folds, problem.loss, intercept=problem.intercept, standardize=True)
    rank = solver.rows.count - errors.df_residual if errors else np.nan
    figures = statistics(
        problem,
        path,
        penalised=errors is None,
        weight_type=spec.weight_type,
        quasi=spec.quasi,
        precisions=fitter.shared.precisions,
        whole=WholeFit(solver.scores(fit.coefficients, fit.effects), rank),
    )
    if solver.terms.random.any():
        figures |= {name: None for name in _NOT_OF_A_MIXED_MODEL if name in figures}
        if problem.loss.least_squares:
            figures["residual_std_error"] = float(np.sqrt(solver.variances.dispersion))
    return figures


def _swallowed(fitter: Fitter, plain: Problem, within_levels: Problem) -> Iterator[Notice]:
    """Of the columns that would be estimable but for the fixed terms."""
    columns = np.flatnonzero(dependence(within_levels, 0).inestimable & ~dependence(plain, 0).inestimable)
    cause = (
        "collinear with the effects of fixed(), as an input is that never changes within a level. What they take over "
        "has a coefficient of 0 and no standard error. Leave it out, or use random()."
    )
    messages = {name: f"{name!r} is {cause}" for name in fitter.shared.inputs_of(-1, columns)}
    yield from for_each_column("collinear", messages, f"are each {cause}")
