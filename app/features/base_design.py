"""Builds the base columns that several folds share, and reads them as blocks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csc_array

from app.compute.arrays import Floats, Ints
from app.compute.design.matrix import Design, DesignBlock
from app.compute.design.shape import RowEntries
from app.compute.resampling import Cells
from app.errors import Invalid
from app.features.encoder import Encoded, Encoder
from app.features.encoding import Term
from app.features.frame import Frame, Source
from app.features.functions import AFTER_FILLING, FUNCTIONS
from app.features.kinds.labels import shared_slots
from app.features.kinds.numbers import ANCHOR_ROWS, NumberColumns, shift_in_place
from app.features.layout import Layout
from app.features.learning import Learned

LARGEST_VALUE = 1e100
"""Beyond this, sums of squares and their products overflow."""


@dataclass(frozen=True)
class Response:
    """For every row of the table."""

    y: Floats
    weights: Floats | None = None
    offset: Floats | None = None


def folds_can_share(layout: Layout, *, clipped: bool) -> bool:
    """Whether every fold's columns are linear in the same base columns.

    Filling a variable adds a multiple of its missing flag to a term of that variable alone. Clipping, and filling
    inside a product, have no such form.
    """
    if clipped:
        return False
    incomplete = set(layout.incomplete)
    products = (term for term in layout.terms if len(term.factors) + len(term.labels) > 1)
    return not any(factor.variable in incomplete for term in products for factor in term.factors)


def row_entries(terms: Sequence[Term]) -> RowEntries:
    """The constant and the terms without labels are dense. Each of the others has one non-zero in a row."""
    n_coded = sum(bool(term.labels) for term in terms)
    return RowEntries(dense=1 + len(terms) - n_coded, sparse=n_coded)


class BaseDesign:
    """Several folds may be given only if `folds_can_share`."""

    def __init__(self, layout: Layout, folds: Sequence[Learned]) -> None:
        self._layout = layout
        self._fill = folds[0].numbers.fill
        unlabelled = [term for term in layout.terms if not term.labels]
        fills = np.array([fold.numbers.fill for fold in folds])
        numbers = NumberColumns(unlabelled, fills, folds[0].numbers.clip, layout.incomplete)
        shared = [shared_slots([fold.levels[index] for fold in folds]) for index in range(len(layout.labels))]
        slot_maps = [slot_map for slot_map, _ in shared]
        codings = [[by_fold[fold] for _, by_fold in shared] for fold in range(len(folds))]
        self.encoder = Encoder(layout.numbers, layout.labels, layout.terms, slot_maps, numbers, codings)
        self._n_folds = len(folds)

    def maps(self) -> list[tuple[csc_array, Ints]]:
        if not self._layout.labels and not self._layout.incomplete:
            # No fold has learned anything of its own.
            return [self.encoder.column_map(0)] * self._n_folds
        return [self.encoder.column_map(fold) for fold in range(self._n_folds)]

    def read(self, source: Source, cells: Cells, response: Response) -> Design:
        used = cells.of_row >= 0
        first, frame = source.block_at(int(used.argmax()), self._layout.columns)
        block_rows = len(next(iter(frame.values()), used))
        sample = np.flatnonzero(used[first : first + block_rows])
        sample = sample[:: math.ceil(len(sample) / ANCHOR_ROWS)]
        shift = self._shift(self.encoder.read(frame, sample).numbers[1:])
        targets = response.y[first + sample]
        if response.offset is not None:
            targets = targets - response.offset[first + sample]
        per_row = {name: values for name, values in vars(response).items() if values is not None}
        builder = _BlockBuilder(self.encoder, shift[: self.encoder.number_columns.width], cells.count)
        read = partial(source.blocks, self._layout.columns, per_row={**per_row, "cell": cells.of_row})
        exact_blocks = partial(read, replace(builder, shift=None))
        cell_rows = cells.tally()[:, 0].astype(int)
        entries = row_entries(self.encoder.terms)
        return Design(read(builder), len(shift), entries, shift, float(np.median(targets)), cell_rows, exact_blocks)

    def _shift(self, sample: Floats) -> Floats:
        """Each dense term at a typical row. A filled value shifts to 0, so that it never overlaps its flag."""
        anchors = np.sort(sample, axis=1)[:, sample.shape[1] // 2]
        anchors[self._layout.incomplete] = self._fill[self._layout.incomplete]
        numbers = self.encoder.number_columns
        shift = np.zeros(self.encoder.width)
        shift[1 : numbers.width] = numbers.at(np.append(1, anchors)[:, None])[1:, 0]
        return np.where(np.isfinite(shift), shift, 0)


@dataclass(frozen=True)
class _BlockBuilder:
    encoder: Encoder
    shift: Floats | None
    """None for exact blocks."""
    n_cells: int

    def __call__(
        self,
        frame: Frame,
        first_row: int,
        *,
        cell: Ints,
        y: Floats,
        weights: Floats | None = None,
        offset: Floats | None = None,
    ) -> DesignBlock:
        order = np.argsort(cell, kind="stable")
        bounds = np.searchsorted(cell[order], np.arange(self.n_cells + 1))
        # Rows in no cell sort first, and are left out.
        order = order[bounds[0] :]
        encoded = self.encoder.encode(self.encoder.read(frame, order), exact=self.shift is None)
        self._refuse_impossible(encoded, first_row + order)
        if self.shift is not None:
            shift_in_place(encoded.groups[0], self.shift)
        return DesignBlock(
            encoded.groups,
            y[order],
            None if weights is None else weights[order],
            None if offset is None else offset[order],
            bounds - bounds[0],
            first_row + order,
        )

    def _refuse_impossible(self, encoded: Encoded, rows: Ints) -> None:
        for term, values in self.encoder.products(encoded):
            impossible = ~(np.abs(values) <= LARGEST_VALUE)
            if impossible.any():
                names = ", ".join(repr(self.encoder.numbers[factor.variable].name) for factor in term.factors)
                detail = (
                    f"A term made from {names} is undefined or overflows in row {rows[impossible].min()}: "
                    f"{_domains()}, and high powers small values. Change the term or the data."
                )
                raise Invalid("invalid_value", detail, field="features")


def _domains() -> str:
    """As in "f needs values above 0, g values from 0"."""
    rules = [
        f"{name} values {'from' if function.domain.closed else 'above'} {function.domain.low}"
        for name, function in FUNCTIONS.items()
        if function.domain and name in AFTER_FILLING
    ]
    return ", ".join(rules).replace(" values", " needs values", 1)
