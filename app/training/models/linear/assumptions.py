"""Warnings where tests that take the dispersion for known are likely to be too sure, or not sure enough."""

from collections.abc import Iterator, Mapping

from scipy.special import chdtrc

from app.compute.design.moments import sample_size
from app.compute.problem import Problem
from app.errors import Notice
from app.training.candidate import SettledSpec

_FAR = 1.5
"""Variances off by this factor put standard errors off by a fifth."""
_BY_CHANCE = 0.001


def doubts_about_tests(problem: Problem, spec: SettledSpec, statistics: Mapping[str, float | None]) -> Iterator[Notice]:
    loss = problem.loss
    classical = loss.has_likelihood and loss.has_std_errors and spec.inference.covariance == "classical"
    if not classical or loss.dispersion != "fixed" or spec.class_weight:
        return
    dispersion = statistics.get("dispersion")
    df = statistics["df_residual"]
    if dispersion and df and dispersion > _FAR and chdtrc(df, dispersion * df) < _BY_CHANCE:
        message = (
            f"The target varies {dispersion:.3g} times as much as {loss.description} assumes, so its standard errors "
            f"are about {dispersion**0.5:.2g} times too small. Set `inference.covariance` to 'hc3'."
        )
        yield Notice(code="overdispersion", message=message)
    mean_weight = 1 / sample_size(problem.design, problem.folds[0].train, spec.weight_type).unit
    if spec.weight_type == "relative" and not 1 / _FAR <= mean_weight <= _FAR:
        message = (
            f"The weights average {mean_weight:.3g} and were scaled to average 1, which sets the size of the standard "
            "errors. If they are exposures or trials, set `weight_type` to 'precision'; if they count rows, to "
            "'frequency'. For survey weights, set `inference.covariance` to 'hc3'."
        )
        yield Notice(code="weights_rescaled", message=message)
