"""Reads one worksheet of an xlsx workbook."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.errors import Invalid, Notice, TooLarge, suggest
from app.spec.columns import match_column
from app.spec.reading import ReadOptions, TableLimits
from app.tables.columns.raw_column import as_texts, mixed
from app.tables.columns.words import listed, quoted, tidy
from app.tables.formats.header import HEAD_ROWS, Row, TableStart, find_layout
from app.tables.formats.raw_table import RawTable, Report, check_unpacked, check_width, no_rows
from app.tables.formats.trimming import Trimmer, with_places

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


def open_workbook(
    path: Path, options: ReadOptions, limits: TableLimits, known: Sequence[str], report: Report
) -> RawTable:
    try:
        with zipfile.ZipFile(path) as archive:
            check_unpacked(sum(member.file_size for member in archive.infolist()), limits)
            name, sheet = _choose_sheet(_Workbook(path, archive, limits), options.sheet, report)
    except _DAMAGED as error:
        raise Invalid("unreadable_file", f"The workbook is damaged or locked ({str(error)[:200]}).") from None
    report.read_as["sheet"] = name
    n_skipped = options.skip_rows or 0
    head = zip(*(column.slice(n_skipped, HEAD_ROWS).to_pylist() for column in sheet.texts.columns), strict=True)
    rows = [Row(line, [tidy(cell or "") for cell in cells]) for line, cells in enumerate(head, n_skipped + 1)]
    layout = find_layout(rows, options, known, report)
    return RawTable(layout.headers, lambda positions: sheet.read(layout, options.skip_footer, report, positions))


class _Sheet:
    def __init__(self, reader: fastexcel.ExcelReader, name: str) -> None:
        def load(dtype: fastexcel.DType) -> pa.RecordBatch:
            return reader.load_sheet(
                name, header_row=None, skip_rows=0, schema_sample_rows=None, dtypes=dtype, eager=True
            )

        # As text, numbers are rounded. As floats, text such as 007 is parsed. As booleans, text and dates are null.
        texts, self._numbers = [], []
        for text, number, truth in zip(
            load("string").columns, load("float").columns, load("boolean").columns, strict=True
        ):
            is_number = pc.and_(truth.is_valid(), pc.invert(pc.is_in(text, pa.array(["true", "false"]))))
            self._numbers.append(pc.if_else(is_number, number, None))
            text = pc.replace_substring_regex(text, r"^([0-9]{4}-[0-9]{2}-[0-9]{2}) 00:00:00$", r"\1")
            texts.append(pc.coalesce(as_texts(self._numbers[-1]), text))
        self.texts = pa.table(texts, list(map(str, range(len(texts)))))

    def read(
        self, layout: TableStart, n_footer: int | None, report: Report, positions: Sequence[int]
    ) -> Iterator[pa.Table]:
        n_rows, width = len(self.texts), len(layout.headers)
        table = with_places(self.texts.select(range(width)), np.arange(n_rows) + 1, np.full(n_rows, width))
        report.share_read = 1
        for body in Trimmer(layout, n_footer, report).trim([table.slice(layout.first_line - 1)]):
            rows = body["line"].to_numpy() - 1
            columns = [mixed(body[place].combine_chunks(), self._numbers[place].take(rows)) for place in positions]
            yield pa.table(columns, list(map(str, positions)))


class _Workbook:
    def __init__(self, path: Path, archive: zipfile.ZipFile, limits: TableLimits) -> None:
        if "xl/workbook.xml" not in archive.namelist():
            raise Invalid("unsupported_format", "The file is a zip archive but not an xlsx workbook. Unpack it first.")
        self._archive, self._limits = archive, limits
        self._reader = fastexcel.read_excel(path.read_bytes())
        parts = {link.get("Id"): link.get("Target", "") for link in self._xml("xl/_rels/workbook.xml.rels")}
        self._parts, self.visible = {}, []
        for sheet in self._xml("xl/workbook.xml").iterfind("{*}sheets/{*}sheet"):
            part = next((parts.get(value, "") for key, value in sheet.items() if key.endswith("}id")), "")
            self._parts[name := sheet.get("name", "")] = part[1:] if part.startswith("/") else f"xl/{part}"
            if sheet.get("state", "visible") == "visible" and "chartsheets/" not in part:
                self.visible.append(name)
        self.names = list(self._parts)

    def _xml(self, part: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._archive.read(self._present(part)))

    def _present(self, part: str) -> str:
        if part not in self._archive.namelist():
            raise zipfile.BadZipFile(f"{part} is absent")
        return part

    def load(self, name: str) -> _Sheet:
        self._check_extent(name)
        return _Sheet(self._reader, name)

    def _check_extent(self, name: str) -> None:
        """The reader allocates the whole rectangle, so one far-off cell could take all memory."""
        n_cells, last_row, last_column, rest = 0, 0, b"A", b""
        with self._archive.open(self._present(self._parts[name])) as part:
            while chunk := part.read(2**22):
                text, _, rest = (rest[-1000:] + chunk).rpartition(b">")
                if found := _FILLED_CELL.findall(text + b">"):
                    columns, rows = (set(some) for some in zip(*found, strict=True))
                    n_cells, last_row = n_cells + len(found), max(last_row, *map(int, rows))
                    last_column = max(last_column, *columns, key=lambda letters: (len(letters), letters))
        width = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(last_column)))
        check_width(width, self._limits)
        if width * last_row > max(_SPARSE_CELLS, 20 * n_cells):
            corner = f"{last_column.decode()}{last_row}"
            detail = f"The sheet {quoted(name)} is nearly empty but reaches to {corner}. Clear the far-off cells."
            raise TooLarge("sheet_too_large", detail)
        check_unpacked(width * last_row * _BYTES_A_CELL, self._limits)


def _choose_sheet(workbook: _Workbook, wanted: str | int | None, report: Report) -> tuple[str, _Sheet]:
    names = workbook.names
    if wanted is not None:
        name = match_column(wanted, names) if isinstance(wanted, str) else None
        if name is None and str(wanted) in map(str, range(len(names))):
            name = names[int(wanted)]
        if name is None:
            detail = (
                f"There is no sheet {quoted(str(wanted))}.{suggest(str(wanted), names)} There are: {listed(names)}."
            )
            raise Invalid("unknown_sheet", detail, field="sheet")
        return name, workbook.load(name)
    chosen = None
    for name in workbook.visible:
        sheet = workbook.load(name)
        # A cover page has a few cells, seldom side by side.
        is_table = sum(len(column) - column.null_count > 1 for column in sheet.texts.columns) > 1
        if is_table or (len(sheet.texts) and (chosen is None or len(sheet.texts) > len(chosen[1].texts))):
            chosen = name, sheet
        if is_table:
            break
    if chosen is None:
        raise no_rows()
    if others := [name for name in workbook.visible if name != chosen[0]]:
        message = f"The sheet {quoted(chosen[0])} was read. To read another ({listed(others[:10])}), set `sheet`."
        report.warn(Notice(code="other_sheets", message=message))
    return chosen
