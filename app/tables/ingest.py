"""From an uploaded file to typed Parquet and its profile."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from pyarrow.fs import LocalFileSystem

from app.errors import Invalid, Notice
from app.progress import Progress
from app.spec.columns import ColumnProfile, SheetRows, TableProfile, find_column, match_columns
from app.spec.reading import ReadOptions, TableLimits
from app.tables.columns.dates import is_day_first
from app.tables.columns.decide import consensus
from app.tables.columns.doubts import serials_suspected
from app.tables.columns.words import as_text, quoted, tidy
from app.tables.formats.detection import TableFile
from app.tables.formats.raw_table import Reading
from app.tables.parts import Parts
from app.tables.profile import first_column_rises, profile_columns
from app.tables.sheet_rows import with_sheet_rows
from app.tables.storing import ColumnWriter, TableWriter

_SMALL_TABLE = 20
_FEWEST_SUMMED = 5


def ingest(
    source: Path, destination: Path, options: ReadOptions, limits: TableLimits, progress: Progress
) -> TableProfile:
    dates = [name for name, kind in (options.types or {}).items() if kind == "datetime"]
    reading = Reading(source, options, limits, dates=dates)
    file = TableFile(reading)
    resolved = _resolved(options, file)
    writers, n_rows = TableWriter(file, resolved, destination, progress).run()
    _refuse_unlisted(writers)
    with closing(Parts(LocalFileSystem(), str(destination))) as parts:
        columns = profile_columns(parts, [writer.decision.column for writer in writers], destination.parent, progress)
        if any(file.headers) and not file.headers[writers[0].position].strip():
            columns[0].row_index = n_rows > 1 and first_column_rises(parts)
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
            notices.append(_unparsed(writer, column, reading.sheet_rows))
        notices += _suspicions(column, typed=column.name in (resolved.types or {}))
    read_as = options.model_dump() | _spellings_used(columns, options) | reading.read_as
    return TableProfile(
        n_rows=n_rows, columns=columns, read_as=read_as, sheet_rows=reading.sheet_rows, warnings=notices
    )


def _resolved(options: ReadOptions, file: TableFile) -> ReadOptions:
    names = file.names
    types = options.types or {}
    matches = match_columns(list(types), names)
    exact = {
        match or find_column(name, names, "types"): types[name] for name, match in zip(types, matches, strict=True)
    }
    na_values = None if options.na_values is None else list(map(tidy, options.na_values))
    declared = file.declared_types()
    # To call a category `categorical` takes nothing from it, not even its order.
    exact = {name: declared.get(name, kind) if kind == "categorical" else kind for name, kind in exact.items()}
    return options.model_copy(update={"types": declared | exact, "na_values": na_values})


def _refuse_unlisted(writers: Sequence[ColumnWriter]) -> None:
    for writer in writers:
        if writer.unlisted is not None:
            detail = (
                f"{writer.decision.column.name!r} holds {quoted(writer.unlisted)}, which has no place in its order. "
                "Add it to the list in `types`, or to `na_values` if it means a missing value."
            )
            raise Invalid("wrong_type", detail, field="types")


def _ends_in_sums(columns: Sequence[ColumnProfile], writers: Sequence[ColumnWriter], n_rows: int) -> bool:
    """A totals row without a label can only be told by its figures."""
    is_sum = []
    for column, writer in zip(columns, writers, strict=True):
        if column.mean and (last := writer.last_value.as_py()):
            total = column.mean * (n_rows - column.n_missing)
            is_sum.append(math.isclose(2 * last, total, rel_tol=1e-4) and column.n_unique > 2)
    return n_rows > _FEWEST_SUMMED and sum(is_sum) * 2 > len(is_sum)


def _suspicions(column: ColumnProfile, *, typed: bool) -> Iterator[Notice]:
    if column.stand_ins:
        values = ", ".join(map(as_text, column.stand_ins))
        message = (
            f"{column.name!r} holds {values} more than once, far from its other values, and that counts as a number. "
            f"If it stands for a missing value, set `na_values` to [{values}]."
        )
        yield Notice(code="suspected_missing", message=message, column=column.name)
    if not typed and (doubt := serials_suspected(column)):
        yield Notice(code="ambiguous_dates", message=doubt, column=column.name)


def _unparsed(writer: ColumnWriter, column: ColumnProfile, sheet_rows: SheetRows) -> Notice:
    cells = [f"{quoted(text)} in row {row}" for row, text in list(writer.bad_cells.items())[:5]]
    shown = with_sheet_rows(", ".join(cells), sheet_rows)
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
    listed = [name for name, stated in (options.types or {}).items() if isinstance(stated, list)]
    ordered_by_option = set(match_columns(listed, [column.name for column in columns]))
    return {
        "decimal": options.decimal or consensus(marks),
        "date_format": options.date_format or consensus(ordered or formats),
        "fold_case": bool(options.fold_case),
        "types": {
            column.name: column.spelling.order if column.name in ordered_by_option else column.type
            for column in columns
        },
    }
