"""The losses, by name. Adding one to `LOSSES` enrols it in the solvers' tests."""

from collections.abc import Callable
from dataclasses import dataclass

from app.compute.losses.base import Loss, PiecewiseLinear
from app.compute.losses.classification import Exponential, Focal, Hinge, Logistic, Multinomial, OneVsRest
from app.compute.losses.regression import Absolute, Gamma, Huber, LogCosh, Poisson, Quantile, Squared, Tweedie
from app.errors import Invalid

__all__ = ["LOSSES", "Huber", "Loss", "Multinomial", "OneVsRest", "PiecewiseLinear", "make_loss"]


@dataclass(frozen=True)
class Parameters:
    delta: float | None
    quantile: float
    power: float
    gamma: float


LOSSES: dict[str, Callable[[Parameters], Loss]] = {
    "squared": lambda _: Squared(),
    "absolute": lambda _: Absolute(),
    "huber": lambda given: Huber(given.delta),
    "log_cosh": lambda _: LogCosh(),
    "quantile": lambda given: Quantile(given.quantile),
    "poisson": lambda _: Poisson(),
    "gamma": lambda _: Gamma(),
    "tweedie": lambda given: Tweedie(given.power),
    "logistic": lambda _: Logistic(),
    "focal": lambda given: Focal(given.gamma),
    "exponential": lambda _: Exponential(),
    "hinge": lambda _: Hinge(),
}


def make_loss(
    name: str,
    *,
    n_classes: int | None = None,
    multiclass: str = "multinomial",
    delta: float | None = None,
    quantile: float = 0.5,
    power: float = 1.5,
    gamma: float = 2.0,
) -> Loss:
    loss = LOSSES[name](Parameters(delta, quantile, power, gamma))
    if not loss.classifies or n_classes is None or n_classes <= 2:
        return loss
    if multiclass == "one_vs_rest":
        return OneVsRest(loss, n_classes)
    if name != "logistic":
        raise Invalid(
            "unsupported_combination",
            f"The {name} loss has no multinomial form, and the target has {n_classes} classes. "
            "Set model.multiclass to 'one_vs_rest', or use the logistic loss.",
            field="model.multiclass",
        )
    return Multinomial(n_classes)
