"""Small neural networks: scikit-learn fits them, and they leave here as plain arrays."""

import warnings
from itertools import pairwise
from typing import Any

import numpy as np

from app.compute.arrays import Floats, Ints
from app.scoring.predictors.base import count_outputs, plain_link
from app.scoring.predictors.network import Layer, Network
from app.spec.training import ModelSpec
from app.training.models.matrix import IMPOSSIBLE, MatrixFit, MatrixKind, MatrixRows, biases_of_every_class

_MAX_EPOCHS = 1000


class NetworkKind(MatrixKind):
    name = "mlp"
    title = "Neural network"
    axes = ("degree",)
    solver = "adam"
    cost = 1000
    copies_of_rows = 5
    settings = ("model.hidden", "model.activation")
    convergence_advice = "Try fewer or smaller layers in `model.hidden`"

    def working_bytes(self, model: ModelSpec, width: int) -> int:
        """The weights, their gradients, and Adam's two moments and its step."""
        return 5 * 8 * _count_weights([width, *model.hidden])

    def predictor_bytes(self, model: ModelSpec, n_rows: int, width: int, n_classes: int | None) -> int:
        """A weight is held as a Python float, and again in an array."""
        return 48 * _count_weights([width, *model.hidden, count_outputs(n_classes)])

    def fit(self, model: ModelSpec, rows: MatrixRows, seed: int) -> MatrixFit:
        x, y, weights, n_classes = rows.x, rows.y, rows.weights, rows.n_classes
        if not x.shape[1] or y.min() == y.max():
            return MatrixFit(_constant_network(model, x.shape[1], y, weights, n_classes))
        x_mean, x_scale = _mean_and_scale(x, weights)
        y_mean, y_scale = _mean_and_scale(y, weights)
        target = y.astype(np.intp) if n_classes else (y - y_mean) / y_scale
        fitted = train_perceptron(model, (x - x_mean) / x_scale, target, weights, n_classes is not None, seed)

        # The standardisation is folded into the first and last layers.
        layers = [(matrix.T, biases) for matrix, biases in zip(fitted.coefs_, fitted.intercepts_, strict=True)]
        first, biases = layers[0]
        # A constant column's weights never left their random start, and must not act on later values.
        first = first / x_scale * (np.ptp(x, axis=0) > 0)
        layers[0] = first, biases - first @ x_mean
        last, biases = layers[-1]
        if n_classes is None:
            layers[-1] = last * y_scale, biases * y_scale + y_mean
        elif n_classes > 2:
            layers[-1] = _for_every_class(last, biases, fitted.classes_, n_classes)
        return MatrixFit(_as_network(model, layers, n_classes), fitted.n_iter_ < _MAX_EPOCHS, fitted.n_iter_)


def train_perceptron(model: ModelSpec, x: Floats, y: Any, weights: Floats | None, classify: bool, seed: int) -> Any:
    """scikit-learn's network, fitted to standardised data by Adam until the loss levels off."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    batch_size = min(len(x), int(np.clip(len(x) // 8, 32, 512)))
    estimator = (MLPClassifier if classify else MLPRegressor)(
        hidden_layer_sizes=model.hidden,
        activation=model.activation,
        # Each batch's penalty is alpha / batch_size, so this decays the weights less as the rows grow.
        alpha=(0.5 if classify else 0.2) * batch_size / len(x),
        batch_size=batch_size,
        learning_rate_init=0.01,
        max_iter=_MAX_EPOCHS,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return estimator.fit(x, y, sample_weight=weights)


def _count_weights(widths: list[int]) -> int:
    return sum(before * after for before, after in pairwise(widths))


def _mean_and_scale(values: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    mean = np.average(values, axis=0, weights=weights)
    scale = np.sqrt(np.average((values - mean) ** 2, axis=0, weights=weights))
    return mean, np.where((np.ptp(values, axis=0) > 0) & (scale > 0), scale, 1)


def _for_every_class(weights: Floats, biases: Floats, present: Ints, n_classes: int) -> tuple[Floats, Floats]:
    all_weights = np.zeros((n_classes, weights.shape[1]))
    all_biases, scored = biases_of_every_class(biases, present, n_classes)
    all_weights[scored] = weights
    return all_weights, all_biases


def _constant_network(
    model: ModelSpec, width: int, y: Floats, weights: Floats | None, n_classes: int | None
) -> Network:
    if n_classes is None:
        biases = np.array([np.average(y, weights=weights)])
    else:
        totals = np.bincount(y.astype(np.intp), weights, n_classes)
        biases = np.log(totals, where=totals > 0, out=np.full(n_classes, IMPOSSIBLE))
        biases = np.diff(biases) if n_classes == 2 else biases
    return _as_network(model, [(np.zeros((len(biases), width)), biases)], n_classes)


def _as_network(model: ModelSpec, layers: list[tuple[Floats, Floats]], n_classes: int | None) -> Network:
    return Network(
        link=plain_link(n_classes),
        activation=model.activation,
        layers=[Layer(weights=weights.tolist(), biases=biases.tolist()) for weights, biases in layers],
    )
