"""Gradient boosting, to show what a readable model gives up: scikit-learn fits it, and it leaves as plain arrays."""

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from app.compute.arrays import Floats, Ints
from app.compute.design.threads import blas_threads
from app.scoring.predictors.base import count_outputs
from app.scoring.predictors.forest import Boosted, Tree
from app.spec.training import ModelSpec
from app.training.candidate import changed
from app.training.models.matrix import IMPOSSIBLE, MatrixFit, MatrixKind, MatrixRows, biases_of_every_class
from app.training.models.trees import Units, renumbered, tree_bytes

_ROWS_TO_STOP_EARLY = 10_000
_LEAF_ROWS = 20
_MOST_LEAVES = 31
_HISTOGRAM_BYTES = 256 * 20
"""Of one column in one leaf."""


class BoostingKind(MatrixKind):
    name = "boosting"
    title = "Gradient boosting"
    axes = ("max_depth",)
    solver = "histogram_boosting"
    cost = 300
    settings = ("model.max_depth", "model.min_leaf_rows", "model.n_trees")
    takes_monotone = True

    def description(self, model: ModelSpec) -> str:
        return "a gradient boosting model"

    def sized_for(self, model: ModelSpec, n_rows: int) -> ModelSpec:
        """The library's leaves would leave a small table without a single split."""
        return changed(model, min_leaf_rows=model.min_leaf_rows or max(1, min(_LEAF_ROWS, n_rows // 10)))

    def working_bytes(self, model: ModelSpec, width: int) -> int:
        return _MOST_LEAVES * width * _HISTOGRAM_BYTES

    def predictor_bytes(self, model: ModelSpec, n_rows: int, width: int, n_classes: int | None) -> int:
        n_leaves = min(_MOST_LEAVES, n_rows // (model.min_leaf_rows or 1), 2 ** (model.max_depth or _MOST_LEAVES))
        return model.n_trees * count_outputs(n_classes) * tree_bytes(n_leaves, n_values=1)

    def fit(self, model: ModelSpec, rows: MatrixRows, seed: int) -> MatrixFit:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        present, counts = np.unique(rows.y, return_counts=True)
        if len(present) == 1:
            return MatrixFit(_constant(present[0], rows.n_classes))
        # Its gradients are in single precision.
        units = Units.of(rows.y[:, None], magnitude=0)
        estimator = (HistGradientBoostingClassifier if rows.n_classes else HistGradientBoostingRegressor)(
            max_iter=model.n_trees,
            max_leaf_nodes=_MOST_LEAVES,
            max_depth=model.max_depth,
            min_samples_leaf=model.min_leaf_rows,
            monotonic_cst=rows.directions if rows.directions.any() else None,
            # The rows that it stops by are stratified, which a class of one row cannot be.
            early_stopping=bool(len(rows.y) > _ROWS_TO_STOP_EARLY and not (rows.n_classes and counts.min() < 2)),
            random_state=seed,
        )
        # OpenMP came in with the import above, after the job's libraries were held to its cores.
        with threadpool_limits(blas_threads(), user_api="openmp"):
            estimator.fit(rows.x, rows.y if rows.n_classes else units.apply(rows.y), sample_weight=rows.weights)

        # The library has no public way to its trees, so a test holds these arrays to its `predict`.
        fitted_bases = estimator._baseline_prediction.ravel()
        scale = 1.0 if rows.n_classes else float(np.ldexp(1.0, -units.exponent[0]))
        by_output = zip(*estimator._predictors, strict=True)
        fitted_trees = [[_as_tree(tree.nodes, scale) for tree in trees] for trees in by_output]
        if count_outputs(rows.n_classes) == 1:
            bases = fitted_bases if rows.n_classes else units.undo(fitted_bases, 0)
            return MatrixFit(Boosted(bases=bases.tolist(), trees=fitted_trees), iterations=estimator.n_iter_)
        predictor = _for_every_class(fitted_bases, fitted_trees, present.astype(np.intp), count_outputs(rows.n_classes))
        return MatrixFit(predictor, iterations=estimator.n_iter_)


def _constant(value: float, n_classes: int | None) -> Boosted:
    if n_classes in (None, 2):
        return Boosted(bases=[value if n_classes is None else IMPOSSIBLE * (1 - 2 * value)], trees=[[]])
    return _for_every_class(np.zeros(1), [[]], np.array([int(value)]), count_outputs(n_classes))


def _for_every_class(bases: Floats, trees: list[list[Tree]], present: Ints, n_classes: int) -> Boosted:
    all_bases, scored = biases_of_every_class(bases, present, n_classes)
    of_class = dict(zip(scored.tolist(), trees, strict=True))
    return Boosted(bases=all_bases.tolist(), trees=[of_class.get(index, []) for index in range(n_classes)])


def _as_tree(nodes: Any, scale: float) -> Tree:
    splits, leaves, numbers = renumbered(nodes["is_leaf"] != 0)
    return Tree(
        columns=nodes["feature_idx"][splits].tolist(),
        thresholds=nodes["num_threshold"][splits].tolist(),
        left=numbers[nodes["left"][splits]].tolist(),
        right=numbers[nodes["right"][splits]].tolist(),
        values=(scale * nodes["value"][leaves, None]).tolist(),
        rows=nodes["count"][leaves].tolist(),
    )
