"""The losses, by name. An entry in `LOSSES` is offered by the API and enrolled in the tests."""

import inspect
from collections.abc import Mapping
from functools import cache
from typing import Any

from app.compute.losses.base import Loss, Multiclass, PiecewiseLinear
from app.compute.losses.classification import Exponential, Focal, Hinge, Logistic, Multinomial, OneVsRest
from app.compute.losses.counts import Binomial, NegativeBinomial
from app.compute.losses.log_link import Gamma, Poisson, Tweedie
from app.compute.losses.regression import Absolute, Huber, LogCosh, Quantile, Squared

__all__ = ["LOSSES", "Huber", "Loss", "Multinomial", "OneVsRest", "PiecewiseLinear", "make_loss", "parameters_of"]

_REGRESSION = (Squared, Absolute, Huber, LogCosh, Quantile, Poisson, Gamma, Tweedie, NegativeBinomial, Binomial)
_CLASSIFICATION = (Logistic, Focal, Exponential, Hinge)
LOSSES: dict[str, type[Loss]] = {loss.name: loss for loss in _REGRESSION + _CLASSIFICATION}
_signature = cache(inspect.signature)


def parameters_of(name: str) -> list[str]:
    """The fields of the spec's `model` that the loss takes."""
    return list(_signature(LOSSES[name]).parameters)


def make_loss(
    name: str, parameters: Mapping[str, Any] = {}, *, n_classes: int | None = None, multiclass: Multiclass | None = None
) -> Loss:
    """Takes from `parameters` those that the loss declares, and ignores the rest."""
    declared = parameters_of(name)
    loss = LOSSES[name](**{key: value for key, value in parameters.items() if key in declared})
    if not loss.classifies or n_classes is None or n_classes <= 2:
        return loss
    if (multiclass or loss.default_multiclass) == "one_vs_rest":
        return OneVsRest(loss, n_classes)
    return loss.multinomial(n_classes)
