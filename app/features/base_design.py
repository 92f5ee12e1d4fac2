"""Builds the base columns that several folds share, and each fold's map from them to its own columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csc_array

from app.compute.arrays import Floats, Ints
from app.compute.design.groups import Coded, Dense, Group
from app.compute.design.matrix import Design, DesignBlock
from app.compute.design.shape import RowEntries
from app.compute.resampling import Cells
from app.errors import Invalid
from app.features.column_map import Coding, ColumnMapper, Entries
from app.features.encoder import Encoded, Encoder, Variables
from app.features.encoding import Term
from app.features.frame import Frame, Source
from app.features.functions import AFTER_FILLING, FUNCTIONS
from app.features.layout import Layout
from app.features.learning import ANCHOR_ROWS, Learned, Levels
from app.features.variables import SlotMap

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


def as_groups(encoded: Encoded, width: int) -> list[Group]:
    numbers = Dense(encoded.dense, encoded.low)
    if not len(encoded.codes):
        return [numbers]
    return [numbers, Coded(encoded.codes - numbers.width, width - numbers.width, encoded.values)]


def as_encoded(block: DesignBlock) -> Encoded:
    """The inverse of `as_groups`, for what reads terms and not columns. The numbers are still less their shift."""
    match block.groups:
        case [Dense(numbers)]:
            return Encoded(numbers, np.empty((0, len(block.y)), np.int32), None)
        case [Dense(numbers), Coded(codes, values=values)]:
            return Encoded(numbers, codes + len(numbers), values)
    raise TypeError("The block holds more than numbers and labels.")


class BaseDesign:
    """Several folds may be given only if `folds_can_share`."""

    def __init__(self, layout: Layout, folds: Sequence[Learned]) -> None:
        self._layout = layout
        self._folds = folds
        flags = list(map(Term.missing_flag, layout.incomplete)) if len(folds) > 1 else []
        listed = set(layout.terms) if flags else set()
        shared = [_shared_slots([fold.levels[index] for fold in folds]) for index in range(len(layout.labels))]
        self._representatives = [representatives for _, representatives in shared]
        self.encoder = Encoder(
            layout.numbers,
            layout.labels,
            [*layout.terms, *(flag for flag in flags if flag not in listed)],
            [slot_map for slot_map, _ in shared],
            folds[0].fill if layout.incomplete else None,
            folds[0].clip,
        )

    def maps(self) -> list[tuple[csc_array, Ints]]:
        """For each fold, its column map and each term's number of columns."""
        mapper = ColumnMapper(self._layout.terms, self.encoder.starts)
        return [
            mapper.map(self._codings(fold), extra)
            for fold, extra in zip(self._folds, self._fill_differences(), strict=True)
        ]

    def _codings(self, fold: Learned) -> list[Coding]:
        return [
            Coding(levels.coding.slots[representatives], levels.coding.shares, levels.coding.reference)
            for levels, representatives in zip(fold.levels, self._representatives, strict=True)
        ]

    def _fill_differences(self) -> list[Entries | None]:
        """Base columns hold the first fold's fills. Each other fold adds its difference times the missing flag."""
        if len(self._folds) == 1 or not self._layout.incomplete:
            return [None] * len(self._folds)
        row_of = {term: row for row, term in enumerate(self.encoder.dense_terms, 1)}
        flag_row = {variable: row_of[Term.missing_flag(variable)] for variable in self._layout.incomplete}
        filled = [
            (index, row_of[term], flag_row[term.factors[0].variable])
            for index, term in enumerate(self._layout.terms)
            if term.factors and term.factors[0].variable in flag_row
        ]
        terms, rows, flags = np.array(filled).T
        at_fill = self._encode_points(np.array([fold.fill for fold in self._folds]).T)[rows]
        return [(flags, terms, difference) for difference in (at_fill - at_fill[:, :1]).T]

    def _encode_points(self, numbers: Floats) -> Floats:
        count = numbers.shape[1]
        slots = np.zeros((len(self._layout.labels), count), np.int32)
        return self.encoder.encode(Variables(np.vstack([np.ones(count), numbers]), slots)).dense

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
        builder = _BlockBuilder(self.encoder, shift[: self.encoder.starts[0]], cells.count)
        read = partial(source.blocks, self._layout.columns, per_row={**per_row, "cell": cells.of_row})
        exact_blocks = partial(read, replace(builder, shift=None))
        cell_rows = cells.tally()[:, 0].astype(int)
        entries = row_entries(self.encoder.terms)
        return Design(read(builder), len(shift), entries, shift, float(np.median(targets)), cell_rows, exact_blocks)

    def _shift(self, sample: Floats) -> Floats:
        """Each dense term at a typical row. A filled value shifts to 0, so that it never overlaps its flag."""
        anchors = np.sort(sample, axis=1)[:, sample.shape[1] // 2]
        anchors[self._layout.incomplete] = self._folds[0].fill[self._layout.incomplete]
        shift = np.zeros(self.encoder.starts[-1])
        shift[1 : self.encoder.starts[0]] = self._encode_points(anchors[:, None])[1:, 0]
        return np.where(np.isfinite(shift), shift, 0)


def _shared_slots(folds: Sequence[Levels]) -> tuple[SlotMap, Ints]:
    """One slot for all levels that every fold treats alike, and a level to stand for each slot."""
    treatments = np.array([fold.coding.slots for fold in folds])
    _, representatives, slots = np.unique(treatments, axis=1, return_index=True, return_inverse=True)
    *known, missing = slots.tolist()
    return SlotMap(dict(zip(folds[0].names, known, strict=True)), missing, len(representatives)), representatives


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
            encoded.dense -= self.shift[:, None]
        return DesignBlock(
            as_groups(encoded, self.encoder.starts[-1]),
            y[order],
            None if weights is None else weights[order],
            None if offset is None else offset[order],
            bounds - bounds[0],
            first_row + order,
        )

    def _refuse_impossible(self, encoded: Encoded, rows: Ints) -> None:
        computed = [(self.encoder.dense_terms[row - 1], encoded.dense[row]) for row in self.encoder.derived]
        if encoded.values is not None:
            computed += zip(self.encoder.coded_terms, encoded.values, strict=True)
        for term, values in computed:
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
