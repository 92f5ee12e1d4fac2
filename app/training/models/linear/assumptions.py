"""Warnings where the tests of coefficients are likely to be too sure, or not sure enough."""

from collections.abc import Iterator, Mapping

from scipy.special import chdtrc

from app.compute.design.moments import sample_size
from app.compute.inference.covariance import Method
from app.compute.problem import Problem
from app.errors import Notice
from app.training.candidate import SettledSpec

_FAR = 1.5
"""Variances off by this factor put standard errors off by a fifth."""
_BY_CHANCE = 0.001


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
