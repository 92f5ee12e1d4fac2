"""Surveys, converts and writes a file's columns as typed Parquet.

Types are decided over whole columns, but waiting for them would mean reading every file twice. So the first batch's
decisions are used to write while the survey goes on, and the file is read again only if the rest overturns them.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from app.progress import Progress
from app.spec.reading import ReadOptions
from app.tables.columns.convert import convert
from app.tables.columns.decide import Decision, decide
from app.tables.columns.raw_column import RawColumn
from app.tables.columns.survey import Survey
from app.tables.formats.detection import TableFile
from app.tables.formats.raw_table import no_rows
from app.tables.parallel import in_threads, read_ahead

LISTED_ROWS = 100
_ROWS_WORTH_A_THREAD = 20_000


@dataclass
class ColumnWriter:
    position: int
    decision: Decision
    as_floats: bool
    """Whether a number has come up that int64 cannot hold."""
    n_bad: int = 0
    bad_cells: dict[int, str] = field(default_factory=dict)
    """The first cells of the wrong kind, by row."""
    unlisted: str | None = None
    """A level that the column's order lacks."""
    last_value: pa.Scalar = None

    def convert(self, cells: RawColumn, first_row: int) -> pa.Array:
        array, bad_rows = convert(cells, self.decision.column)
        self.n_bad += len(bad_rows)
        for row in bad_rows[: LISTED_ROWS - len(self.bad_cells)].tolist():
            self.bad_cells[first_row + row] = cells.text_at(row)
        order = self.decision.column.spelling.order
        if order and self.unlisted is None and len(array.dictionary) > len(order):
            self.unlisted = array.dictionary[len(order)].as_py()
        self.as_floats |= pa.types.is_floating(array.type)
        self.last_value = array[-1]
        return array.cast(pa.float64(), safe=False) if self.as_floats and pa.types.is_integer(array.type) else array


class TableWriter:
    def __init__(self, file: TableFile, options: ReadOptions, destination: Path, progress: Progress) -> None:
        self._file = file
        self._options = options
        self._destination = destination
        self._progress = progress
        self._surveys = [
            Survey(options.date_format, typed=file.typed, category=(options.types or {}).get(name) == "categorical")
            for name in file.names
        ]
        self._share = 0.0

    def run(self) -> tuple[list[ColumnWriter], int]:
        """The columns that were written, and the number of rows."""
        batches = self._batches(survey=True)
        first = next(batches)
        n_first = len(first[0])
        writers = self._plan()
        n_rows, complete = self._write(_chain(first, batches), writers)
        final = self._plan() if n_rows > n_first else writers
        if not final:
            raise no_rows()
        complete &= [writer.decision.column for writer in writers] == [writer.decision.column for writer in final]
        if complete:
            # Only the whole survey's decisions have all the warnings.
            for writer, latest in zip(writers, final, strict=True):
                writer.decision = latest.decision
        while not complete:
            writers = self._plan(writers)
            _, complete = self._write(read_ahead(self._batches(survey=False)), writers)
        return writers, n_rows

    def _plan(self, earlier: Sequence[ColumnWriter] = ()) -> list[ColumnWriter]:
        """What to write, by the survey so far. A column with neither a name nor a cell is left out."""
        decisions = decide(self._file.names, self._surveys, self._options, self._file.reading.read_as.get("delimiter"))
        floats = {writer.position: writer.decision.column for writer in earlier if writer.as_floats}
        return [
            ColumnWriter(position, decision, as_floats=floats.get(position) == decision.column)
            for position, decision in enumerate(decisions)
            if self._file.headers[position].strip() or decision.survey.n_filled or decision.survey.missing_words
        ]

    def _batches(self, survey: bool) -> Iterator[list[RawColumn]]:
        def look_at(item: tuple[int, pa.ChunkedArray]) -> RawColumn:
            position, array = item
            cells = RawColumn(array, self._options.na_values or ())
            if survey:
                self._surveys[position].add(cells)
            return cells

        for arrays in self._file.batches(range(len(self._surveys))):
            yield list(in_threads(look_at, arrays.items(), len(arrays[0]) > _ROWS_WORTH_A_THREAD))

    def _write(self, batches: Iterable[list[RawColumn]], writers: Sequence[ColumnWriter]) -> tuple[int, bool]:
        """The number of rows, and whether all were written. Writing stops if integers turn out to be floats."""
        names = [writer.decision.column.name for writer in writers]
        n_rows = 0
        complete = bool(writers)
        parquet = None
        start = self._share
        with ExitStack() as closing:
            for cells in batches:
                table = pa.table([writer.convert(cells[writer.position], n_rows) for writer in writers], names)
                n_rows += len(cells[0])
                parquet = parquet or closing.enter_context(open_writer(self._destination, table.schema))
                complete = complete and table.schema == parquet.schema
                if complete:
                    parquet.write_table(table, row_group_size=len(table))
                    # A digit of text takes eight bytes once it is stored.
                    self._file.reading.check_unpacked(self._destination.stat().st_size)
                # A pass takes nine tenths of the progress that is left, in case another follows.
                self._share = max(self._share, start + (0.8 - start) * 0.9 * self._file.reading.share_read)
                self._progress(self._share, "reading")
        return n_rows, complete


def _chain(first: list[RawColumn], rest: Iterator[list[RawColumn]]) -> Iterator[list[RawColumn]]:
    yield first
    first.clear()  # Frees the batch, to which the caller still refers.
    yield from read_ahead(rest)


def open_writer(destination: Path | pa.NativeFile, schema: pa.Schema) -> pq.ParquetWriter:
    labels = [column.name for column in schema if pa.types.is_dictionary(column.type)]
    # With one page for each column of a row group, numbers are read nearly twice as fast.
    pages = {"data_page_size": 2**22, "max_rows_per_page": 2**19, "write_batch_size": 2**17}
    return pq.ParquetWriter(
        destination, schema, compression="none", use_dictionary=labels, write_statistics=False, **pages
    )
