"""Reads a file sent for prediction or evaluation, by the types and spellings that a model was trained on."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from app.errors import Invalid, Notice, suggest
from app.spec.columns import ColumnSchema, SheetRows, find_column, loosely, match_column, match_inputs
from app.spec.reading import ReadOptions, TableLimits
from app.tables.columns.convert import convert
from app.tables.columns.dates import is_day_first
from app.tables.columns.decide import commonest_date_format, consensus, decide
from app.tables.columns.doubts import order_guessed, percentages_mixed, years_guessed
from app.tables.columns.numerals import CLOCK, FLAGGED, Mark, with_other_mark
from app.tables.columns.raw_column import RawColumn
from app.tables.columns.shapes import Indices
from app.tables.columns.survey import Survey
from app.tables.columns.values import knows_no_zone, wrong_kind, zone_unexpected
from app.tables.columns.words import LABEL_TYPES, tidy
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
    fold_case: bool = False
    """Whether labels should find the model's levels in any case."""
    keys: pa.Array | None = None
    """The column `key` as text, even if it is also expected as a number. None if the file lacks it."""
    sheet_rows: SheetRows = field(default_factory=dict)
    """Of the whole file, as far as it has been read."""


def read_conformed(
    source: Path,
    expected: Sequence[ColumnSchema],
    options: ReadOptions,
    limits: TableLimits,
    keep: Sequence[str] = (),
    optional: Collection[str] = (),
    *,
    row_for_row: bool = True,
    kept_mark: Mark | None = None,
    key: str | None = None,
) -> Iterator[Conformed]:
    """Without `row_for_row`, the rows are those of a dataset read from the same file.

    Kept cells come as they were typed, except that columns of numbers take any `kept_mark` as their decimal mark.
    """
    required = [column.name for column in expected if column.name not in optional]
    dates = [column.name for column in expected if column.type == "datetime"]
    reading = Reading(source, options, limits, required or ([key] if key else []), row_for_row, dates)
    file = TableFile(reading)
    found = _locate_inputs(file, expected, optional)
    places = {name: position for position, name in enumerate(file.names)}
    if list(keep) == ["*"] and "*" not in file.names:
        keep = file.names
    kept = {name: places[find_column(name, places, "keep")] for name in keep}
    inputs = [_InputColumn(column, found[column.name], options) for column in expected if column.name in found]
    key_name = key and match_column(key, places)
    # What is read for a log alone, the key and the time, must not fail a prediction.
    needed = {*kept.values(), *(found[name] for name in found if name not in optional or name not in dates)}
    for_log = {*found.values(), *([places[key_name]] if key_name else [])} - needed
    positions = sorted(needed | for_log) or [0]
    blank = "" if "delimiter" in reading.read_as else None
    reported = set[object]()
    marks = _marks_of_numbers(file, sorted(needed)) if kept and kept_mark else {}

    def with_warnings(batch: Conformed) -> Conformed:
        batch.warnings = [notice for key, notice in reading.notices.items() if key not in reported]
        reported.update(reading.notices)
        return batch

    # Each batch waits for the next, since some warnings come only at the end of the file.
    batch = None
    first_row = 0
    seen_all = False
    for arrays in file.batches(positions, unlimited=for_log):
        if batch:
            yield with_warnings(batch)
        batch = Conformed(first_row, len(arrays[positions[0]]), {}, fold_case=bool(options.fold_case))
        batch.sheet_rows = reading.sheet_rows
        first_row += batch.n_rows
        raw = [each.cells(arrays) for each in inputs]
        if not seen_all:
            for each, cells in zip(inputs, raw, strict=True):
                each.add(cells)
            if any(each.ambiguous for each in inputs):
                _survey_all(file, inputs)
                seen_all = True
        conventions = _Conventions(inputs, file)
        for each, cells in zip(inputs, raw, strict=True):
            column = each.spelled(reading, conventions)
            batch.columns[column.name], rows = convert(cells, column)
            if column.type == "numeric":
                marks[each.position] = column.spelling.decimal
            if len(rows):
                batch.bad.append(BadCells(column.name, rows, wrong_kind(column, cells.text_at(rows[0]))))
        for name, position in kept.items():
            array = _without_apostrophes(arrays[position]) if kept_mark and position in marks else arrays[position]
            given = [blank if cell is None else cell for cell in RawColumn(array).as_json()]
            if kept_mark and (mark := marks.get(position, kept_mark)) != kept_mark:
                given = [with_other_mark(cell, mark) if isinstance(cell, str) else cell for cell in given]
            batch.kept[name] = given
        if key_name:
            batch.keys = convert(RawColumn(arrays[places[key_name]]), ColumnSchema(name=key_name, type="text")).array
    if batch:
        yield with_warnings(batch)


def _without_apostrophes(array: pa.ChunkedArray) -> pa.ChunkedArray:
    """A scored file puts one before a cell such as -$12, so that no spreadsheet takes it for a formula."""
    if not pa.types.is_string(array.type) or not pc.any(pc.starts_with(array, "'")).as_py():
        return array
    return pc.replace_substring_regex(array, r"^'( *[-+])", r"\1")


def _marks_of_numbers(file: TableFile, positions: Sequence[int]) -> dict[int, Mark]:
    """By position, for the columns that a dataset would hold as numbers."""
    options = file.reading.options.model_copy(update={"types": None})
    surveys = [Survey(None) for _ in positions]
    for arrays in file.batches(positions):
        for survey, array in zip(surveys, arrays.values(), strict=True):
            survey.add(RawColumn(_without_apostrophes(array), options.na_values or ()))
    names = [file.names[position] for position in positions]
    decisions = decide(names, surveys, options, file.reading.read_as.get("delimiter"))
    return {
        position: decision.column.spelling.decimal
        for position, decision in zip(positions, decisions, strict=True)
        if decision.column.type == "numeric"
    }


def _locate_inputs(file: TableFile, inputs: Sequence[ColumnSchema], optional: Collection[str]) -> dict[str, int]:
    positions = {name: position for position, name in enumerate(file.names)}
    matches = match_inputs(inputs, file.names)
    found = {}
    for column, match in zip(inputs, matches, strict=True):
        if match is not None:
            found[column.name] = positions[match]
        elif column.name not in optional:
            others = (name for name in positions.keys() - matches if loosely(name) != loosely(column.name))
            detail = f"The file has no column {column.name!r:.100}.{suggest(column.name, others)}"
            if file.reading.read_as.get("header") is False:
                detail += " It seems to have no header: name its columns with `columns`."
            raise Invalid("missing_input", detail, field=column.name)
    return found


class _InputColumn:
    def __init__(self, column: ColumnSchema, position: int, options: ReadOptions) -> None:
        words = [*column.spelling.missing_words, *map(tidy, options.na_values or ())]
        self.column = column.respelled(missing_words=words, year_pivot=options.year_pivot or column.spelling.year_pivot)
        self.position = position
        date_format = options.date_format or column.spelling.date_format
        self.survey = Survey(date_format if column.type == "datetime" else None)

    def cells(self, arrays: dict[int, pa.ChunkedArray]) -> RawColumn:
        array = arrays[self.position]
        if self.column.type not in LABEL_TYPES:
            array = _without_apostrophes(array)
        return RawColumn(array, self.column.spelling.missing_words)

    def add(self, cells: RawColumn) -> None:
        if self.column.type not in ("numeric", "datetime"):
            return
        # Typed cells say nothing of a spelling, except that they have no unit, or have a zone.
        kind = cells.array.type
        if self.column.spelling.unit or pa.types.is_timestamp(kind) or not pa.types.is_primitive(kind):
            self.survey.add(cells)

    @property
    def ambiguous(self) -> bool:
        if self.column.type == "numeric":
            return bool(self.survey.ambiguous_number) and self.survey.own_mark is None
        return bool(self.survey.ambiguous_date) and self.survey.own_day_first is None

    def spelled(self, reading: Reading, conventions: "_Conventions") -> ColumnSchema:
        """An option wins, then what the file's own cells call for, then what the model remembers."""
        if self.column.type == "numeric":
            mark = reading.options.decimal or self.survey.own_mark or conventions.mark(self)
            return self.column.respelled(decimal=mark, unit=self._unit(reading))
        if self.column.type == "datetime":
            if self.survey.zone and knows_no_zone(self.column):
                reading.warn("utc_calendar", zone_unexpected(self.column), self.column.name)
            return self.column.respelled(date_format=self._date_format(reading, conventions.day_first(self)))
        return self.column

    def _unit(self, reading: Reading) -> str | None:
        name = self.column.name
        trained = self.column.spelling.unit
        written = self.survey.unit
        if trained == written and (doubt := percentages_mixed(name, self.survey)):
            reading.warn("unit_differs", doubt, name)
        if trained in (None, FLAGGED, CLOCK, written) or not self.survey.numerals.total():
            return trained
        has = "no unit" if written is None else repr(written)
        message = (
            f"{name!r} was written with {trained!r} in training, and has {has} here. Its numbers were not converted"
        )
        example = ": 12% was 12, while a spreadsheet cell that shows 12% holds 0.12." if trained == "%" else "."
        reading.warn("unit_differs", message + example, name)
        return written or trained

    def _date_format(self, reading: Reading, of_neighbours: bool | None) -> str:
        name = self.column.name
        survey = self.survey
        trained = is_day_first(survey.date_format)
        orders = (is_day_first(reading.options.date_format), survey.own_day_first, of_neighbours, trained)
        day_first = next((order for order in orders if order is not None), None)
        doubts = years_guessed(name, survey, self.column.spelling.year_pivot)
        if day_first is None and survey.ambiguous_date:
            date_format = commonest_date_format(survey, day_first="/" not in survey.ambiguous_date)
            doubts.append(order_guessed(name, survey.ambiguous_date, date_format))
        elif day_first in (None, trained):
            date_format = survey.date_format or commonest_date_format(survey, day_first=True)
        else:
            date_format = commonest_date_format(survey, bool(day_first))
        if doubts:
            reading.warn("ambiguous_dates", " ".join(doubts), name)
        return date_format


class _Conventions:
    """What the file says for a column that is silent. Columns that were written alike in training still are."""

    def __init__(self, inputs: Sequence[_InputColumn], file: TableFile) -> None:
        self._marks: dict[Mark, set[Mark | None]] = defaultdict(set)
        self._orders: dict[bool | None, set[bool | None]] = defaultdict(set)
        for each in inputs:
            if each.column.type == "numeric":
                self._marks[each.column.spelling.decimal].add(each.survey.own_mark)
            elif each.column.type == "datetime":
                self._orders[is_day_first(each.survey.date_format)].add(each.survey.own_day_first)
        by_commas = file.reading.read_as.get("delimiter") == "," and len(file.names) > 1
        self._has_points = by_commas and not file.reading.quotes_numbers

    def mark(self, each: _InputColumn) -> Mark:
        trained = each.column.spelling.decimal
        # Between commas, a decimal comma needs quotes.
        by_dialect = self._has_points and "," not in (each.survey.ambiguous_number or "")
        return consensus(self._marks[trained]) or ("." if by_dialect else trained)

    def day_first(self, each: _InputColumn) -> bool | None:
        return consensus(self._orders[is_day_first(each.survey.date_format)])


def _survey_all(file: TableFile, inputs: Sequence[_InputColumn]) -> None:
    """What settles 1,234 or 03/04/2024 may come much later in the file."""
    for each in inputs:
        each.survey = Survey(each.survey.date_format)
    positions = sorted({each.position for each in inputs})
    # The main pass checks the cells' sizes.
    for arrays in file.batches(positions, unlimited=positions):
        for each in inputs:
            each.add(each.cells(arrays))
