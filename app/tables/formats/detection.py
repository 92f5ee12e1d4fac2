"""Tells a file's format from its first bytes, and gives its cells in batches of even size."""

import re
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from app.errors import Invalid
from app.tables.columns.dates import pattern_of
from app.tables.columns.words import quoted, tidy
from app.tables.formats.delimited import open_delimited
from app.tables.formats.excel import open_workbook
from app.tables.formats.json_rows import STARTS_LIKE_JSON, open_json
from app.tables.formats.parquet import open_parquet
from app.tables.formats.raw_table import RawTable, Reading, no_rows, rows_per_group
from app.tables.formats.text import TextFile

_BATCH_BYTES = 2**27
# Control bytes tell Parquet from a CSV whose first column is PAR1.
_PARQUET = re.compile(rb"PAR1.*[\x00-\x08\x0e-\x1f]", re.DOTALL)
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_GZIP = b"\x1f\x8b"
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
    def __init__(self, reading: Reading) -> None:
        if reading.options.date_format:
            pattern_of(reading.options.date_format)  # Raises if it is invalid.
        self.reading = reading
        self._table = _open(reading)
        self.headers = [header.encode(errors="replace").decode() for header in self._table.headers]
        if not self.headers:
            raise no_rows()
        reading.check_width(len(self.headers))
        if max(map(len, self.headers)) > reading.limits.max_cell_bytes:
            raise reading.cell_too_large("in the header")
        self.names = _unique_names(self.headers, reading)

    def batches(self, positions: Sequence[int]) -> Iterator[dict[int, pa.ChunkedArray]]:
        """The columns at `positions`, which ascend. Raises if there is not one row."""
        n_rows = 0
        for table in _regrouped(self._table.read(positions), rows_per_group(len(positions))):
            columns = dict(zip(positions, table.columns, strict=True))
            for position, column in columns.items():
                self._check_cells(column, self.names[position])
            n_rows += len(table)
            yield columns
        if not n_rows:
            raise no_rows()

    def _check_cells(self, column: pa.ChunkedArray, name: str) -> None:
        limit = self.reading.limits.max_cell_bytes
        if column.get_total_buffer_size() <= limit:
            return
        for chunk in column.chunks:
            texts = chunk.field("text") if pa.types.is_struct(chunk.type) else getattr(chunk, "dictionary", chunk)
            if texts.type == pa.string() and (pc.max(pc.binary_length(texts)).as_py() or 0) > limit:
                raise self.reading.cell_too_large(f"of the column {name!r}")


def _open(reading: Reading) -> RawTable:
    with reading.path.open("rb") as file:
        start = file.read(16)
    for signature, what in _UNSUPPORTED.items():
        if start.startswith(signature):
            raise Invalid("unsupported_format", f"The file is {what}. Save it as CSV, xlsx, Parquet or JSON.")
    if _PARQUET.match(start):
        return open_parquet(reading)
    if start.startswith(_ZIP):
        return open_workbook(reading)
    text = TextFile(reading, gzipped=start.startswith(_GZIP))
    if reading.options.delimiter is None and STARTS_LIKE_JSON.match(next(text.chunks(4096), b"")):
        return open_json(text)
    return open_delimited(text)


def _unique_names(headers: Sequence[str], reading: Reading) -> list[str]:
    written = [" ".join(tidy(header).replace("\0", "").splitlines()) for header in headers]
    taken = set(written)
    seen = set()
    names = []
    suffixes: dict[str, int] = {}
    for number, header in enumerate(written, 1):
        name = base = header or f"column_{number}"
        if header in seen or not header:
            while name in taken:
                suffixes[base] = suffixes.get(base, 1) + 1
                name = f"{base}_{suffixes[base]}"
            if header:
                message = f"The header {quoted(header)} is repeated, so column {number} is named {quoted(name)}."
                reading.warn("duplicate_column", message, column=name)
        seen.add(header)
        taken.add(name)
        names.append(name)
    return names


def _regrouped(tables: Iterable[pa.Table], n_rows: int) -> Iterator[pa.Table]:
    """Tables of `n_rows`; shorter at the end, where a column changes form, and where rows are very long."""
    held = None
    n_bytes = 0.0
    for table in filter(len, tables):
        if held is not None and (n_bytes > _BATCH_BYTES or held.schema != table.schema):
            yield held
            held = None
            n_bytes = 0
        held = table if held is None else pa.concat_tables([held, table])
        n_bytes += table.get_total_buffer_size()
        while held is not None and len(held) >= n_rows:
            yield held.slice(0, n_rows)
            n_bytes *= 1 - n_rows / len(held)
            held = held.slice(n_rows) if len(held) > n_rows else None
    if held is not None:
        yield held
