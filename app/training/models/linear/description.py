"""A final linear fit as it is stored and reported: coefficients, their tests, and the figures of the fit."""

from typing import Any

import numpy as np

from app.compute import collinearity as rank
from app.compute.arrays import Floats
from app.compute.inference.coefficients import Inference, infer
from app.compute.inference.fit_statistics import statistics
from app.compute.metrics.summary import plain
from app.compute.problem import Problem
from app.compute.solution import Path
from app.errors import Notice
from app.features.encoding import Encoding
from app.scoring.predictors.linear import IntervalBasis, Linear
from app.spec.base import Label
from app.spec.results import Coefficient, Fit, History
from app.training.data.designs import SharedDesign
from app.training.models.fitter import Description
from app.training.wording import listed

INTERCEPT = "(intercept)"
_MAX_NAMED = 50


def describe_linear(
    problem: Problem,
    path: Path,
    batch: SharedDesign,
    encoding: Encoding,
    classes: list[Label] | None,
    *,
    penalised: bool,
    separated: bool,
) -> Description:
    """`problem` and `path` hold this one fit."""
    spec, scaling, width = batch.candidate.spec, problem.scalings[0], 1 + len(encoding.columns)
    frequency, inference = spec.weight_type == "frequency", None
    if not penalised and not separated:
        hc3, confidence = spec.inference.covariance == "hc3", spec.inference.confidence
        inference = infer(problem, path, frequency=frequency, hc3=hc3, confidence=confidence)
    estimates = scaling.to_original(path.coefficients[0, 0]) if path.original is None else path.original[0, 0]
    against_first = problem.loss.link == "softmax" and not penalised
    # Adding 0 turns the -0 of a coefficient that the lasso removed into 0.
    estimates = (estimates - estimates[0] if against_first else estimates)[:, :width] + 0.0

    interval = None
    if inference and (spread := inference.prediction):
        interval = IntervalBasis(
            sigma=spread.sigma, df=spread.df, centre=spread.centre.tolist(), root=spread.root.tolist()
        )
    predictor = Linear(
        link=problem.loss.link,
        intercepts=estimates[:, 0].tolist(),
        coefficients=estimates[:, 1:].tolist(),
        means=scaling.mean[1:width].tolist(),
        interval=interval,
    )
    fit = Fit(
        n_rows=int(problem.design.cell_rows[problem.folds[0].train].sum()),
        solver=path.solver,
        # Only the hinge loss has an optimum on separated classes.
        converged=bool(path.converged[0, 0]) and not (separated and problem.loss.smooth),
        iterations=int(path.iterations[0, 0]),
        objective=plain(path.objective[0, 0]),
        optimality=plain(path.optimality[0, 0]),
        delta=spec.model.delta if path.delta is None else float(path.delta[0, 0]),
    )
    return Description(
        predictor,
        fit,
        _coefficients(problem, estimates, inference, encoding, classes, against_first=against_first),
        statistics(problem, path, penalised=penalised, frequency=frequency),
        history=History(
            **{name: plain([getattr(step, name) for step in path.history]) for name in History.model_fields}
        ),
        notices=[] if penalised else _collinear(problem, batch),
    )


@np.errstate(over="ignore")
def _coefficients(
    problem: Problem,
    estimates: Floats,
    inference: Inference | None,
    encoding: Encoding,
    classes: list[Label] | None,
    *,
    against_first: bool,
) -> list[Coefficient]:
    scaling, (outputs, width), loss = problem.scalings[0], estimates.shape, problem.loss
    standardized = estimates * scaling.std[:width]
    standardized[:, 0] = estimates @ scaling.mean[:width]
    columns = {"estimate": estimates, "standardized": standardized}
    if loss.name == "logistic" and (against_first or loss.link != "softmax"):
        columns["odds_ratio"] = np.exp(estimates)
    if inference:
        columns |= {name: getattr(inference, name) for name in ("std_error", "statistic", "p_value", "low", "high")}
        columns["vif"] = np.tile(inference.vif, (outputs, 1))
    terms = [INTERCEPT, *(name for name, _ in encoding.columns)]
    items = []
    for output in range(against_first, outputs):
        label = classes[output] if classes and outputs > 1 else None
        rows = zip(*(_with_nulls(column[output, :width]) for column in columns.values()), strict=True)
        for term, row in list(zip(terms, rows, strict=True))[not problem.intercept :]:
            values = dict(zip(columns, row, strict=True))
            low, high = values.pop("low", None), values.pop("high", None)
            ci = None if low is None or high is None else (low, high)
            items.append(Coefficient(term=term, class_=label, ci=ci, **values))
    return items


def _with_nulls(values: Floats) -> list[Any]:
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


def _collinear(problem: Problem, batch: SharedDesign) -> list[Notice]:
    if not rank.is_affordable(problem):
        return []
    found, free, width = rank.dependence(problem, 0), problem.scalings[0].free, problem.folds[0].columns.shape[1]
    constant = batch.inputs_of(-1, np.flatnonzero(~free[:width]))
    dependent = batch.inputs_of(-1, np.flatnonzero(found.inestimable & free))
    messages = {
        name: f"A term of {name!r} is constant in the training rows, so its coefficient is 0. Leave it out."
        for name in constant
    }
    for name in dependent[:_MAX_NAMED]:
        others = [other for other in dependent if other != name]
        messages[name] = (
            f"{name!r} is collinear with {listed(others) if others else 'its own other terms or the intercept'}. "
            "Predictions hold, but these coefficients are one choice of many (the smallest) and have no standard "
            "errors. Drop one of the columns, or add a ridge penalty."
        )
    return [Notice(code="collinear", message=message, column=name) for name, message in messages.items()][:_MAX_NAMED]
