"""Tells a file's format from its first bytes, and gives its cells in batches of even size."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from app.errors import Invalid
from app.spec.reading import ReadOptions, TableLimits
from app.tables.columns.dates import pattern_of
from app.tables.formats.delimited import open_delimited
from app.tables.formats.excel import open_workbook
from app.tables.formats.json_rows import STARTS_LIKE_JSON, open_json
from app.tables.formats.parquet import open_parquet
from app.tables.formats.raw_table import (
    RawTable,
    Report,
    cell_too_large,
    check_width,
    no_rows,
    rows_per_group,
    unique_names,
)
from app.tables.formats.text import TextFile

_BATCH_BYTES = 2**27
# Binary follows the mark, which tells it from a column named PAR1.
_PARQUET = re.compile(rb"PAR1.*[\x00-\x08\x0e-\x1f]", re.DOTALL)
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old (xls) or password-protected workbook",
    b"%PDF-": "a PDF",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
    b"\xfd7zXZ": "an xz archive",
    b"\x28\xb5\x2f\xfd": "a Zstandard archive",
    b"7z\xbc\xaf": "a 7z archive",
    b"ARROW1": "an Arrow file",
    b"SQLite format": "a database",
    b"<?xml": "XML",
    b"<!DOCTYPE": "a web page",
    b"<!doctype": "a web page",
    b"<html": "a web page",
}


class TableFile:
    def __init__(self, path: Path, options: ReadOptions, limits: TableLimits, known: Sequence[str] = ()) -> None:
        """`known` are names that the file is expected to have, which helps to find its header."""
        if options.date_format:
            pattern_of(options.date_format)
        self.report, self._limits = Report(), limits
        self._source = _open(path, options, limits, known, self.report)
        self.headers = [header.encode(errors="replace").decode() for header in self._source.headers]
        if not self.headers:
            raise no_rows()
        check_width(len(self.headers), limits)
        if max(map(len, self.headers)) > limits.max_cell_bytes:
            raise cell_too_large("in the header", limits)
        self.names = unique_names(self.headers, self.report)

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.ChunkedArray]]:
        """The columns at `positions`, which ascend. Raises if there is not one row."""
        n_rows = 0
        for table in _regrouped(self._source.read(positions), rows_per_group(len(positions))):
            columns = table.columns
            for position, column in zip(positions, columns, strict=True):
                self._check_cells(column, self.names[position])
            n_rows += len(table)
            yield columns
        if not n_rows:
            raise no_rows()

    def _check_cells(self, column: pa.ChunkedArray, name: str) -> None:
        limit = self._limits.max_cell_bytes
        for chunk in column.chunks if column.get_total_buffer_size() > limit else ():
            texts = chunk.field("text") if pa.types.is_struct(chunk.type) else getattr(chunk, "dictionary", chunk)
            if texts.type == pa.string() and (pc.max(pc.binary_length(texts)).as_py() or 0) > limit:
                raise cell_too_large(f"of the column {name!r}", self._limits)


def _open(path: Path, options: ReadOptions, limits: TableLimits, known: Sequence[str], report: Report) -> RawTable:
    with path.open("rb") as file:
        start = file.read(16)
    for signature, what in _UNSUPPORTED.items():
        if start.startswith(signature):
            raise Invalid("unsupported_format", f"The file is {what}. Save it as CSV, xlsx, Parquet or JSON.")
    if _PARQUET.match(start):
        return open_parquet(path, limits, report)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return open_workbook(path, options, limits, known, report)
    text = TextFile(path, start.startswith(b"\x1f\x8b"), options.encoding or "utf-8", limits, report)
    if options.delimiter is None and STARTS_LIKE_JSON.match(next(text.chunks(4096), b"")):
        return open_json(text, options)
    return open_delimited(text, options, known)


def _regrouped(tables: Iterable[pa.Table], n_rows: int) -> Iterator[pa.Table]:
    """Tables of `n_rows`; shorter at the end, where a column changes form, and where rows are very long."""
    held, n_bytes = None, 0.0
    for table in filter(len, tables):
        if held is not None and (n_bytes > _BATCH_BYTES or held.schema != table.schema):
            yield held
            held, n_bytes = None, 0
        held = table if held is None else pa.concat_tables([held, table])
        n_bytes += table.get_total_buffer_size()
        while held is not None and len(held) >= n_rows:
            yield held.slice(0, n_rows)
            n_bytes *= 1 - n_rows / len(held)
            held = held.slice(n_rows) if len(held) > n_rows else None
    if held is not None:
        yield held
