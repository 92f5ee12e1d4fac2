"""From an uploaded file to typed Parquet and its profile."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from app.errors import Invalid, Notice
from app.progress import Progress
from app.spec.columns import ColumnProfile, TableProfile, find_column, match_columns
from app.spec.reading import ReadOptions, TableLimits
from app.tables.columns.dates import is_day_first
from app.tables.columns.decide import consensus
from app.tables.columns.words import quoted, tidy
from app.tables.formats.detection import TableFile
from app.tables.formats.raw_table import Reading
from app.tables.profile import profile_columns
from app.tables.storing import ColumnWriter, TableWriter

_SMALL_TABLE = 20
_FEWEST_SUMMED = 5


def ingest(
    source: Path, destination: Path, options: ReadOptions, limits: TableLimits, progress: Progress
) -> TableProfile:
    reading = Reading(source, options, limits)
    file = TableFile(reading)
    writers, n_rows = TableWriter(file, _resolved(options, file.names), destination, progress).run()
    columns = profile_columns(destination, [writer.decision.column for writer in writers], progress)
    if _ends_in_sums(columns, writers, n_rows):
        message = "The last row holds the sums of the rows above it. If it is a total, leave it out with `skip_footer`."
        reading.warn("totals_row", message, rows=[n_rows - 1])
    notices = list(reading.notices.values())
    for column, writer in zip(columns, writers, strict=True):
        mostly_distinct = column.n_unique * 2 > max(n_rows - column.n_missing, _SMALL_TABLE)
        if writer.decision.may_be_text and n_rows > _SMALL_TABLE and mostly_distinct:
            column.type = "text"
        notices += writer.decision.notices
        if writer.n_bad:
            notices.append(_unparsed(writer, column))
    read_as = options.model_dump() | _spellings_used(columns, options) | reading.read_as
    return TableProfile(n_rows=n_rows, columns=columns, read_as=read_as, warnings=notices)


def _resolved(options: ReadOptions, names: Sequence[str]) -> ReadOptions:
    types = options.types or {}
    matches = match_columns(list(types), names)
    exact = {
        match or find_column(name, names, "types"): types[name] for name, match in zip(types, matches, strict=True)
    }
    na_values = None if options.na_values is None else list(map(tidy, options.na_values))
    return options.model_copy(update={"types": exact, "na_values": na_values})


def _ends_in_sums(columns: Sequence[ColumnProfile], writers: Sequence[ColumnWriter], n_rows: int) -> bool:
    """A totals row without a label can only be told by its figures."""
    is_sum = []
    for column, writer in zip(columns, writers, strict=True):
        if column.mean and (last := writer.last_value.as_py()):
            total = column.mean * (n_rows - column.n_missing)
            is_sum.append(math.isclose(2 * last, total, rel_tol=1e-4) and column.n_unique > 2)
    return n_rows > _FEWEST_SUMMED and sum(is_sum) * 2 > len(is_sum)


def _unparsed(writer: ColumnWriter, column: ColumnProfile) -> Notice:
    shown = ", ".join(f"{quoted(text)} in row {row}" for row, text in list(writer.bad_cells.items())[:5])
    options = "`date_format` or `types`" if column.type == "datetime" else "`decimal` or `types`"
    if not column.n_unique:
        detail = f"No cell of {column.name!r} is of the type {column.type!r}: there is {shown}. Check {options}."
        raise Invalid("wrong_type", detail, field="types")
    message = (
        f"{writer.n_bad:,} cell(s) of the {column.type} column {column.name!r} could not be read and are missing: "
        f"{shown}. Correct them, list them in `na_values`, or set {options}."
    )
    return Notice(code="unparsed_values", message=message, column=column.name, rows=list(writer.bad_cells))


def _spellings_used(columns: Sequence[ColumnProfile], options: ReadOptions) -> dict[str, Any]:
    """Null where columns differ, since then no one value reproduces them."""
    formats = [column.spelling.date_format for column in columns]
    ordered = [found for found in formats if is_day_first(found) is not None]
    marks = [column.spelling.decimal for column in columns if column.type == "numeric"]
    return {
        "decimal": options.decimal or consensus(marks),
        "date_format": options.date_format or consensus(ordered or formats),
        "fold_case": bool(options.fold_case),
        "types": {column.name: column.type for column in columns},
    }
