"""Trees, forests and neural networks: scikit-learn fits them, and they leave here as plain arrays."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.compute.arrays import Floats, Ints
from app.scoring.predictors.forest import Forest, Tree
from app.scoring.predictors.network import Layer, Network
from app.spec.training import ModelSpec

_READABLE_DEPTH = 5
_LEAVES_A_TREE = 1000
"""By default leaves grow with the data, so that a forest's size does not."""
_MAX_EPOCHS = 1000
_IMPOSSIBLE = -1000.0
"""The score of a class that no training row has: its probability rounds to zero."""


@dataclass(frozen=True)
class Estimated:
    predictor: Forest | Network
    converged: bool = True
    iterations: int | None = None


def fit_estimator(
    spec: ModelSpec, x: Floats, y: Floats, weights: Floats | None, n_classes: int | None, seed: int
) -> Estimated:
    """`x` is (n, p), on the original scale. With `n_classes`, `y` holds class indices, not all of which need occur."""
    if weights is not None:
        counted = weights > 0
        x, y, weights = x[counted], y[counted], weights[counted] / weights[counted].mean()
    if spec.type == "mlp":
        return _fit_network(spec, x, y, weights, n_classes, seed)
    return Estimated(_fit_forest(spec, x, y, weights, n_classes, seed))


def tree_limits(spec: ModelSpec, n_rows: int) -> tuple[int | None, int]:
    """`max_depth` and `min_leaf_rows` with their defaults filled in. A single tree stays small enough to read."""
    if spec.type == "forest":
        return spec.max_depth, spec.min_leaf_rows or max(1, min(3, n_rows // 50), n_rows // _LEAVES_A_TREE)
    if spec.max_depth is None and spec.min_leaf_rows is None:
        return _READABLE_DEPTH, max(1, min(5, n_rows // 20))
    return spec.max_depth, spec.min_leaf_rows or 1


@dataclass(frozen=True)
class _Units:
    """A change of units that loses nothing: (value - shift) * 2**exponent.

    scikit-learn's trees work in single precision and take differences under 1e-7 for ties, which would hide
    columns of timestamps or of very small numbers from them.
    """

    shift: Floats
    exponent: Ints

    @classmethod
    def of(cls, values: Floats, magnitude: int) -> "_Units":
        low, high = values.min(axis=0), values.max(axis=0)
        shift = np.where(np.abs(low) / 1000 > high - low, low, 0)
        return cls(shift, magnitude - np.frexp(np.maximum(np.abs(low - shift), np.abs(high - shift)))[1])

    def apply(self, values: Floats) -> Floats:
        return np.ldexp(values - self.shift, self.exponent)

    def undo(self, values: Floats, columns: Ints | int) -> Floats:
        return np.ldexp(values, -self.exponent[columns]) + self.shift[columns]


def _fit_forest(
    spec: ModelSpec, x: Floats, y: Floats, weights: Floats | None, n_classes: int | None, seed: int
) -> Forest:
    # Importing scikit-learn takes about a second, which linear models should not pay.
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    x = x if x.shape[1] else np.zeros((len(x), 1))
    x_units, y_units = _Units.of(x, magnitude=60), _Units.of(y[:, None], magnitude=0)
    max_depth, min_leaf_rows = tree_limits(spec, len(x))
    options = {"max_depth": max_depth, "min_samples_leaf": min_leaf_rows, "random_state": seed}
    if spec.type == "tree":
        estimator = (DecisionTreeClassifier if n_classes else DecisionTreeRegressor)(**options)
    else:
        estimator = (RandomForestClassifier if n_classes else RandomForestRegressor)(spec.n_trees, **options)
    estimator.fit(x_units.apply(x), y.astype(np.intp) if n_classes else y_units.apply(y), sample_weight=weights)

    trees = []
    for member in [estimator] if spec.type == "tree" else estimator.estimators_:
        values = member.tree_.value[:, 0]
        values = _class_shares(values, estimator.classes_, n_classes) if n_classes else y_units.undo(values, 0)
        trees.append(_as_tree(member.tree_, values, x_units))
    return Forest(trees=trees)


def _class_shares(values: Floats, present: Ints, n_classes: int) -> Floats:
    shares = np.zeros((len(values), n_classes))
    shares[:, present] = values / values.sum(axis=1, keepdims=True)
    return shares[:, 1:] if n_classes == 2 else shares


def _as_tree(fitted: Any, values: Floats, units: _Units) -> Tree:
    splits, leaves = np.flatnonzero(fitted.children_left >= 0), np.flatnonzero(fitted.children_left < 0)
    numbers = np.argsort(np.concatenate([splits, leaves]))
    columns = fitted.feature[splits]
    return Tree(
        columns=columns.tolist(),
        thresholds=units.undo(_in_double_precision(fitted.threshold[splits]), columns).tolist(),
        left=numbers[fitted.children_left[splits]].tolist(),
        right=numbers[fitted.children_right[splits]].tolist(),
        values=values[leaves].tolist(),
        rows=fitted.n_node_samples[leaves].tolist(),
    )


def _in_double_precision(thresholds: Floats) -> Floats:
    """The largest doubles that are still within `thresholds` once rounded to single precision, as in the fit."""
    nearest = thresholds.astype(np.float32)
    below = np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    halfway = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
    return np.where(halfway.astype(np.float32) > thresholds, np.nextafter(halfway, -np.inf), halfway)


def _fit_network(
    spec: ModelSpec, x: Floats, y: Floats, weights: Floats | None, n_classes: int | None, seed: int
) -> Estimated:
    if not x.shape[1] or y.min() == y.max():
        return Estimated(_constant_network(spec, x.shape[1], y, weights, n_classes))
    x_mean, x_scale = _mean_and_scale(x, weights)
    y_mean, y_scale = _mean_and_scale(y, weights)
    target = y.astype(np.intp) if n_classes else (y - y_mean) / y_scale
    fitted = train_perceptron(spec, (x - x_mean) / x_scale, target, weights, n_classes is not None, seed)

    layers = [(matrix.T, biases) for matrix, biases in zip(fitted.coefs_, fitted.intercepts_, strict=True)]
    # A constant column's weights never left their random start, and must not act on later values.
    first = layers[0][0] / x_scale * (np.ptp(x, axis=0) > 0)
    layers[0] = first, layers[0][1] - first @ x_mean
    last, biases = layers[-1]
    if n_classes is None:
        layers[-1] = last * y_scale, biases * y_scale + y_mean
    elif n_classes > 2:
        layers[-1] = _for_every_class(last, biases, fitted.classes_, n_classes)
    return Estimated(_as_network(spec, layers, n_classes), fitted.n_iter_ < _MAX_EPOCHS, fitted.n_iter_)


def train_perceptron(spec: ModelSpec, x: Floats, y: Any, weights: Floats | None, classify: bool, seed: int) -> Any:
    """scikit-learn's network, fitted to standardised data by Adam until the loss levels off."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    batch_size = min(len(x), int(np.clip(len(x) // 8, 32, 512)))
    estimator = (MLPClassifier if classify else MLPRegressor)(
        hidden_layer_sizes=spec.hidden,
        activation=spec.activation,
        # Each batch's penalty is alpha / batch_size, so this decays the weights less as the rows grow.
        alpha=(0.5 if classify else 0.2) * batch_size / len(x),
        batch_size=batch_size,
        learning_rate_init=0.01,
        max_iter=_MAX_EPOCHS,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return estimator.fit(x, y, sample_weight=weights)


def _mean_and_scale(values: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    mean = np.average(values, axis=0, weights=weights)
    scale = np.sqrt(np.average((values - mean) ** 2, axis=0, weights=weights))
    return mean, np.where((np.ptp(values, axis=0) > 0) & (scale > 0), scale, 1)


def _for_every_class(weights: Floats, biases: Floats, present: Ints, n_classes: int) -> tuple[Floats, Floats]:
    all_weights, all_biases = np.zeros((n_classes, weights.shape[1])), np.full(n_classes, _IMPOSSIBLE)
    all_biases[present] = 0
    # With two classes present there is one output: the log-odds of the second against the first.
    scored = present[-len(biases) :]
    all_weights[scored], all_biases[scored] = weights, biases
    return all_weights, all_biases


def _constant_network(spec: ModelSpec, width: int, y: Floats, weights: Floats | None, n_classes: int | None) -> Network:
    if n_classes is None:
        biases = np.array([np.average(y, weights=weights)])
    else:
        totals = np.bincount(y.astype(np.intp), weights, n_classes)
        biases = np.log(totals, where=totals > 0, out=np.full(n_classes, _IMPOSSIBLE))
        biases = np.diff(biases) if n_classes == 2 else biases
    return _as_network(spec, [(np.zeros((len(biases), width)), biases)], n_classes)


def _as_network(spec: ModelSpec, layers: list[tuple[Floats, Floats]], n_classes: int | None) -> Network:
    return Network(
        link="identity" if n_classes is None else "logit" if n_classes == 2 else "softmax",
        activation=spec.activation,
        layers=[Layer(weights=weights.tolist(), biases=biases.tolist()) for weights, biases in layers],
    )
