"""Reads a file sent for prediction or evaluation, by the types and spellings that a model was trained on."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from app.errors import Invalid, Notice, suggest
from app.spec.columns import ColumnSchema, match_columns
from app.spec.reading import ReadOptions, TableLimits
from app.tables.columns.convert import convert
from app.tables.columns.dates import is_day_first
from app.tables.columns.decide import agreed, ambiguous_dates, commonest_date_format
from app.tables.columns.raw_column import RawColumn
from app.tables.columns.survey import Survey
from app.tables.columns.values import wrong_kind
from app.tables.columns.words import tidy
from app.tables.formats.detection import TableFile


@dataclass
class BadCells:
    column: str
    rows: NDArray[np.intp]
    """Within the batch."""
    detail: str


@dataclass
class Conformed:
    first_row: int
    n_rows: int
    columns: dict[str, pa.Array]
    """By the expected names. Bad cells are null, and an optional column that the file lacks is left out."""
    bad: list[BadCells] = field(default_factory=list)
    kept: dict[str, list[Any]] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)
    """Each comes once, with the last batch at the latest."""


def read_conformed(
    source: Path,
    expected: Sequence[ColumnSchema],
    options: ReadOptions,
    limits: TableLimits,
    keep: Sequence[str] = (),
    optional: Collection[str] = (),
) -> Iterator[Conformed]:
    file = TableFile(source, options, limits, [column.name for column in expected if column.name not in optional])
    places = _locate(file, [column.name for column in expected], optional, "file")
    kept_places = _locate(file, keep, (), "keep")
    inputs = [_Input(column, places[column.name], options) for column in expected if column.name in places]
    positions = sorted({*places.values(), *kept_places.values()}) or [0]
    speller, told = _Speller(file, inputs, options), set[object]()
    blank = "" if "delimiter" in file.report.read_as else None

    def with_news(batch: Conformed) -> Conformed:
        batch.warnings = [notice for key, notice in file.report.notices.items() if key not in told]
        told.update(file.report.notices)
        return batch

    # Each batch waits for the next, since some warnings come only at the end of the file.
    held: Conformed | None = None
    for arrays in file.batches(positions):
        if held:
            yield with_news(held)
        held = Conformed(held.first_row + held.n_rows if held else 0, len(arrays[0]), {})
        by_position = dict(zip(positions, arrays, strict=True))
        all_cells = [one.cells(by_position[one.position]) for one in inputs]
        for column, cells in zip(speller.spell(all_cells), all_cells, strict=True):
            held.columns[column.name], rows = convert(cells, column)
            if len(rows):
                held.bad.append(BadCells(column.name, rows, wrong_kind(column, cells.text_at(rows[0]))))
        for name, position in kept_places.items():
            held.kept[name] = [blank if cell is None else cell for cell in RawColumn(by_position[position]).as_typed()]
    if held:
        yield with_news(held)


def _locate(file: TableFile, names: Sequence[str], optional: Collection[str], field: str) -> dict[str, int]:
    positions, found = {name: position for position, name in enumerate(file.names)}, {}
    exact = set(names)
    for name, match in zip(names, match_columns(names, file.names), strict=True):
        # A column that is one input by its exact name is not also another by a loose one.
        if match is not None and (match == name or match not in exact):
            found[name] = positions[match]
        elif name not in optional:
            detail = f"The file has no column {name!r:.100}.{suggest(name, positions.keys() - exact)}"
            if field == "keep":
                raise Invalid("unknown_column", detail, field=field)
            if file.report.read_as.get("header") is False:
                detail += " It seems to have no header: name its columns with `columns`."
            raise Invalid("missing_input", detail, field=name)
    return found


class _Input:
    def __init__(self, column: ColumnSchema, position: int, options: ReadOptions) -> None:
        words = [*column.spelling.missing_words, *map(tidy, options.na_values or ())]
        self.column, self.position = _respelled(column, missing_words=words), position
        self.survey = Survey(options.date_format or column.spelling.date_format if column.type == "datetime" else None)

    def cells(self, array: pa.ChunkedArray) -> RawColumn:
        return RawColumn(array, self.column.spelling.missing_words)

    def look_at(self, cells: RawColumn) -> None:
        if self.column.type in ("numeric", "datetime") and not pa.types.is_primitive(cells.array.type):
            self.survey.add(cells)

    @property
    def unsettled(self) -> bool:
        if self.column.type == "numeric":
            return bool(self.survey.ambiguous_number) and self.survey.own_mark is None
        return bool(self.survey.ambiguous_date) and self.survey.own_day_first is None


def _respelled(column: ColumnSchema, **changes: Any) -> ColumnSchema:
    if all(getattr(column.spelling, name) == value for name, value in changes.items()):
        return column
    return column.model_copy(update={"spelling": column.spelling.model_copy(update=changes)})


class _Speller:
    """An option wins, then what the file's own cells call for, then what the model remembers."""

    def __init__(self, file: TableFile, inputs: Sequence[_Input], options: ReadOptions) -> None:
        self._file, self._inputs, self._options = file, inputs, options
        self._seen_all = False

    def spell(self, batch: Sequence[RawColumn]) -> list[ColumnSchema]:
        if not self._seen_all:
            for one, cells in zip(self._inputs, batch, strict=True):
                one.look_at(cells)
            if any(one.unsettled for one in self._inputs):
                self._survey_all()
        # Columns that were written alike in training are taken to be written alike here.
        numeric = [one for one in self._inputs if one.column.type == "numeric"]
        marks = {
            mark: agreed(one.survey.own_mark for one in numeric if one.column.spelling.decimal == mark) for mark in ".,"
        }
        return [self._spell(one, marks[one.column.spelling.decimal]) for one in self._inputs]

    def _survey_all(self) -> None:
        """What settles 1,234 or 03/04/2024 may come much later in the file."""
        self._seen_all = True
        positions = sorted({one.position for one in self._inputs})
        for one in self._inputs:
            one.survey = Survey(one.survey.date_format)
        for arrays in self._file.batches(positions):
            by_position = dict(zip(positions, arrays, strict=True))
            for one in self._inputs:
                one.look_at(one.cells(by_position[one.position]))

    def _spell(self, one: _Input, mark_of_others: str | None) -> ColumnSchema:
        column, survey = one.column, one.survey
        if column.type == "numeric":
            mark = self._options.decimal or survey.own_mark or mark_of_others or column.spelling.decimal
            return _respelled(column, decimal=mark)
        if column.type != "datetime":
            return column
        orders = (is_day_first(self._options.date_format), survey.own_day_first, is_day_first(survey.date_format))
        day_first = next((order for order in orders if order is not None), None)
        if day_first is None and survey.ambiguous_date:
            date_format = commonest_date_format(survey, "/" not in survey.ambiguous_date)
            self._file.report.warn(ambiguous_dates(column.name, survey.ambiguous_date, date_format))
        elif day_first in (None, is_day_first(survey.date_format)):
            date_format = survey.date_format or commonest_date_format(survey, True)
        else:
            date_format = commonest_date_format(survey, bool(day_first))
        return _respelled(column, date_format=date_format)
