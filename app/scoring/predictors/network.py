"""A small neural network as arrays."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field

from app.compute.arrays import Floats
from app.compute.links import respond, sigmoid
from app.features.encoding import Stored

_ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "relu": lambda z: np.maximum(z, 0),
    "tanh": np.tanh,
    "logistic": sigmoid,
    "identity": lambda z: z,
}
_ROWS_AT_ONCE = 4096


class Layer(Stored):
    """outputs = weights @ inputs + biases."""

    weights: list[list[float]]
    biases: list[float] = Field(min_length=1)

    @cached_property
    def apply(self) -> "_Affine":
        return _Affine(self)


class _Affine:
    def __init__(self, layer: Layer) -> None:
        self.weights = np.array(layer.weights)
        self.biases = np.array(layer.biases)[:, None]

    def __call__(self, inputs: Floats) -> Floats:
        return self.weights @ inputs + self.biases


class Network(Stored):
    """Takes the model's columns on their original scale. `activation` follows every layer but the last."""

    type: Literal["network"] = "network"
    link: Literal["identity", "logit", "softmax"]
    activation: Literal["relu", "tanh", "logistic", "identity"]
    layers: list[Layer] = Field(min_length=1)

    def check(self, n_columns: int, n_classes: int | None) -> None:
        """Raises ValueError unless it fits a model with that many columns and classes."""
        width = n_columns
        for number, layer in enumerate(self.layers):
            if len(layer.weights) != len(layer.biases) or set(map(len, layer.weights)) != {width}:
                raise ValueError(f"layer {number} must have a row of {width} weights for each bias")
            width = len(layer.biases)
        expected = ("identity", 1) if n_classes is None else ("logit", 1) if n_classes == 2 else ("softmax", n_classes)
        if (self.link, width) != expected:
            raise ValueError(f"the link must be {expected[0]!r}, after a layer of {expected[1]} output(s)")

    def scores(self, x: Floats) -> Floats:
        """From model columns (n, p) to the last layer's outputs (outputs, n)."""
        z = np.empty((len(self.layers[-1].biases), len(x)))
        activate = _ACTIVATIONS[self.activation]
        for start in range(0, len(x), _ROWS_AT_ONCE):
            units = x[start : start + _ROWS_AT_ONCE].T
            for layer in self.layers[:-1]:
                units = activate(layer.apply(units))
            z[:, start : start + _ROWS_AT_ONCE] = self.layers[-1].apply(units)
        return z

    def predict(self, x: Floats) -> Floats:
        """From model columns (n, p) to the shape of `Scores.predicted`."""
        return respond(self.link, self.scores(x))
