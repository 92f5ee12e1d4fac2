"""From an uploaded file to typed Parquet and its profile.

Types are decided over whole columns, but waiting for them would mean reading every file twice. So the first batch's
decisions are used to write while the survey goes on, and the file is read again only if the rest overturns them.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from app.errors import Invalid, Notice
from app.spec.columns import ColumnProfile, ColumnSchema, TableProfile, find_column, match_columns
from app.spec.reading import ReadOptions, TableLimits
from app.tables.cells import Cells
from app.tables.convert import convert
from app.tables.dates import is_day_first
from app.tables.decide import Decision, agreed, decide
from app.tables.formats import TableFile
from app.tables.parallel import in_threads
from app.tables.profile import profile_columns
from app.tables.source import no_rows
from app.tables.survey import Survey
from app.tables.words import quoted, tidy

Progress = Callable[[float, str], None]
_LISTED_ROWS = 100
_SMALL_TABLE = 20
_ROWS_WORTH_A_THREAD = 20_000


@dataclass
class _Output:
    """One column as it is being written."""

    position: int
    column: ColumnSchema
    floats: bool = False
    """Whether a number has come up that int64 cannot hold."""
    n_bad: int = 0
    bad: dict[int, str] = field(default_factory=dict)

    def convert(self, cells: Cells, first_row: int) -> pa.Array:
        array, bad_rows = convert(cells, self.column)
        self.n_bad += len(bad_rows)
        self.bad |= {first_row + int(row): cells.text_at(row) for row in bad_rows[: _LISTED_ROWS - len(self.bad)]}
        self.floats |= pa.types.is_floating(array.type)
        return array.cast(pa.float64(), safe=False) if self.floats else array


def ingest(
    source: Path, destination: Path, options: ReadOptions, limits: TableLimits, progress: Progress
) -> TableProfile:
    file = TableFile(source, options, limits)
    reading = _Reading(file, _resolved(options, file.names), destination, progress)
    decisions, outputs, n_rows = reading.store()
    columns = profile_columns(destination, [output.column for output in outputs], progress)
    notices = list(file.report.notices.values())
    for column, output in zip(columns, outputs, strict=True):
        decision = decisions[output.position]
        if (
            decision.may_be_text
            and n_rows > _SMALL_TABLE
            and column.n_unique * 2 > max(n_rows - column.n_missing, _SMALL_TABLE)
        ):
            column.type = "text"
        notices += decision.notices
        if output.n_bad:
            notices.append(_unparsed(output, column))
    read_as = options.model_dump() | _spellings_used(columns, options) | file.report.read_as
    return TableProfile(n_rows=n_rows, columns=columns, read_as=read_as, warnings=notices)


def _resolved(options: ReadOptions, names: Sequence[str]) -> ReadOptions:
    types = options.types or {}
    matches = match_columns(list(types), names)
    exact = {
        match or find_column(name, names, "types"): types[name] for name, match in zip(types, matches, strict=True)
    }
    na_values = None if options.na_values is None else list(map(tidy, options.na_values))
    return options.model_copy(update={"types": exact, "na_values": na_values})


class _Reading:
    def __init__(self, file: TableFile, options: ReadOptions, destination: Path, progress: Progress) -> None:
        self._file, self._options, self._destination, self._progress = file, options, destination, progress
        self._surveys = [Survey(options.date_format) for _ in file.names]
        self._share = 0.0

    def store(self) -> tuple[list[Decision], list[_Output], int]:
        batches = self._batches(survey=True)
        first = [next(batches)]
        decisions = self._decide()
        outputs, n_first = self._outputs(decisions), len(first[0][0])
        n_rows, complete = self._write(chain(_emptying(first), batches), outputs)
        if n_rows > n_first:
            decisions = self._decide()
        final = self._outputs(decisions)
        if not final:
            raise no_rows()
        if not complete or [output.column for output in outputs] != [output.column for output in final]:
            had_floats = {output.position for output in outputs if output.floats}
            complete = False
            while not complete:
                outputs = self._outputs(decisions)
                for output in outputs:
                    output.floats = output.position in had_floats and output.column.type == "numeric"
                _, complete = self._write(self._batches(survey=False), outputs)
                had_floats = {output.position for output in outputs if output.floats}
        return decisions, outputs, n_rows

    def _decide(self) -> list[Decision]:
        return decide(self._file.names, self._surveys, self._options, self._file.report.read_as.get("delimiter"))

    def _outputs(self, decisions: Sequence[Decision]) -> list[_Output]:
        """A column with neither a name nor a cell is left out."""
        triples = enumerate(zip(self._file.headers, self._surveys, decisions, strict=True))
        return [
            _Output(position, decision.column)
            for position, (header, survey, decision) in triples
            if header.strip() or survey.n_filled or survey.missing_words
        ]

    def _batches(self, survey: bool) -> Iterator[list[Cells]]:
        na_values, start = self._options.na_values or (), self._share

        def look_at(position_and_array: tuple[int, pa.ChunkedArray]) -> Cells:
            position, array = position_and_array
            cells = Cells(array, na_values)
            if survey:
                self._surveys[position].add(cells)
            return cells

        for arrays in self._file.batches(range(len(self._surveys))):
            yield list(in_threads(look_at, enumerate(arrays), len(arrays[0]) > _ROWS_WORTH_A_THREAD))
            self._share = max(self._share, start + (0.8 - start) * 0.9 * self._file.report.share_read)
            self._progress(self._share, "reading")

    def _write(self, batches: Iterable[list[Cells]], outputs: Sequence[_Output]) -> tuple[int, bool]:
        """The number of rows, and whether all were written. They are not once integers turn out to be floats."""
        names, n_rows, complete = [output.column.name for output in outputs], 0, bool(outputs)
        writer = None
        try:
            for cells in batches:
                table = pa.table([output.convert(cells[output.position], n_rows) for output in outputs], names)
                n_rows += len(cells[0])
                writer = writer or _open_writer(self._destination, table.schema)
                complete = complete and table.schema == writer.schema
                if complete:
                    writer.write_table(table, row_group_size=len(table))
        finally:
            if writer:
                writer.close()
        return n_rows, complete


def _emptying(batches: list[list[Cells]]) -> Iterator[list[Cells]]:
    """Lets go of each batch, which `chain` would hold to the end."""
    while batches:
        yield batches.pop(0)


def _open_writer(destination: Path, schema: pa.Schema) -> pq.ParquetWriter:
    labels = [column.name for column in schema if pa.types.is_dictionary(column.type)]
    return pq.ParquetWriter(
        destination, schema, compression="none", use_dictionary=labels, write_statistics=False, write_batch_size=2**14
    )


def _unparsed(output: _Output, column: ColumnProfile) -> Notice:
    shown = ", ".join(f"{quoted(text)} in row {row}" for row, text in list(output.bad.items())[:5])
    options = "`date_format` or `types`" if column.type == "datetime" else "`decimal` or `types`"
    if not column.n_unique:
        detail = f"No cell of {column.name!r} is of the type {column.type!r}: there is {shown}. Check {options}."
        raise Invalid("wrong_type", detail, field="types")
    message = (
        f"{output.n_bad:,} cell(s) of the {column.type} column {column.name!r} could not be read and are missing: "
        f"{shown}. Correct them, list them in `na_values`, or set {options}."
    )
    return Notice(code="unparsed_values", message=message, column=column.name, rows=list(output.bad))


def _spellings_used(columns: Sequence[ColumnProfile], options: ReadOptions) -> dict[str, Any]:
    """Null where columns differ, since then no one value reproduces them."""
    formats = [column.spelling.date_format for column in columns]
    ordered = [found for found in formats if is_day_first(found) is not None]
    return {
        "decimal": options.decimal or agreed(column.spelling.decimal for column in columns if column.type == "numeric"),
        "date_format": options.date_format or agreed(ordered or formats),
        "fold_case": bool(options.fold_case),
        "types": {column.name: column.type for column in columns},
    }
