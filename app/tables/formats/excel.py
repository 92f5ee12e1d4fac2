"""Reads one worksheet of an xlsx workbook."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial
from xml.etree import ElementTree

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.errors import Invalid, TooLarge, suggest
from app.spec.columns import match_column, match_columns
from app.tables.columns.raw_column import as_texts, mixed_cells
from app.tables.columns.words import listed, quoted, tidy
from app.tables.formats.head import HEAD_ROWS, Row
from app.tables.formats.header import TableStart, find_start
from app.tables.formats.raw_table import ZIP_ERRORS, RawTable, Reading, damaged_zip, no_rows, table_of
from app.tables.formats.trimming import Trimmer, with_line_info
from app.tables.sheet_rows import RowCounter

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br=["\']([A-Z]{1,3})([0-9]{1,9})["\'][^>]*(?<!/)>')
_SHARED_TEXT = re.compile(rb't=["\']s["\'][^>]*>\s*<(?:\w+:)?v>([0-9]{1,9})')
_SHARED_TEXT_END = re.compile(rb"</(?:\w+:)?si>|<(?:\w+:)?si ?/>")
_NEWER_ERROR = re.compile(rb"v>#(?:SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|EXTERNAL|PYTHON|TIMEOUT)!")
_BYTES_A_CELL = 32
_SPARSE_CELLS = 2**22
_MAX_TEXT_BYTES = 2**30
"""A sheet is held in memory whole, several times over."""
_LONGEST_DURATION_SECONDS = 1000 * 86_400
_DAMAGED = (*ZIP_ERRORS, fastexcel.FastExcelError, ElementTree.ParseError, ValueError, OSError)


def open_workbook(reading: Reading) -> RawTable:
    with reading.open() as file:
        content = file.read()
    try:
        workbook = _Workbook(content, reading)
        wanted = reading.options.sheet
        sheet = workbook.first_table() if wanted is None else workbook.find(wanted)
    except _DAMAGED as error:
        raise damaged_zip(error) from None
    reading.read_as["sheet"] = sheet.name
    n_skipped = reading.options.skip_rows or 0
    head = zip(*(column.slice(n_skipped, HEAD_ROWS).to_pylist() for column in sheet.texts.columns), strict=True)
    rows = [Row(line, [tidy(cell or "") for cell in cells]) for line, cells in enumerate(head, n_skipped + 1)]
    start = find_start(rows, reading)
    dates = match_columns(list(reading.dates), start.headers)
    for position, header in enumerate(start.headers):
        if header not in dates and sheet.take_as_durations(position):
            reading.warn("unit_removed", f"The durations or times of day in {header!r} are read as seconds.", header)
    return RawTable(start.headers, partial(sheet.read, start, reading))


class _Sheet:
    def __init__(self, reader: fastexcel.ExcelReader, name: str) -> None:
        self.name = name

        @cache
        def load(dtype: fastexcel.DType) -> pa.RecordBatch:
            return reader.load_sheet(
                name, header_row=None, skip_rows=0, schema_sample_rows=None, dtypes=dtype, eager=True
            )

        # As text, numbers are rounded. As floats, text such as 007 is parsed. As booleans, text and dates are null.
        texts = []
        self._numbers = []
        self._seconds = {}
        """Of the columns that hold durations, by position."""
        loaded = zip(load("string").columns, load("float").columns, load("boolean").columns, strict=True)
        for position, (text, number, truth) in enumerate(loaded):
            is_number = pc.and_(truth.is_valid(), pc.invert(pc.is_in(text, pa.array(["true", "false"]))))
            number = pc.if_else(is_number, number, None)
            # The library gives a duration as a date in the calendar's first days.
            if pc.any(pc.match_substring_regex(text, "^(1899|190[0-6])-")).as_py():
                seconds = pc.divide(load("duration").column(position).cast(pa.int64()), 1000.0)
                if seconds.null_count < len(seconds) and pc.max(seconds).as_py() < _LONGEST_DURATION_SECONDS:
                    self._seconds[position] = seconds
            self._numbers.append(number)
            text = pc.replace_substring_regex(text, r"^([0-9]{4}-[0-9]{2}-[0-9]{2}) 00:00:00$", r"\1")
            texts.append(pc.coalesce(as_texts(number), text))
        self.texts = table_of(texts)

    def take_as_durations(self, position: int) -> bool:
        """Turns a column to seconds, if it holds durations."""
        if position not in self._seconds:
            return False
        self._numbers[position] = number = pc.coalesce(self._numbers[position], self._seconds[position])
        text = pc.coalesce(as_texts(number), self.texts[position])
        self.texts = self.texts.set_column(position, self.texts.field(position), text)
        return True

    def read(self, start: TableStart, reading: Reading, positions: Sequence[int]) -> Iterator[pa.Table]:
        n_rows = len(self.texts)
        width = len(start.headers)
        table = with_line_info(self.texts.select(range(width)), np.arange(n_rows) + 1, np.full(n_rows, width))
        reading.share_read = 1
        counter = RowCounter(reading.sheet_rows)
        for body in Trimmer(start, reading).trim([table.slice(start.data_line - 1)]):
            rows = body["line"].to_numpy() - 1
            counter.add(rows + 1)
            yield table_of(
                [mixed_cells(body[column].combine_chunks(), self._numbers[column].take(rows)) for column in positions]
            )


class _Workbook:
    def __init__(self, content: bytes, reading: Reading) -> None:
        self._content = content
        self._archive = zipfile.ZipFile(io.BytesIO(content))
        self._reading = reading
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
        part = self._present(self._parts[name])
        extent = _Extent()
        for xml in self._in_pieces(part):
            extent.add(xml)
            if shared := _SHARED_TEXT.findall(xml):
                extent.n_text_bytes += int(self._shared_lengths.take(list(map(int, shared)), mode="clip").sum())
        extent.check(name, self._reading)
        content = self._with_older_errors(part) if extent.has_newer_errors else self._content
        return _Sheet(fastexcel.read_excel(content), name)

    def _in_pieces(self, part: str) -> Iterator[bytes]:
        """XML, cut just after a closing tag."""
        rest = b""
        with self._archive.open(part) as file:
            while chunk := file.read(2**22):
                xml = rest + chunk
                end = xml.find(b">", xml.rfind(b"</", 0, xml.rfind(b">"))) + 1 or len(xml)
                rest = xml[end:]
                yield xml[:end]
        yield rest

    @cached_property
    def _shared_lengths(self) -> np.ndarray:
        """About how many bytes each text has that cells refer to by its number."""
        lengths = [0]
        for part in self._archive.namelist():
            for xml in self._in_pieces(part) if part.lower().endswith("sharedstrings.xml") else ():
                continued, *others = map(len, _SHARED_TEXT_END.split(xml))
                lengths[-1] += continued
                lengths += others
        return np.array(lengths)

    def _with_older_errors(self, part: str) -> bytes:
        """The library gives up on a sheet that has an error value newer than #N/A, such as #SPILL!."""
        rewritten = io.BytesIO()
        with zipfile.ZipFile(rewritten, "w") as archive:
            for name in self._archive.namelist():
                content = self._archive.read(name)
                archive.writestr(name, _NEWER_ERROR.sub(b"v>#N/A", content) if name == part else content)
        return rewritten.getvalue()


class _Extent:
    """What loading a sheet would take. The library allocates the whole rectangle, and a text for every cell."""

    def __init__(self) -> None:
        self._n_cells = self._last_row = 0
        self._last_column = b"A"
        self.n_text_bytes = 0
        self.has_newer_errors = False

    def add(self, xml: bytes) -> None:
        self.has_newer_errors |= bool(_NEWER_ERROR.search(xml))
        if cells := _FILLED_CELL.findall(xml):
            columns, rows = map(set, zip(*cells, strict=True))
            self._n_cells += len(cells)
            self._last_row = max(self._last_row, *map(int, rows))
            self._last_column = max(self._last_column, *columns, key=lambda letters: (len(letters), letters))

    def check(self, name: str, reading: Reading) -> None:
        width = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(self._last_column)))
        reading.check_width(width)
        if width * self._last_row > max(_SPARSE_CELLS, 20 * self._n_cells):
            corner = f"{self._last_column.decode()}{self._last_row}"
            detail = f"The sheet {quoted(name)} is nearly empty but reaches to {corner}. Clear the far-off cells."
            raise TooLarge("sheet_too_large", detail)
        reading.check_unpacked(width * self._last_row * _BYTES_A_CELL + self.n_text_bytes)
        if self.n_text_bytes > _MAX_TEXT_BYTES:
            detail = f"The cells of {quoted(name)} hold over {_MAX_TEXT_BYTES:,} bytes of text. Save it as CSV."
            raise TooLarge("sheet_too_large", detail)
