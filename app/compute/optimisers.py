"""Gradient methods for any function. They see an iterate and its gradient, and nothing of models."""

from collections.abc import Callable, Iterator

import numpy as np

from app.compute.arrays import Floats

Gradient = Callable[[Floats], Floats]
Proximal = Callable[[Floats, float | Floats], Floats]
"""Applies a penalty to an iterate that was reached at the given rate."""

DEFAULT_MOMENTUM = 0.9
_ADAM_BETA2 = 0.999
_ADAM_EPSILON = 1e-8


def _unpenalised(x: Floats, rate: float | Floats) -> Floats:
    return x


class Plain:
    """x - rate × gradient. With the gradient of a batch of rows, this is stochastic or mini-batch descent."""

    def __init__(self, start: Floats, momentum: float = DEFAULT_MOMENTUM, proximal: Proximal = _unpenalised) -> None:
        self.x = self._before = np.array(start, float)
        self._momentum = momentum
        self._proximal = proximal

    def step(self, gradient: Gradient, rate: float) -> None:
        target, rates = self._propose(gradient, rate)
        self._before = self.x
        self.x = self._proximal(target, rates)

    def _propose(self, gradient: Gradient, rate: float) -> tuple[Floats, float | Floats]:
        return self.x - rate * gradient(self.x), rate

    def _look_ahead(self) -> Floats:
        return self.x + self._momentum * (self.x - self._before)


class Momentum(Plain):
    """Adds a share of the last move."""

    def _propose(self, gradient: Gradient, rate: float) -> tuple[Floats, float | Floats]:
        return self._look_ahead() - rate * gradient(self.x), rate


class Nesterov(Plain):
    """Momentum, with the gradient taken where it leads."""

    def _propose(self, gradient: Gradient, rate: float) -> tuple[Floats, float | Floats]:
        ahead = self._look_ahead()
        return ahead - rate * gradient(ahead), rate


class Adam(Plain):
    """A running mean of the gradient, at a rate for each coordinate that its running size decides."""

    _steps = 0
    _mean: Floats | float = 0.0
    _square: Floats | float = 0.0

    def _propose(self, gradient: Gradient, rate: float) -> tuple[Floats, float | Floats]:
        slope = gradient(self.x)
        self._steps += 1
        self._mean = self._momentum * self._mean + (1 - self._momentum) * slope
        self._square = _ADAM_BETA2 * self._square + (1 - _ADAM_BETA2) * slope**2
        rates = rate / (np.sqrt(self._square / (1 - _ADAM_BETA2**self._steps)) + _ADAM_EPSILON)
        return self.x - rates * self._mean / (1 - self._momentum**self._steps), rates


OPTIMISERS: dict[str, type[Plain]] = {
    "gd": Plain,
    "sgd": Plain,
    "minibatch": Plain,
    "momentum": Momentum,
    "nesterov": Nesterov,
    "adam": Adam,
}


def descend(optimiser: Plain, gradient: Gradient, rate: float, decay: float = 1) -> Iterator[Floats]:
    """The iterate after each step, without end. Iteration t, from 0, uses rate × decay^t."""
    while True:
        optimiser.step(gradient, rate)
        yield optimiser.x
        rate *= decay
