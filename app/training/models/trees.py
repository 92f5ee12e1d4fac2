"""Decision trees and random forests: scikit-learn fits them, and they leave here as plain arrays.

scikit-learn is imported on first use, since that takes about a second, which linear models should not pay.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.scoring.model import Model
from app.scoring.predictors.base import count_outputs
from app.scoring.predictors.forest import Forest, Tree
from app.scoring.rules import tree_rules
from app.spec.training import ModelSpec
from app.training.candidate import changed
from app.training.models.matrix import MatrixFit, MatrixKind, MatrixRows

_READABLE_DEPTH = 5
_LEAVES_A_TREE = 1000


def tree_bytes(n_leaves: int, n_values: int) -> int:
    """Of a stored tree with `n_values` in each leaf, as lists and again as arrays."""
    return n_leaves * (230 + 40 * n_values)


class _Trees(MatrixKind):
    axes = ("degree", "max_depth")
    solver = "cart"

    @abstractmethod
    def estimator(self, model: ModelSpec, classifies: bool) -> Any: ...

    def predictor_bytes(self, model: ModelSpec, n_rows: int, width: int, n_classes: int | None) -> int:
        # Leaves hold about twice their least number of rows, and more where they are already of one class.
        share_split = 1 - 1 / n_classes if n_classes else 1
        n_leaves = int(share_split * n_rows / (2 * (model.min_leaf_rows or 1) - 0.5))
        if model.max_depth:
            n_leaves = min(n_leaves, 2**model.max_depth)
        return tree_bytes(n_leaves, count_outputs(n_classes))

    def fit(self, model: ModelSpec, rows: MatrixRows, seed: int) -> MatrixFit:
        x, y, weights, n_classes = rows.x, rows.y, rows.weights, rows.n_classes
        if not x.shape[1]:
            x = np.zeros((len(x), 1))
        x_units = Units.of(x, magnitude=60)
        y_units = Units.of(y[:, None], magnitude=0)
        estimator = self.estimator(model, classifies=n_classes is not None)
        estimator.set_params(max_depth=model.max_depth, min_samples_leaf=model.min_leaf_rows, random_state=seed)
        estimator.fit(x_units.apply(x), y.astype(np.intp) if n_classes else y_units.apply(y), sample_weight=weights)

        trees = []
        for member in getattr(estimator, "estimators_", [estimator]):
            values = member.tree_.value[:, 0]
            values = _class_shares(values, estimator.classes_, n_classes) if n_classes else y_units.undo(values, 0)
            trees.append(_as_tree(member.tree_, values, x_units))
        return MatrixFit(Forest(trees=trees))


class TreeKind(_Trees):
    name = "tree"
    title = "Decision tree"
    cost = 100
    settings = ("model.max_depth", "model.min_leaf_rows")

    def sized_for(self, model: ModelSpec, n_rows: int) -> ModelSpec:
        """By default it stays small enough to read."""
        if model.max_depth is None and model.min_leaf_rows is None:
            return changed(model, max_depth=_READABLE_DEPTH, min_leaf_rows=max(1, min(5, n_rows // 20)))
        return changed(model, min_leaf_rows=model.min_leaf_rows or 1)

    def estimator(self, model: ModelSpec, classifies: bool) -> Any:
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        return DecisionTreeClassifier() if classifies else DecisionTreeRegressor()

    def rules(self, model: Model) -> list[str]:
        assert isinstance(model.predictor, Forest)
        return tree_rules(model.predictor.trees[0], model)


class ForestKind(_Trees):
    name = "forest"
    title = "Random forest"
    cost = 1000
    settings = ("model.max_depth", "model.min_leaf_rows", "model.n_trees")

    def sized_for(self, model: ModelSpec, n_rows: int) -> ModelSpec:
        """By default leaves grow with the data, so that the stored forest does not."""
        default = max(1, min(3, n_rows // 50), n_rows // _LEAVES_A_TREE)
        return changed(model, min_leaf_rows=model.min_leaf_rows or default)

    def predictor_bytes(self, model: ModelSpec, n_rows: int, width: int, n_classes: int | None) -> int:
        return model.n_trees * super().predictor_bytes(model, n_rows, width, n_classes)

    def estimator(self, model: ModelSpec, classifies: bool) -> Any:
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        return RandomForestClassifier(model.n_trees) if classifies else RandomForestRegressor(model.n_trees)


@dataclass(frozen=True)
class Units:
    """A change of units that loses nothing: (value - shift) * 2**exponent.

    scikit-learn's trees work in single precision and take differences under 1e-7 for ties, which would hide
    columns of timestamps or of very small numbers from them.
    """

    shift: Floats
    exponent: Ints

    @classmethod
    def of(cls, values: Floats, magnitude: int) -> "Units":
        """Brings each column's largest size to about 2**magnitude, after shifting one that is far from 0."""
        low, high = values.min(axis=0), values.max(axis=0)
        shift = np.where(np.abs(low) / 1000 > high - low, low, 0)
        _, exponent = np.frexp(np.maximum(np.abs(low - shift), np.abs(high - shift)))
        return cls(shift, magnitude - exponent)

    def apply(self, values: Floats) -> Floats:
        return np.ldexp(values - self.shift, self.exponent)

    def undo(self, values: Floats, columns: Ints | int) -> Floats:
        return np.ldexp(values, -self.exponent[columns]) + self.shift[columns]


def _class_shares(values: Floats, present: Ints, n_classes: int) -> Floats:
    shares = np.zeros((len(values), n_classes))
    shares[:, present] = values / values.sum(axis=1, keepdims=True)
    return shares[:, 1:] if n_classes == 2 else shares


def renumbered(is_leaf: Bools) -> tuple[Ints, Ints, Ints]:
    """The splits, the leaves, and each node's number in a stored tree, which has them in that order."""
    splits = np.flatnonzero(~is_leaf)
    leaves = np.flatnonzero(is_leaf)
    return splits, leaves, np.argsort(np.concatenate([splits, leaves]))


def _as_tree(fitted: Any, values: Floats, units: Units) -> Tree:
    splits, leaves, numbers = renumbered(fitted.children_left < 0)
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
