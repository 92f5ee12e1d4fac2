"""A shared design's fixed and random terms, as their solver takes them and as a model stores them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from app.compute.arrays import TINY, Floats, Ints
from app.compute.design.blocks import MappedBlocks
from app.compute.design.groups import Coded
from app.compute.design.matrix import Design, DesignBlock
from app.compute.levels.counting import LevelTerms
from app.compute.levels.fit import LevelFit, LevelSolver
from app.errors import Notice, rows_left_out
from app.features.kinds.compact import CompactTerm
from app.features.kinds.levels import LevelTerm, TableLevels
from app.spec.results import Variance
from app.training.data.designs import SharedDesign
from app.training.models.levels.terms import level_terms
from app.wording import listed

ADVICE = (
    "Few rows may connect the levels of one term with those of another, or a feature may separate the target within "
    "levels. Leave out a term, make it random(), or add a penalty"
)


@dataclass(frozen=True)
class RowLevels:
    """Every row's levels. Like the target they stay in memory, and are sent to wherever the blocks are."""

    codes: Ints
    """(terms, rows of the table)."""
    count: int

    def of(self, block: DesignBlock) -> Coded:
        return Coded(self.codes.take(block.rows, axis=1), self.count)

    def __call__(self, block: DesignBlock) -> DesignBlock:
        return replace(block, levels=self.of(block))


@dataclass(frozen=True)
class LevelOffset:
    """Some effects as a function of a block."""

    levels: RowLevels
    effects: Floats
    """(m, levels)."""

    def __call__(self, block: DesignBlock) -> Floats:
        return self.levels.of(block).scores(self.effects)


class LevelDesign:
    def __init__(self, shared: SharedDesign) -> None:
        layout = shared.candidate.layout
        learned = dict(zip(layout.compact, shared.learned[0].compact, strict=True))
        self._read: dict[LevelTerm, TableLevels] = {term: learned[term] for term in level_terms(layout)}
        self.order = sorted(self._read, key=lambda term: -self._read[term].count)
        """The solver's."""
        sizes = [self._read[term].count for term in self.order]
        self.terms = LevelTerms(sizes, np.array([term.is_random for term in self.order]))
        codes = [self._read[term].codes + start for term, start in zip(self.order, self.terms.starts, strict=True)]
        self.rows = RowLevels(np.array(codes, np.int32), sum(sizes))

    def added_to(self, design: Design) -> Design:
        return replace(design, blocks=MappedBlocks(design.blocks, self.rows))

    def stored(self, solver: LevelSolver, fit: LevelFit, dispersion: float) -> list[CompactTerm]:
        """In the order of the features. `fit` is the solver's last."""
        curvatures = solver.expansion.gram.diagonal().reshape(self.rows.count, -1).mean(axis=1)
        curvatures += solver.variances.strengths[self.terms.of_level]
        errors = np.sqrt(np.divide(dispersion, curvatures, out=np.zeros(len(curvatures)), where=curvatures > TINY))
        stored: list[CompactTerm] = []
        for term, levels in self._read.items():
            place = self.order.index(term)
            own = self.terms.of_level == place
            effects, weights = fit.effects[:, own], solver.rows.level_weights[own]
            # A new level is one more draw from them, and their centre is known only as well as a mean of so many.
            std = solver.variances.stds[place] if term.is_random else np.sqrt(np.mean(effects[:, weights > 0] ** 2))
            std *= np.sqrt(1 + 1 / np.count_nonzero(weights))
            stored.append(term.fitted(levels, effects, weights, errors[own], float(std)))
        return stored

    def variances(self, solver: LevelSolver) -> list[Variance]:
        stds = dict(zip(self.order, solver.variances.stds.tolist(), strict=True))
        return [Variance(term=term.name, std=stds[term]) for term in self._read if term.is_random]

    def notices(self, solver: LevelSolver) -> list[Notice]:
        return [*self._left_out(solver), *self._lacking_a_class(solver)]

    def _lacking_a_class(self, solver: LevelSolver) -> Iterator[Notice]:
        for term, count in zip(self.order, self.terms.totals(solver.lack_a_class), strict=True):
            if count:
                message = (
                    f"Some class never occurs in {count:,.0f} of the levels of {term.name}, which therefore give it a "
                    "probability of 0, and are overconfident. Use random() in its place."
                )
                yield Notice(code="separation", message=message, column=term.name)

    def _left_out(self, solver: LevelSolver) -> Iterator[Notice]:
        rows = solver.separated_rows
        if not len(rows):
            return
        fixed = [term.name for term in self._read if not term.is_random]
        kinds = {"classes": "of one class", "zeros": "0", "zeros_and_ones": "0, or always 1"}
        message = (
            f"{len(rows):,} rows took no part in the fit: within their levels of {listed(fixed)} the target is always "
            f"{kinds[str(solver.loss.separation)]}, so those effects would be infinite. Such levels are predicted as "
            "new ones are. To keep them, use random()."
        )
        yield rows_left_out(message, fixed[0], rows, len(rows) / (len(rows) + len(solver.rows.y)))
