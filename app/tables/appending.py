"""From a file to one more part of a stored table, by that table's columns, types and spellings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.errors import Invalid, Notice, suggest
from app.progress import Progress
from app.spec.columns import ColumnSchema, match_columns
from app.spec.reading import ReadOptions, TableLimits
from app.tables.columns.decide import STRAY_SHARE, Decision, decide
from app.tables.columns.raw_column import RawColumn
from app.tables.columns.shapes import Indices
from app.tables.columns.survey import Survey
from app.tables.columns.words import LABEL_TYPES, listed, quoted, tidy
from app.tables.conform import Conformed, read_conformed
from app.tables.formats.detection import TableFile
from app.tables.formats.raw_table import Reading
from app.tables.parts import Parts
from app.tables.sheet_rows import with_sheet_rows
from app.tables.storing import LISTED_ROWS, open_writer


@dataclass
class Misfits:
    """A column's cells of the wrong kind, which were stored as missing."""

    detail: str
    count: int = 0
    rows: list[int] = field(default_factory=list)
    unlisted: bool = False
    """Whether they are levels that the column's order lacks."""

    def notice(self, column: str) -> Notice:
        message = f"{self.count:,} new cell(s) of {column!r} could not be read and are missing. {self.detail}"
        return Notice(code="unparsed_values", message=message, column=column, rows=self.rows)


@dataclass
class NewPart:
    columns: Sequence[ColumnSchema]
    n_rows: int = 0
    n_filled: dict[str, int] = field(default_factory=dict)
    misfits: dict[str, Misfits] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)
    read_as: dict[str, Any] = field(default_factory=dict)


def append_file(
    source: Path,
    destination: Path,
    open_earlier: Callable[[], Parts],
    columns: Sequence[ColumnSchema],
    options: ReadOptions,
    limits: TableLimits,
    progress: Progress,
) -> NewPart:
    """Refuses a file whose columns are not those of the earlier rows, or do not hold their kind of values."""
    _refuse_other_types(columns, options)
    dates = [column.name for column in columns if column.type == "datetime"]
    reading = Reading(source, options, limits, [column.name for column in columns], dates=dates)
    found = _survey(TableFile(reading), columns, progress)
    earlier = cache(open_earlier)
    columns = [_with_new_words(column, found[position], earlier, position) for position, column in enumerate(columns)]
    part = write_part(source, destination, columns, options, limits, progress)
    for name, misfits in part.misfits.items():
        # As in an upload, where more than a few strays would have given the column another type.
        n_read = part.n_filled[name]
        are_strays = misfits.count < n_read and misfits.count <= max(1, STRAY_SHARE * (n_read + misfits.count))
        if misfits.unlisted or not are_strays:
            detail = f"{misfits.count:,} new cell(s) do not fit, the first in row {misfits.rows[0]}. {misfits.detail}"
            raise Invalid("wrong_type", with_sheet_rows(detail, reading.sheet_rows), field=name)
    part.read_as = reading.read_as
    return part


def _refuse_other_types(columns: Sequence[ColumnSchema], options: ReadOptions) -> None:
    own = {column.name: column for column in columns}
    types = options.types or {}
    for (name, stated), match in zip(types.items(), match_columns(list(types), own), strict=True):
        if match is None or stated not in (own[match].type, own[match].spelling.order):
            detail = f"Appended rows take the dataset's columns and types. Leave {name!r:.100} out of `types`."
            raise Invalid("wrong_type", detail, field="types")
    if options.fold_case and not all(column.spelling.fold_case for column in columns if column.type in LABEL_TYPES):
        detail = "Appended labels are read as the dataset's were, which was without `fold_case`. Leave it out."
        raise Invalid("wrong_type", detail, field="fold_case")


def _survey(file: TableFile, columns: Sequence[ColumnSchema], progress: Progress) -> list[Decision]:
    """How the file would spell each of `columns` if it stood alone."""
    matches = match_columns([column.name for column in columns], file.names)
    matched = set(matches)
    others = [name for name in file.names if name not in matched]
    if absent := [column.name for column, match in zip(columns, matches, strict=True) if match is None]:
        detail = f"The new rows have no column {listed(absent[:10])}.{suggest(absent[0], others)}"
        if file.reading.read_as.get("header") is False:
            detail += " They seem to have no header: name their columns with `columns`."
        raise Invalid("columns_differ", f"{detail} A column may be empty, but must be there.", field=absent[0])
    na_values = file.reading.options.na_values
    words = None if na_values is None else list(map(tidy, na_values))
    types = {
        match: column.spelling.order or column.type for match, column in zip(matches, columns, strict=True) if match
    }
    surveys = {name: Survey(None, typed=file.typed) for name in file.names}
    for arrays in file.batches(range(len(surveys))):
        for survey, array in zip(surveys.values(), arrays.values(), strict=True):
            survey.add(RawColumn(array, words or ()))
        progress(0.4 * file.reading.share_read, "reading")
    # A delimiter at the end of each line makes a column with neither a name nor a cell.
    unnamed = {name for name, header in zip(file.names, file.headers, strict=True) if not header.strip()}
    if extra := [name for name in others if name not in unnamed or surveys[name].n_filled]:
        detail = f"The dataset has no column {listed(extra[:10])}. Take it out, or upload all the rows anew."
        raise Invalid("columns_differ", detail, field=extra[0])
    fold_case = any(column.spelling.fold_case for column in columns)
    options = ReadOptions().model_copy(update={"types": types, "na_values": words, "fold_case": fold_case})
    decisions = decide(list(types), [surveys[name] for name in types], options, None)
    # Alone, a column of nothing but NA would not be known to hold numbers.
    in_numbers = {word for each in decisions if each.column.type == "numeric" for word in each.survey.missing_words}
    if words is None:
        for each in decisions:
            each.respell(missing_words=sorted(in_numbers.union(each.column.spelling.missing_words)))
    return decisions


def _with_new_words(column: ColumnSchema, alone: Decision, earlier: Callable[[], Parts], position: int) -> ColumnSchema:
    """The new rows may be the first to write NA for a missing label, or to have a level in several cases."""
    if column.type not in LABEL_TYPES:
        return column
    old, new = column.spelling, alone.column.spelling
    words = [word for word in new.missing_words if word not in old.missing_words]
    if words:
        # What was a level stays one.
        for chunk in earlier().chunks(position):
            levels = chunk.dictionary.filter(pc.is_in(chunk.dictionary, pa.array(words, pa.string()))).to_pylist()
            words = [word for word in words if word not in levels]
    labels = new.labels | old.labels if old.fold_case or "yes" in old.labels else old.labels
    return column.respelled(missing_words=sorted(old.missing_words + words), labels=labels)


def write_part(
    source: Path,
    destination: Path,
    columns: Sequence[ColumnSchema],
    options: ReadOptions,
    limits: TableLimits,
    progress: Progress,
) -> NewPart:
    """The file is read again if a column of whole numbers turns out to have fractions."""
    floats: set[str] = set()
    while True:
        part = NewPart(columns)
        batches = read_conformed(source, columns, options, limits, row_for_row=False)
        complete = True
        parquet = None
        with ExitStack() as closing:
            for table in _tables(batches, part, floats):
                parquet = parquet or closing.enter_context(open_writer(destination, table.schema))
                complete = complete and table.schema == parquet.schema
                if complete:
                    parquet.write_table(table, row_group_size=len(table))
                    Reading(source, options, limits).check_unpacked(destination.stat().st_size)
                progress(0.6, "converting")
        if complete:
            part.warnings += [misfits.notice(name) for name, misfits in part.misfits.items()]
            return part


def _tables(batches: Iterable[Conformed], part: NewPart, floats: set[str]) -> Iterator[pa.Table]:
    """Notes in `part` what each batch holds, and in `floats` the columns that have had a fraction."""
    for batch in batches:
        part.n_rows += batch.n_rows
        part.warnings += batch.warnings
        for bad in batch.bad:
            _count(part.misfits.setdefault(bad.column, Misfits(bad.detail)), bad.rows + batch.first_row)
        arrays = {}
        for column in part.columns:
            array = batch.columns[column.name]
            if column.spelling.order and len(array.dictionary) > len(column.spelling.order):
                array = _within_order(array, column, part, batch.first_row)
            if pa.types.is_floating(array.type):
                floats.add(column.name)
            arrays[column.name] = array.cast(pa.float64(), safe=False) if column.name in floats else array
            part.n_filled[column.name] = part.n_filled.get(column.name, 0) + len(array) - array.null_count
        yield pa.table(arrays)


def _within_order(array: pa.DictionaryArray, column: ColumnSchema, part: NewPart, first_row: int) -> pa.Array:
    """The dictionary starts with the whole order, and any level after that has no place in it."""
    n_listed = len(column.spelling.order or ())
    unlisted = pc.greater_equal(array.indices, n_listed).fill_null(False)
    detail = (
        f"{quoted(array.dictionary[n_listed].as_py())} has no place in the order of {column.name!r}. "
        "Upload all the rows anew with a longer list in `types`, or list it in `na_values`."
    )
    misfits = part.misfits.setdefault(column.name, Misfits(detail, unlisted=True))
    _count(misfits, pc.indices_nonzero(unlisted).to_numpy().astype(np.intp) + first_row)
    return pa.DictionaryArray.from_arrays(
        pc.if_else(unlisted, None, array.indices), array.dictionary[:n_listed], ordered=True
    )


def _count(misfits: Misfits, rows: Indices) -> None:
    misfits.count += len(rows)
    misfits.rows += rows[: LISTED_ROWS - len(misfits.rows)].tolist()
