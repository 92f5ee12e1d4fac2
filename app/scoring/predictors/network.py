"""A small neural network as arrays."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field

from app.compute.arrays import Floats
from app.compute.links import Link, sigmoid
from app.features.encoding import Encoding, Stored
from app.scoring.predictors.base import MatrixPredictor, count_outputs, plain_link, require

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
    def _arrays(self) -> tuple[Floats, Floats]:
        return np.array(self.weights), np.array(self.biases)[:, None]

    def apply(self, inputs: Floats) -> Floats:
        weights, biases = self._arrays
        return weights @ inputs + biases


class Network(MatrixPredictor):
    """Takes the model's columns on their original scale. `activation` follows every layer but the last."""

    type: Literal["network"] = "network"
    link: Literal["identity", "logit", "softmax"]
    activation: Literal["relu", "tanh", "logistic", "identity"]
    layers: list[Layer] = Field(min_length=1)

    def output_link(self, n_classes: int | None) -> Link:
        return self.link

    def outputs(self, x: Floats) -> Floats:
        z = np.empty((len(self.layers[-1].biases), len(x)))
        activate = _ACTIVATIONS[self.activation]
        for start in range(0, len(x), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            units = x[rows].T
            for layer in self.layers[:-1]:
                units = activate(layer.apply(units))
            z[:, rows] = self.layers[-1].apply(units)
        return z

    def check(self, encoding: Encoding, n_columns: int, n_classes: int | None) -> None:
        width = n_columns
        for number, layer in enumerate(self.layers):
            fits = len(layer.weights) == len(layer.biases) and set(map(len, layer.weights)) == {width}
            require(fits, f"layer {number} must have a row of {width} weights for each bias")
            width = len(layer.biases)
        link = plain_link(n_classes)
        outputs = count_outputs(n_classes)
        fits = self.link == link and width == outputs
        require(fits, f"the link must be {link!r}, after a layer of {outputs} output(s)")

    def row_cost(self, n_columns: int) -> int:
        return sum(len(layer.weights) * len(layer.weights[0]) for layer in self.layers)
