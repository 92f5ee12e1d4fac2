"""Decision trees as arrays, averaged or boosted. A single tree is a forest of one."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from app.compute.arrays import Floats, Ints
from app.compute.links import Link
from app.features.encoding import Encoding, Stored
from app.scoring.predictors.base import MatrixPredictor, count_outputs, plain_link, require
from app.scoring.sql.syntax import case
from app.scoring.sql.variables import SqlVariables

_PATHS_AT_ONCE = 1 << 15
_TREE_COST = 200
"""About how many multiplications take as long as one row's descent of one tree."""


class Tree(Stored):
    """Split i sends a row to `left[i]` if x[columns[i]] <= thresholds[i], else to `right[i]`.

    Nodes are numbered splits first, then leaves. The root is node 0, and a child comes after its parent.
    """

    columns: list[int]
    thresholds: list[float]
    left: list[int]
    right: list[int]
    values: list[list[float]]
    """For each leaf: the mean, the positive class's share, or beyond two classes each class's share."""
    rows: list[int]
    """How many training rows reached each leaf."""

    @model_validator(mode="after")
    def _is_a_tree(self) -> Self:
        splits = len(self.columns)
        aligned = len(self.thresholds) == len(self.left) == len(self.right) == splits
        require(aligned, "columns, thresholds, left and right must have the same length")
        require(len(self.values) == len(self.rows) == splits + 1, "there must be one more leaf than splits")
        one_parent_each = sorted(self.left + self.right) == list(range(1, 2 * splits + 1))
        require(one_parent_each, "every node but the root must be the child of exactly one split")
        require((np.minimum(self.left, self.right) > np.arange(splits)).all(), "a child must come after its parent")
        return self

    def check(self, n_columns: int, outputs: int) -> None:
        known = not self.columns or 0 <= min(self.columns) <= max(self.columns) < n_columns
        require(known, f"a tree splits on a column that is not among the model's {n_columns}")
        require(set(map(len, self.values)) == {outputs}, f"each leaf must hold {outputs} value(s)")


class Forest(MatrixPredictor):
    """Predicts the mean of its trees' leaves."""

    type: Literal["forest"] = "forest"
    trees: list[Tree] = Field(min_length=1)

    @property
    def has_slopes(self) -> bool:
        return False

    def output_link(self, n_classes: int | None) -> Link | None:
        return None if n_classes else "identity"

    def outputs(self, x: Floats) -> Floats:
        return self._nodes.totals(x).T / len(self.trees)

    def sql(self, variables: SqlVariables) -> list[str]:
        """One flat CASE for each output: nested ones overflow SQLite's parser."""
        if len(self.trees) > 1:
            return super().sql(variables)
        tree = self.trees[0]
        values = variables.model_columns(set(tree.columns))
        leaves = [(_upper_limits(bounds, values), tree.values[leaf]) for leaf, bounds in leaf_paths(tree)]
        _, last = leaves.pop()
        return [
            case("", [(f"{condition}\n   ", repr(leaf[output])) for condition, leaf in leaves], repr(otherwise))
            for output, otherwise in enumerate(last)
        ]

    def check(self, encoding: Encoding, n_columns: int, n_classes: int | None) -> None:
        outputs = count_outputs(n_classes)
        for tree in self.trees:
            tree.check(n_columns, outputs)
            if n_classes:
                require(_are_probabilities(np.array(tree.values)), "each leaf must hold probabilities")

    def row_cost(self, n_columns: int) -> int:
        return n_columns + _TREE_COST * len(self.trees)

    @cached_property
    def _nodes(self) -> "_Nodes":
        return _Nodes(self.trees)


class Boosted(MatrixPredictor):
    """Each score is a base plus the sum of its own trees' leaves."""

    type: Literal["boosting"] = "boosting"
    bases: list[float]
    trees: list[list[Tree]]

    @property
    def has_slopes(self) -> bool:
        return False

    def output_link(self, n_classes: int | None) -> Link:
        return plain_link(n_classes)

    def outputs(self, x: Floats) -> Floats:
        z = np.repeat(np.array(self.bases)[:, None], len(x), axis=1)
        for output, nodes in self._nodes.items():
            z[output] += nodes.totals(x)[:, 0]
        return z

    def check(self, encoding: Encoding, n_columns: int, n_classes: int | None) -> None:
        outputs = count_outputs(n_classes)
        require(len(self.bases) == len(self.trees) == outputs, f"it needs {outputs} output(s)")
        for tree in chain.from_iterable(self.trees):
            tree.check(n_columns, 1)

    def row_cost(self, n_columns: int) -> int:
        return n_columns + _TREE_COST * sum(map(len, self.trees))

    @cached_property
    def _nodes(self) -> dict[int, "_Nodes"]:
        return {output: _Nodes(trees) for output, trees in enumerate(self.trees) if trees}


class _Nodes:
    """Every tree's splits in one set of arrays, so that all descend in step. Leaf i is numbered ~i."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        roots = []
        children = []
        first_split = first_leaf = 0
        for tree in trees:
            splits = len(tree.columns)
            numbers = np.concatenate([first_split + np.arange(splits), ~(first_leaf + np.arange(splits + 1))])
            roots.append(numbers[0])
            children.append(numbers[np.array([tree.left, tree.right], dtype=np.intp).T].ravel())
            first_split += splits
            first_leaf += splits + 1
        self.roots = np.array(roots)
        self.children = np.concatenate(children)
        """Split i's left child is at 2i, and its right child at 2i + 1."""
        self.columns = np.concatenate([np.array(tree.columns, dtype=np.intp) for tree in trees])
        self.thresholds = np.concatenate([tree.thresholds for tree in trees])
        self.values = np.concatenate([tree.values for tree in trees])

    def totals(self, x: Floats) -> Floats:
        """(n, values a leaf): the sum over the trees."""
        totals = np.empty((len(x), self.values.shape[1]))
        step = max(1, _PATHS_AT_ONCE // len(self.roots))
        for start in range(0, len(x), step):
            rows = slice(start, start + step)
            totals[rows] = self.values[self._leaves(x[rows])].sum(axis=0)
        return totals

    def _leaves(self, x: Floats) -> Ints:
        """(trees, n): the leaf that each row reaches in each tree."""
        n, width = x.shape
        flat = x.ravel()
        reached = np.repeat(self.roots, n)
        paths = np.flatnonzero(reached >= 0)
        nodes = reached[paths]
        row_starts = paths % n * width
        while len(paths):
            goes_right = flat[row_starts + self.columns[nodes]] > self.thresholds[nodes]
            nodes = self.children[2 * nodes + goes_right]
            if nodes.min() < 0:
                reached[paths] = nodes
                going = np.flatnonzero(nodes >= 0)
                paths, nodes, row_starts = paths[going], nodes[going], row_starts[going]
        return ~reached.reshape(-1, n)


def _are_probabilities(values: Floats) -> bool:
    sum_to_one = values.shape[1] == 1 or np.allclose(values.sum(axis=1), 1)
    return bool(sum_to_one and values.min() >= 0 and values.max() <= 1)


Bounds = dict[int, tuple[float, float]]
"""For each column that a path splits on: above the first number, up to the second."""


def leaf_paths(tree: Tree) -> Iterator[tuple[int, Bounds]]:
    pending: list[tuple[int, Bounds]] = [(0, {})]
    while pending:
        node, bounds = pending.pop()
        if node >= len(tree.columns):
            yield node - len(tree.columns), bounds
            continue
        column = tree.columns[node]
        threshold = tree.thresholds[node]
        low, high = bounds.get(column, (-np.inf, np.inf))
        pending.append((tree.right[node], bounds | {column: (max(threshold, low), high)}))
        pending.append((tree.left[node], bounds | {column: (low, min(threshold, high))}))


def _upper_limits(bounds: Bounds, values: dict[int, str]) -> str:
    """Leaves are tried from left to right, so the earlier ones have taken every row below the lower limits."""
    return " AND ".join(f"{values[column]} <= {high!r}" for column, (_, high) in bounds.items() if high < np.inf)
