"""Tells a file's format from its first bytes, and gives its cells in batches of even size."""

import re
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc

from app.errors import Invalid
from app.spec.reading import StatedType
from app.tables.columns.dates import pattern_of
from app.tables.columns.words import listed, quoted, tidy
from app.tables.formats.delimited import open_delimited
from app.tables.formats.excel import open_workbook
from app.tables.formats.json_rows import STARTS_LIKE_JSON, open_json
from app.tables.formats.parquet import open_parquet
from app.tables.formats.raw_table import (
    BATCH_BYTES,
    ORDINARY_CELL_BYTES,
    ZIP_ERRORS,
    RawTable,
    Reading,
    damaged_zip,
    no_rows,
    rows_per_group,
)
from app.tables.formats.text import TextFile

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
_STATISTICAL = {
    # Before version 13, Stata wrote its format's number, the byte order and the bytes 1 and 0.
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\x00": ("a Stata file", "pandas.read_stata(path)"),
    rb"\$FL[23]": ("an SPSS file", "pandas.read_spss(path)"),
    rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": ("a SAS file", "pandas.read_sas(path, encoding='infer')"),
    rb"(?i)(?:\s*+%[^\n]*+)*+\s*+@relation\s": ("an ARFF file", "pandas.DataFrame(scipy.io.arff.loadarff(path)[0])"),
}
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".dat", ".data", ".gz", ".json", ".jsonl", ".parquet", ".xlsx")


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
        self.typed = self._table.typed

    def declared_types(self) -> dict[str, StatedType]:
        return {self.names[position]: kind for position, kind in self._table.types().items()}

    def batches(
        self, positions: Sequence[int], unlimited: Collection[int] = ()
    ) -> Iterator[dict[int, pa.ChunkedArray]]:
        """The columns at `positions`, which ascend. Raises if there is not one row.

        The cells of the `unlimited` ones may be of any size.
        """
        n_rows = 0
        for table in _regrouped(self._table.read(positions), rows_per_group(len(positions))):
            columns = dict(zip(positions, table.columns, strict=True))
            for position, column in columns.items():
                if position not in unlimited:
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
    with reading.open() as file:
        start = file.read(2**16)
    _refuse_statistical(start)
    for signature, what in _UNSUPPORTED.items():
        if start.startswith(signature):
            raise Invalid("unsupported_format", f"The file is {what}. Save it as CSV, xlsx, Parquet or JSON.")
    if _PARQUET.match(start[:16]):
        return open_parquet(reading)
    if start.startswith(_ZIP):
        return _open_zip(reading)
    text = TextFile(reading, gzipped=start.startswith(_GZIP))
    if reading.options.delimiter is None and STARTS_LIKE_JSON.match(next(text.chunks(4096), b"")):
        return open_json(text)
    return open_delimited(text)


def _refuse_statistical(start: bytes) -> None:
    for signature, (what, call) in _STATISTICAL.items():
        if re.match(signature, start):
            detail = f"The file is {what}. Export it as CSV, or convert it with {call}.to_parquet('table.parquet')."
            raise Invalid("unsupported_format", detail)


def _open_zip(reading: Reading) -> RawTable:
    """A workbook, or an archive of one table, perhaps with notes on it."""
    try:
        with reading.open() as file, zipfile.ZipFile(file) as archive:
            members = archive.infolist()
    except (*ZIP_ERRORS, ValueError, OSError) as error:
        raise damaged_zip(error) from None
    reading.check_unpacked(sum(member.file_size for member in members))
    if any(member.filename == "xl/workbook.xml" for member in members):
        return open_workbook(reading)
    # macOS adds a hidden file for each of the user's.
    files = [each for each in members if not each.is_dir() and not PurePosixPath(each.filename).name.startswith(".")]
    tables = [each for each in files if each.filename.lower().endswith(_TABLE_SUFFIXES)] or files
    if len(tables) != 1 or reading.member:
        held = listed(each.filename for each in tables[:5]) or "nothing"
        detail = f"The file is a zip archive of {held}, and not of one table or an xlsx workbook. Unpack it first."
        raise Invalid("unsupported_format", detail)
    reading.member = tables[0]
    return _open(reading)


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


def _is_heavy(table: pa.Table, n_bytes: float) -> bool:
    return n_bytes > BATCH_BYTES + ORDINARY_CELL_BYTES * len(table) * table.num_columns


def _regrouped(tables: Iterable[pa.Table], n_rows: int) -> Iterator[pa.Table]:
    """Tables of `n_rows`; shorter at the end, where a column changes form, and where rows are very long."""
    held = None
    n_bytes = 0.0
    for table in filter(len, tables):
        if held is not None and (_is_heavy(held, n_bytes) or held.schema != table.schema):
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
