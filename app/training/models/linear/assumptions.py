"""Warnings where the tests of coefficients are likely to be too sure, or not sure enough."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from app.compute.design.moments import sample_size
from app.compute.inference.coefficients import Inference
from app.compute.inference.covariance import Method
from app.compute.problem import Problem
from app.errors import Notice
from app.training.candidate import SettledSpec
from app.training.models.fitter import Fitter
from app.training.models.linear.testing import InferBy, training_groups, understated
from app.wording import listed

_FAR = 1.5
"""Variances off by this factor put standard errors off by a fifth."""
_BY_CHANCE = 0.001
_BY_CHANCE_IN_TIME = 0.02
"""A dozen stretches are too few for a stricter test to find much, and rows in time are seldom independent."""
_TOO_SMALL = 1.5
"""With errors too small by this factor, a 95% interval holds the truth 81% of the time."""
_SANDWICH_BUDGET = 2e9
"""Rows × coefficients²."""


class _Doubt(NamedTuple):
    method: Method
    """The sandwich that allows for it."""
    cause: str
    remedy: str
    chance: float = _BY_CHANCE


def doubts_about_tests(
    problem: Problem, spec: SettledSpec, method: Method, statistics: Mapping[str, float | None]
) -> Iterator[Notice]:
    loss = problem.loss
    if spec.class_weight or not loss.has_std_errors:
        return
    if not loss.has_likelihood or not method.classical or method.quasi or loss.dispersion != "fixed":
        return
    dispersion = statistics.get("dispersion")
    df = statistics["df_residual"]
    if dispersion and df and dispersion > _FAR and chdtrc(df, dispersion * df) < _BY_CHANCE:
        message = (
            f"The target varies {dispersion:.3g} times as much as {loss.description} assumes, so its standard errors "
            f"are about {dispersion**0.5:.2g} times too small. Set `inference.dispersion` to 'estimated'"
        )
        message += ", or use the loss 'negative_binomial'." if loss.name == "poisson" else "."
        yield Notice(code="overdispersion", message=message)
    mean_weight = 1 / sample_size(problem.design, problem.folds[0].train, spec.weight_type).unit
    if spec.weight_type == "relative" and not 1 / _FAR <= mean_weight <= _FAR:
        message = (
            f"The weights average {mean_weight:.3g} and were scaled to average 1, which sets the size of the standard "
            "errors. If they are exposures or trials, set `weight_type` to 'precision'; if they count rows, to "
            "'frequency'. For survey weights, set `inference.covariance` to 'hc3'."
        )
        yield Notice(code="weights_rescaled", message=message)


def against_sandwich(
    fitter: Fitter,
    inference: Inference,
    infer_by: InferBy,
    statistics: Mapping[str, float | None],
    terms: list[str],
) -> Iterator[Notice]:
    """For classical errors, where the request or the residuals give cause to doubt what those assume."""
    if fitter.shared.n_train(-1) * inference.std_error.size**2 > _SANDWICH_BUDGET:
        return
    for method, cause, remedy, chance in _doubts(fitter, statistics.get("breusch_pagan_p")):
        ratios = understated(inference, infer_by(method), _TOO_SMALL, chance)[: len(terms)]
        if far := [terms[column] for column in np.argsort(-ratios) if ratios[column] and column]:
            message = (
                f"{cause}, so the standard errors of {listed(far)} are up to {ratios[1:].max():.2g} times too small, "
                f"and their p-values too sure. {remedy}."
            )
            yield Notice(code="errors_too_small", message=message)
            return


def _doubts(fitter: Fitter, spread_p: float | None) -> Iterator[_Doubt]:
    """Uneven spread comes before time, since a clustered sandwich would show it too."""
    groups, stretches = fitter.observed.groups, fitter.observed.stretches
    if groups and (codes := training_groups(fitter, groups.of_row)).max() > 0:
        cause = f"Rows of one {groups.column!r} have errors in common"
        yield _Doubt(Method(clusters=[codes]), cause, f"Set `inference.cluster` to {groups.column!r}")
    elif spread_p is not None and spread_p < _BY_CHANCE:
        yield _Doubt(Method("hc1"), "Some rows vary far more than others", "Set `inference.covariance` to 'hc3'")
    if stretches and (codes := training_groups(fitter, stretches.of_row)).max() > 0:
        remedy = (
            "Set `inference.cluster` to a column of long periods, such as quarters. If the target wanders with no "
            "level to return to, model its changes instead"
        )
        cause = f"Rows that are close in {stretches.column!r} have errors in common"
        yield _Doubt(Method(clusters=[codes]), cause, remedy, _BY_CHANCE_IN_TIME)
