"""Which levels a fit can learn, and which count for its degrees of freedom."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design.blocks import Blocks
from app.compute.design.matrix import DesignBlock
from app.compute.design.pieces import runs, weights_of
from app.compute.losses import Loss


@dataclass(frozen=True)
class LevelTerms:
    """The terms of a block's `levels`, from the one with most levels down."""

    sizes: list[int]
    random: Bools

    @cached_property
    def of_level(self) -> Ints:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum([0, *self.sizes[:-1]])

    def totals(self, values: Floats | Bools) -> Floats:
        """Each term's sum of values that are by level."""
        return np.add.reduceat(values.reshape(len(self.of_level), -1), self.starts, dtype=float).sum(axis=1)


@dataclass(frozen=True)
class LevelRows:
    """A fit's training rows, less their ordinary columns."""

    terms: LevelTerms
    numbers: Ints
    """In the dataset."""
    codes: Ints
    """(terms, n)."""
    y: Floats
    weights: Floats
    frequency: bool
    """Whether a weight counts rows."""

    @classmethod
    def read(cls, blocks: Blocks[DesignBlock], train: Bools, terms: LevelTerms, *, frequency: bool) -> "LevelRows":
        parts = [part for of_block in blocks.map(_bare_rows, train) for part in of_block]
        numbers, codes, y, weights = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
        return cls(terms, numbers, codes, y, weights, frequency).among(weights > 0)

    @property
    def count(self) -> float:
        return float(self.weights.sum()) if self.frequency else len(self.y)

    def among(self, kept: Bools) -> "LevelRows":
        if kept.all():
            return self
        codes = self.codes.compress(kept, axis=1)
        return replace(self, numbers=self.numbers[kept], codes=codes, y=self.y[kept], weights=self.weights[kept])

    def by_level(self, values: Floats | Bools | None = None) -> Floats:
        """Each level's sum of values that are by row, or its number of rows."""
        n_levels = len(self.terms.of_level)
        return np.sum([np.bincount(codes, values, n_levels) for codes in self.codes], axis=0, dtype=float)

    @cached_property
    def level_weights(self) -> Floats:
        return self.by_level(self.weights)

    def cases_by_level(self) -> Floats:
        return self.level_weights if self.frequency else self.by_level()

    def without_separated(self, loss: Loss) -> "LevelRows":
        """A fixed effect would be infinite where a level's rows are all 0, all shares of 1, or all of one class."""
        if loss.separation is None:
            return self

        def separated(rows: LevelRows) -> Bools:
            if loss.separation == "classes":
                return rows.by_level(rows.y) ** 2 == rows.by_level() * rows.by_level(rows.y**2)
            all_zero = rows.by_level(rows.y > 0) == 0
            return all_zero if loss.separation == "zeros" else all_zero | (rows.by_level(rows.y < 1) == 0)

        return self._without(separated)

    def lack_a_class(self, loss: Loss) -> Bools:
        """By level. A fixed level that has some classes is kept, though its effect on the others heads for -∞."""
        if loss.outputs == 1:
            return np.zeros(len(self.terms.of_level), bool)
        fewest = np.min([self.by_level(self.y == each) for each in range(loss.outputs)], axis=0)
        return (fewest == 0) & (self.level_weights > 0) & ~self.terms.random[self.terms.of_level]

    def without_singletons(self) -> "LevelRows":
        """A row that is alone in its level is fitted exactly, and says nothing of anything else."""
        return self._without(lambda rows: rows.cases_by_level() == 1)

    def _without(self, unwanted: Callable[["LevelRows"], Bools]) -> "LevelRows":
        """Leaving out the rows of one fixed term's levels may leave another's unwanted, so this repeats."""
        rows = self
        fixed = np.flatnonzero(~self.terms.random)
        while len(fixed) and (dropped := unwanted(rows)[rows.codes[fixed]]).any():
            rows = rows.among(np.count_nonzero(dropped, axis=0) == 0)
        return rows

    def nested_in(self, clusters: Ints) -> Bools:
        """For each term, whether each of its levels lies within one cluster. `clusters` is by row of the dataset."""
        of_row = clusters[self.numbers]
        of_level = np.zeros(len(self.terms.of_level), of_row.dtype)
        for codes in self.codes:
            of_level[codes] = of_row
        return np.array([np.array_equal(of_level[codes], of_row) for codes in self.codes])

    def fixed_parameters(self, uncounted: Bools | np.bool_ = np.False_) -> int:
        """As fixest counts them: one constant, and each fixed term's levels less one."""
        if self.terms.random.all():
            return 0
        present = self.terms.totals(self.level_weights > 0)
        return 1 + int((present - 1)[~self.terms.random & ~uncounted].sum())


def within_levels(block: DesignBlock, kept: Bools) -> DesignBlock:
    """With no weight on the rows of levels that are not `kept`."""
    assert block.levels is not None
    return replace(block, weights=weights_of(block) * kept[block.levels.codes].all(axis=0))


def _bare_rows(block: DesignBlock, train: Bools) -> list[tuple[Ints, Ints, Floats, Floats]]:
    return [(run.rows, run.levels.codes, run.y, weights_of(run)) for run in runs(block, train) if run.levels]
