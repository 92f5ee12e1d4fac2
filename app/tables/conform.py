"""Reads a file sent for prediction or evaluation, by the types and spellings that a model was trained on."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from app.errors import Invalid, Notice, suggest
from app.spec.columns import ColumnSchema, match_columns
from app.spec.reading import ReadOptions, TableLimits
from app.tables.columns.convert import convert
from app.tables.columns.dates import is_day_first
from app.tables.columns.decide import commonest_date_format, consensus, order_guessed
from app.tables.columns.raw_column import RawColumn
from app.tables.columns.shapes import Indices
from app.tables.columns.survey import Survey
from app.tables.columns.values import wrong_kind
from app.tables.columns.words import tidy
from app.tables.formats.detection import TableFile
from app.tables.formats.raw_table import Reading


@dataclass
class BadCells:
    column: str
    rows: Indices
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
    reading = Reading(source, options, limits, [column.name for column in expected if column.name not in optional])
    file = TableFile(reading)
    found = _locate(file, [column.name for column in expected], optional, "file")
    kept = _locate(file, keep, (), "keep")
    inputs = [_InputColumn(column, found[column.name], options) for column in expected if column.name in found]
    positions = sorted({*found.values(), *kept.values()}) or [0]
    blank = "" if "delimiter" in reading.read_as else None
    reported = set[object]()

    def with_warnings(batch: Conformed) -> Conformed:
        batch.warnings = [notice for key, notice in reading.notices.items() if key not in reported]
        reported.update(reading.notices)
        return batch

    # Each batch waits for the next, since some warnings come only at the end of the file.
    batch = None
    first_row = 0
    seen_all = False
    for arrays in file.batches(positions):
        if batch:
            yield with_warnings(batch)
        batch = Conformed(first_row, len(arrays[positions[0]]), {})
        first_row += batch.n_rows
        raw = [each.cells(arrays) for each in inputs]
        if not seen_all:
            for each, cells in zip(inputs, raw, strict=True):
                each.add(cells)
            if any(each.ambiguous for each in inputs):
                _survey_all(file, inputs)
                seen_all = True
        marks = _shared_marks(inputs)
        for each, cells in zip(inputs, raw, strict=True):
            column = each.spelled(reading, marks)
            batch.columns[column.name], rows = convert(cells, column)
            if len(rows):
                batch.bad.append(BadCells(column.name, rows, wrong_kind(column, cells.text_at(rows[0]))))
        for name, position in kept.items():
            batch.kept[name] = [blank if cell is None else cell for cell in RawColumn(arrays[position]).as_json()]
    if batch:
        yield with_warnings(batch)


def _locate(file: TableFile, names: Sequence[str], optional: Collection[str], field: str) -> dict[str, int]:
    positions = {name: position for position, name in enumerate(file.names)}
    found = {}
    exact = set(names)
    for name, match in zip(names, match_columns(names, file.names), strict=True):
        # A column that is one input by its exact name is not also another by a loose one.
        if match is not None and (match == name or match not in exact):
            found[name] = positions[match]
        elif name not in optional:
            detail = f"The file has no column {name!r:.100}.{suggest(name, positions.keys() - exact)}"
            if field == "keep":
                raise Invalid("unknown_column", detail, field=field)
            if file.reading.read_as.get("header") is False:
                detail += " It seems to have no header: name its columns with `columns`."
            raise Invalid("missing_input", detail, field=name)
    return found


class _InputColumn:
    def __init__(self, column: ColumnSchema, position: int, options: ReadOptions) -> None:
        words = [*column.spelling.missing_words, *map(tidy, options.na_values or ())]
        self.column = _respelled(column, missing_words=words)
        self.position = position
        date_format = options.date_format or column.spelling.date_format
        self.survey = Survey(date_format if column.type == "datetime" else None)

    def cells(self, arrays: dict[int, pa.ChunkedArray]) -> RawColumn:
        return RawColumn(arrays[self.position], self.column.spelling.missing_words)

    def add(self, cells: RawColumn) -> None:
        if self.column.type in ("numeric", "datetime") and not pa.types.is_primitive(cells.array.type):
            self.survey.add(cells)

    @property
    def ambiguous(self) -> bool:
        if self.column.type == "numeric":
            return bool(self.survey.ambiguous_number) and self.survey.own_mark is None
        return bool(self.survey.ambiguous_date) and self.survey.own_day_first is None

    def spelled(self, reading: Reading, marks: dict[str, str | None]) -> ColumnSchema:
        """An option wins, then what the file's own cells call for, then what the model remembers."""
        column = self.column
        survey = self.survey
        options = reading.options
        if column.type == "numeric":
            trained = column.spelling.decimal
            return _respelled(column, decimal=options.decimal or survey.own_mark or marks[trained] or trained)
        if column.type != "datetime":
            return column
        orders = (is_day_first(options.date_format), survey.own_day_first, is_day_first(survey.date_format))
        day_first = next((order for order in orders if order is not None), None)
        if day_first is None and survey.ambiguous_date:
            date_format = commonest_date_format(survey, day_first="/" not in survey.ambiguous_date)
            reading.warn("ambiguous_dates", order_guessed(column.name, survey.ambiguous_date, date_format), column.name)
        elif day_first in (None, is_day_first(survey.date_format)):
            date_format = survey.date_format or commonest_date_format(survey, day_first=True)
        else:
            date_format = commonest_date_format(survey, bool(day_first))
        return _respelled(column, date_format=date_format)


def _respelled(column: ColumnSchema, **changes: Any) -> ColumnSchema:
    if all(getattr(column.spelling, name) == value for name, value in changes.items()):
        return column
    return column.model_copy(update={"spelling": column.spelling.model_copy(update=changes)})


def _survey_all(file: TableFile, inputs: Sequence[_InputColumn]) -> None:
    """What settles 1,234 or 03/04/2024 may come much later in the file."""
    for each in inputs:
        each.survey = Survey(each.survey.date_format)
    for arrays in file.batches(sorted({each.position for each in inputs})):
        for each in inputs:
            each.add(each.cells(arrays))


def _shared_marks(inputs: Sequence[_InputColumn]) -> dict[str, str | None]:
    """By the mark in training: columns that were written alike then are taken to be written alike here."""
    numeric = [each for each in inputs if each.column.type == "numeric"]
    return {
        mark: consensus(each.survey.own_mark for each in numeric if each.column.spelling.decimal == mark)
        for mark in ".,"
    }
