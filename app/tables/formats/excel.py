"""Reads one worksheet of an xlsx workbook."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from xml.etree import ElementTree

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.errors import Invalid, TooLarge, suggest
from app.spec.columns import match_column
from app.tables.columns.raw_column import as_texts, mixed_cells
from app.tables.columns.words import listed, quoted, tidy
from app.tables.formats.header import HEAD_ROWS, Row, TableStart, find_start
from app.tables.formats.raw_table import RawTable, Reading, no_rows, table_of
from app.tables.formats.trimming import Trimmer, with_line_info

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br=["\']([A-Z]{1,3})([0-9]{1,9})["\'][^>]*(?<!/)>')
_BYTES_A_CELL = 32
_SPARSE_CELLS = 2**22
_DAMAGED = (
    fastexcel.FastExcelError,
    zipfile.BadZipFile,
    zlib.error,
    ElementTree.ParseError,
    EOFError,
    RuntimeError,
    ValueError,
    OSError,
)


def open_workbook(reading: Reading) -> RawTable:
    try:
        with zipfile.ZipFile(reading.path) as archive:
            reading.check_unpacked(sum(member.file_size for member in archive.infolist()))
            workbook = _Workbook(archive, reading)
            wanted = reading.options.sheet
            sheet = workbook.first_table() if wanted is None else workbook.find(wanted)
    except _DAMAGED as error:
        raise Invalid("unreadable_file", f"The workbook is damaged or locked ({str(error)[:200]}).") from None
    reading.read_as["sheet"] = sheet.name
    n_skipped = reading.options.skip_rows or 0
    head = zip(*(column.slice(n_skipped, HEAD_ROWS).to_pylist() for column in sheet.texts.columns), strict=True)
    rows = [Row(line, [tidy(cell or "") for cell in cells]) for line, cells in enumerate(head, n_skipped + 1)]
    start = find_start(rows, reading)
    return RawTable(start.headers, partial(sheet.read, start, reading))


class _Sheet:
    def __init__(self, reader: fastexcel.ExcelReader, name: str) -> None:
        self.name = name

        def load(dtype: fastexcel.DType) -> pa.RecordBatch:
            return reader.load_sheet(
                name, header_row=None, skip_rows=0, schema_sample_rows=None, dtypes=dtype, eager=True
            )

        # As text, numbers are rounded. As floats, text such as 007 is parsed. As booleans, text and dates are null.
        texts = []
        self._numbers = []
        for text, number, truth in zip(
            load("string").columns, load("float").columns, load("boolean").columns, strict=True
        ):
            is_number = pc.and_(truth.is_valid(), pc.invert(pc.is_in(text, pa.array(["true", "false"]))))
            self._numbers.append(pc.if_else(is_number, number, None))
            text = pc.replace_substring_regex(text, r"^([0-9]{4}-[0-9]{2}-[0-9]{2}) 00:00:00$", r"\1")
            texts.append(pc.coalesce(as_texts(self._numbers[-1]), text))
        self.texts = table_of(texts)

    def read(self, start: TableStart, reading: Reading, positions: Sequence[int]) -> Iterator[pa.Table]:
        n_rows = len(self.texts)
        width = len(start.headers)
        table = with_line_info(self.texts.select(range(width)), np.arange(n_rows) + 1, np.full(n_rows, width))
        reading.share_read = 1
        for body in Trimmer(start, reading).trim([table.slice(start.data_line - 1)]):
            rows = body["line"].to_numpy() - 1
            yield table_of(
                [mixed_cells(body[column].combine_chunks(), self._numbers[column].take(rows)) for column in positions]
            )


class _Workbook:
    def __init__(self, archive: zipfile.ZipFile, reading: Reading) -> None:
        if "xl/workbook.xml" not in archive.namelist():
            raise Invalid("unsupported_format", "The file is a zip archive but not an xlsx workbook. Unpack it first.")
        self._archive = archive
        self._reading = reading
        self._reader = fastexcel.read_excel(reading.path.read_bytes())
        targets = {link.get("Id"): link.get("Target", "") for link in self._xml("xl/_rels/workbook.xml.rels")}
        self._parts = {}  # Each sheet's file in the archive.
        self._visible = []
        for sheet in self._xml("xl/workbook.xml").iterfind("{*}sheets/{*}sheet"):
            name = sheet.get("name", "")
            part = next((targets.get(value, "") for key, value in sheet.items() if key.endswith("}id")), "")
            self._parts[name] = part[1:] if part.startswith("/") else f"xl/{part}"
            if sheet.get("state", "visible") == "visible" and "chartsheets/" not in part:
                self._visible.append(name)

    def find(self, wanted: str | int) -> _Sheet:
        """By name, or else by position."""
        names = list(self._parts)
        text = str(wanted)
        name = match_column(wanted, names) if isinstance(wanted, str) else None
        if name is None and text in map(str, range(len(names))):
            name = names[int(wanted)]
        if name is None:
            detail = f"There is no sheet {quoted(text)}.{suggest(text, names)} There are: {listed(names)}."
            raise Invalid("unknown_sheet", detail, field="sheet")
        return self._load(name)

    def first_table(self) -> _Sheet:
        """The first visible sheet that holds a table, or else the longest."""
        chosen = None
        for sheet in map(self._load, self._visible):
            # A cover page has a few cells, seldom side by side.
            if sum(len(column) - column.null_count > 1 for column in sheet.texts.columns) > 1:
                chosen = sheet
                break
            if len(sheet.texts) > (len(chosen.texts) if chosen else 0):
                chosen = sheet
        if chosen is None:
            raise no_rows()
        if others := [name for name in self._visible if name != chosen.name]:
            self._reading.warn(
                "other_sheets",
                f"The sheet {quoted(chosen.name)} was read. To read another ({listed(others[:10])}), set `sheet`.",
            )
        return chosen

    def _xml(self, part: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._archive.read(self._present(part)))

    def _present(self, part: str) -> str:
        if part not in self._archive.namelist():
            raise zipfile.BadZipFile(f"{part} is absent")
        return part

    def _load(self, name: str) -> _Sheet:
        self._check_extent(name)
        return _Sheet(self._reader, name)

    def _check_extent(self, name: str) -> None:
        """The reader allocates the whole rectangle, so one far-off cell could take all memory."""
        n_cells = last_row = 0
        last_column = b"A"
        rest = b""
        with self._archive.open(self._present(self._parts[name])) as part:
            while chunk := part.read(2**22):
                text, _, rest = (rest[-1000:] + chunk).rpartition(b">")
                if cells := _FILLED_CELL.findall(text + b">"):
                    columns, rows = map(set, zip(*cells, strict=True))
                    n_cells += len(cells)
                    last_row = max(last_row, *map(int, rows))
                    last_column = max(last_column, *columns, key=lambda letters: (len(letters), letters))
        width = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(last_column)))
        self._reading.check_width(width)
        if width * last_row > max(_SPARSE_CELLS, 20 * n_cells):
            corner = f"{last_column.decode()}{last_row}"
            detail = f"The sheet {quoted(name)} is nearly empty but reaches to {corner}. Clear the far-off cells."
            raise TooLarge("sheet_too_large", detail)
        self._reading.check_unpacked(width * last_row * _BYTES_A_CELL)
