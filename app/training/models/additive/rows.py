"""A fold's training rows as an additive fit takes them: a sample in memory, and sums over all the blocks."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from app.compute.additive.axes import InputFacts
from app.compute.additive.rows import AdditiveRows
from app.compute.arrays import Bools, Floats, Ints
from app.compute.design.blocks import Blocks, add_up
from app.compute.design.groups import Dense
from app.compute.design.matrix import DesignBlock
from app.compute.design.pieces import pieces, weights_of
from app.compute.steps.numbering import Edges, as_held, in_steps
from app.features.encoder import term_values
from app.features.encoding import own_terms
from app.features.kinds.kind import Columns
from app.features.kinds.numbers import unshifted
from app.training.data.designs import SharedDesign
from app.training.data.sample import scramble
from app.training.models.additive.sizes import most_sampled_rows


def _inputs(kinds: list[Columns[Any]], fold: int, shift: Floats, block: DesignBlock) -> Floats:
    return term_values(kinds, unshifted(block.groups, shift), fold)


def _step_numbers(inputs: Callable[[DesignBlock], Floats], edges: Edges, block: DesignBlock) -> Floats:
    return in_steps(inputs(block), edges)


@dataclass(frozen=True)
class _Reading:
    """It is sent to wherever the blocks are."""

    inputs: Callable[[DesignBlock], Floats]
    cells: Bools
    class_weights: Floats | None
    mean_weight: float | None
    """None where weights count cases, and so keep their size."""

    def rows(self, piece: DesignBlock) -> AdditiveRows:
        given = weights_of(piece)
        weights = given / (self.mean_weight or 1)
        if self.class_weights is not None:
            weights *= self.class_weights[piece.y.astype(np.intp)]
        offset = np.zeros_like(given) if piece.offset is None else piece.offset
        cases = given if self.mean_weight is None else np.ones_like(given)
        return AdditiveRows(self.inputs(piece), piece.y, weights, cases, np.atleast_2d(offset))


class TrainingRows:
    def __init__(self, shared: SharedDesign, index: int, groups: Ints | None) -> None:
        """`groups` has the declared group of each row of the table."""
        self._groups = groups
        fold = shared.folds[index]
        design = shared.design
        weight_type = shared.candidate.spec.weight_type
        self.terms = own_terms(shared.encoder.terms)
        self.inputs = partial(_inputs, shared.encoder.kinds, shared.first_fold + index, design.shift)
        numbers = shared.encoder.number_columns
        self.shifts = numbers.values(Dense(design.shift[: numbers.width, None]), 0)[:, 0]
        self._blocks: Blocks[DesignBlock] = design.blocks
        self._levels = shared.learned[index].levels
        self._n_rows = shared.n_train(index)
        self._reading = _Reading(
            self.inputs,
            fold.train,
            fold.class_weights,
            None if weight_type == "frequency" else float(fold.train @ shared.cell_weights) / self._n_rows,
        )
        wanted = most_sampled_rows(max(len(self.terms), 1))
        self.sampled_share = min(wanted / self._n_rows, 1)

    def sample(self) -> tuple[AdditiveRows, list[InputFacts]]:
        """In file order, so that it is the same however the rows lie in blocks."""
        found = [each for own in self._blocks.map(_sample, self._reading, self.sampled_share) for each in own]
        numbers, parts, lows, highs = zip(*found, strict=True)
        in_table = np.concatenate(numbers)
        order = np.argsort(in_table)
        facts = []
        for term, low, high in zip(self.terms, np.fmin.reduce(lows), np.fmax.reduce(highs), strict=True):
            if term.labels:
                facts.append(InputFacts(shares=self._levels[term.labels[0]].coding.shares))
            else:
                facts.append(InputFacts(ends=None if np.isnan(low) else (low, high)))
        groups = None if self._groups is None else self._groups[in_table[order]]
        labelled = [bool(term.labels) for term in self.terms]
        return AdditiveRows.joined(parts).take(order).in_groups(groups, labelled), facts

    def in_steps(self, edges: Edges) -> "TrainingRows":
        """The same rows, with each number as that of its step."""
        held = {index: as_held(own, self.shifts[index]) for index, own in edges.items()}
        stepped = copy(self)
        stepped.inputs = partial(_step_numbers, self.inputs, held)
        stepped._reading = replace(self._reading, inputs=stepped.inputs)
        return stepped

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(rows, *arguments)`, added up over all the training rows."""
        return add_up(own for own in self._blocks.map(_total, self._reading, function, arguments) if own is not None)


def _sample(block: DesignBlock, reading: _Reading, share: float) -> list[tuple[Ints, AdditiveRows, Floats, Floats]]:
    """For each piece: the chosen rows' numbers, those rows, and each input's least and greatest value."""
    found = []
    for piece in pieces(block, reading.cells):
        x = reading.inputs(piece)
        chosen = piece.take(np.flatnonzero(scramble(piece.rows) <= np.uint32(share * (2**32 - 1))))
        found.append((chosen.rows, reading.rows(chosen), np.fmin.reduce(x, axis=1), np.fmax.reduce(x, axis=1)))
    return found


@np.errstate(over="ignore", invalid="ignore")
def _total(block: DesignBlock, reading: _Reading, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    parts = [function(reading.rows(piece), *arguments) for piece in pieces(block, reading.cells)]
    return add_up(parts) if parts else None
