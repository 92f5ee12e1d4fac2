"""A final linear fit as it is stored and reported: coefficients, their tests, and the figures of the fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from app.compute.arrays import Floats
from app.compute.inference.coefficients import Inference, infer
from app.compute.inference.covariance import Method
from app.compute.inference.fit_statistics import statistics
from app.compute.losses import parameters_of
from app.compute.metrics.summary import plain
from app.compute.problem import Problem
from app.compute.solution import Path
from app.features.encoding import Encoding
from app.scoring.effects.importance import coefficient_sizes
from app.scoring.predictors.linear import IntervalBasis, Linear
from app.spec.base import Label
from app.spec.results import INTERCEPT, Coefficient, Fit, History
from app.training.models.fitter import Description, Fitter, FoldFit
from app.training.models.fold_model import Sigmoids
from app.training.models.linear.assumptions import against_sandwich, doubts_about_tests
from app.training.models.linear.dependence import Undetermined, undetermined
from app.training.models.linear.missing_errors import weak_errors, why_no_errors
from app.training.models.linear.testing import InferBy, chosen_inference, joint_tests, overall_test


@dataclass(frozen=True)
class Evidence:
    """What the rows say of a fit, which depends on what was fitted beside its columns."""

    statistics: dict[str, int | float | None]
    infer: InferBy
    tested: Problem
    """Its dependence among the columns is the one that the errors allow for."""
    has_intercept: bool
    """Whether that is a coefficient to report."""


def evidence_alone(fitter: Fitter, problem: Problem, path: Path, *, penalised: bool) -> Evidence:
    """For a fit of nothing but the problem's columns."""
    spec = fitter.spec
    weight_type, precisions = spec.weight_type, fitter.shared.precisions
    figures = statistics(
        problem, path, penalised=penalised, weight_type=weight_type, quasi=spec.quasi, precisions=precisions
    )

    def infer_by(method: Method) -> Inference | None:
        confidence = spec.inference.confidence
        return infer(
            problem, path, weight_type=weight_type, method=method, confidence=confidence, precisions=precisions
        )

    return Evidence(figures, infer_by, problem, problem.intercept)


def describe_linear(
    fitter: Fitter,
    final: FoldFit,
    problem: Problem,
    path: Path,
    encoding: Encoding,
    calibration: Sigmoids | None,
    evidence: Evidence,
) -> Description:
    """`problem` and `path` hold this one fit."""
    spec = fitter.spec
    scaling = problem.scalings[0]
    width = 1 + len(encoding.columns)
    lambda_ = float(fitter.lambdas.values[final.point])
    penalised = lambda_ > 0
    separated = final.separated is not None
    dependence = Undetermined([], []) if penalised else undetermined(problem, fitter.shared, encoding)

    inference = interval = tests = None
    doubts = []
    figures, infer_by = evidence.statistics, evidence.infer
    terms = [INTERCEPT, *(name for name, _ in encoding.columns)]
    if not penalised and not separated:
        method, inference = chosen_inference(fitter, infer_by)
    if inference:
        tests = joint_tests(evidence.tested, path, inference, fitter.shared)
        doubts = list(doubts_about_tests(problem, spec, method, figures))
        if method.classical:
            doubts += against_sandwich(fitter, inference, infer_by, figures, terms)
        elif "f_statistic" in figures:
            figures |= plain(overall_test(evidence.tested, path, inference, width))
    if not separated and (cause := why_no_errors(spec, inference, penalised=penalised)):
        doubts.append(cause)
    elif inference:
        doubts += weak_errors(fitter.shared, method, inference, tests or [], terms)
    if inference and (spread := inference.prediction):
        interval = IntervalBasis(
            sigma=spread.sigma, df=spread.df, centre=spread.centre.tolist(), root=spread.root.tolist()
        )

    estimates = scaling.to_original(path.coefficients[0, 0]) if path.original is None else path.original[0, 0]
    # Without a penalty only differences between classes are identified, so the first class is the reference.
    against_first = problem.loss.link == "softmax" and not penalised
    if against_first:
        estimates = estimates - estimates[0]
    # Adding 0 turns the -0 of a coefficient that the lasso removed into 0.
    estimates = estimates[:, :width] + 0.0

    predictor = Linear(
        link=problem.loss.link,
        intercepts=estimates[:, 0].tolist(),
        coefficients=estimates[:, 1:].tolist(),
        means=scaling.mean[1:width].tolist(),
        calibration=calibration,
        interval=interval,
        relations=dependence.relations,
    )
    fit = Fit(
        n_rows=fitter.shared.n_train(final.index),
        solver=path.solver,
        # Only a loss with a kink has an optimum on separated classes.
        converged=final.converged and not (separated and problem.loss.smooth),
        iterations=int(path.iterations[0, 0]),
        objective=plain(path.objective[0, 0]),
        optimality=plain(path.optimality[0, 0]),
        delta=spec.model.delta,
        link=problem.loss.link,
        theta=spec.model.theta if "theta" in parameters_of(problem.loss.name) else None,
    )
    if path.estimate is not None and (name := problem.loss.estimated_parameter):
        setattr(fit, name, float(path.estimate[0, 0]))
    if spec.penalty.type != "none":
        fit.lambda_ = lambda_
        fit.l1_ratio = fitter.lambdas.l1_ratio(final.point, spec.penalty)
    if spec.solver.type == "auto":
        advice = "Raise `solver.max_iterations` or `solver.tolerance`, or add a penalty"
    else:
        advice = "Raise `solver.max_iterations`, or set `solver` to 'auto' for the exact answer"
    history = {name: plain([getattr(step, name) for step in path.history]) for name in History.model_fields}
    classes = fitter.observed.classes
    sizes = coefficient_sizes(encoding, estimates)
    coefficients = _coefficients(problem, estimates, sizes, inference, terms, classes, against_first=against_first)
    return Description(
        predictor,
        fit,
        advice,
        [each for each in coefficients if evidence.has_intercept or each.term != INTERCEPT],
        statistics=figures,
        history=History(**history),
        notices=[*doubts, *dependence.notices],
        reference_levels=_reference_levels(encoding),
        reference_class=classes[0] if classes and (against_first or len(classes) == 2) else None,
        tests=tests,
        covariance=inference.joint if inference else None,
    )


def _reference_levels(encoding: Encoding) -> dict[str, Label]:
    """Without an intercept a label may have a column for each level, and so no reference."""
    against = {index for term in encoding.terms if term.spanned or not term.complete for index in term.labels}
    return {
        variable.name: variable.slots[variable.reference]
        for index, variable in enumerate(encoding.labels)
        if variable.reference is not None and index in against
    }


@np.errstate(over="ignore")
def _coefficients(
    problem: Problem,
    estimates: Floats,
    sizes: Floats,
    inference: Inference | None,
    terms: list[str],
    classes: list[Label] | None,
    *,
    against_first: bool,
) -> list[Coefficient]:
    scaling = problem.scalings[0]
    outputs, width = estimates.shape
    standardized = estimates * scaling.std[:width]
    standardized[:, 0] = estimates @ scaling.mean[:width]
    columns = {"standardized": standardized, "importance": sizes * scaling.std[:width]}
    if problem.loss.odds_ratios and (against_first or problem.loss.link != "softmax"):
        columns["odds_ratio"] = np.exp(estimates)
    if problem.loss.link == "log":
        columns["ratio"] = np.exp(estimates)
    if inference:
        columns |= {name: getattr(inference, name) for name in ("std_error", "statistic", "p_value")}
        columns["vif"] = np.tile(inference.vif, (outputs, 1))
    items = []
    for output in range(1 if against_first else 0, outputs):
        label = classes[output] if classes and outputs > 1 else None
        named = zip(terms, estimates[output].tolist(), strict=True)
        rows = [Coefficient(term=term, class_=label, estimate=estimate) for term, estimate in named]
        for name, column in columns.items():
            for row, value in zip(rows, _with_nulls(column[output, :width]), strict=True):
                setattr(row, name, value)
        if inference:
            lows, highs = (_with_nulls(ends[output, :width]) for ends in (inference.low, inference.high))
            for row, low, high in zip(rows, lows, highs, strict=True):
                row.ci = None if low is None or high is None else (low, high)
        items += rows
    return items


def _with_nulls(values: Floats) -> list[Any]:
    return np.where(np.isfinite(values), values, np.array(None)).tolist()
