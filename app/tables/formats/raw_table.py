"""What each format's reader takes (a `Reading`) and gives (a `RawTable`)."""

import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from app.errors import Invalid, Notice, TooLarge
from app.spec.columns import SheetRows
from app.spec.reading import ReadOptions, StatedType, TableLimits

# The last is raised for a password, and for a method of compression that Python lacks.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
BATCH_BYTES = 2**22
"""What a batch may hold beyond ordinary cells. Reading keeps some twenty copies of its text."""
ORDINARY_CELL_BYTES = 32


@dataclass
class Reading:
    """A file and how to read it. The reader's findings are complete once its last batch is read."""

    path: Path
    options: ReadOptions
    limits: TableLimits
    expected: Sequence[str] = ()
    """Names that the file should have, which help to find its header."""
    row_for_row: bool = False
    """Whether the caller will lay results beside the file's rows, so that none that can be scored may be dropped."""
    dates: Collection[str] = ()
    """Names of columns that are wanted as dates."""
    member: zipfile.ZipInfo | None = None
    """The table's file, if `path` is an archive of it."""
    quotes_numbers: bool = False
    """Whether the first lines of delimited text have a number in quotes, as one with a decimal comma is written."""
    read_as: dict[str, Any] = field(default_factory=dict)
    notices: dict[tuple[str, str | None], Notice] = field(default_factory=dict)
    sheet_rows: SheetRows = field(default_factory=dict)
    share_read: float = 0.0

    @property
    def size(self) -> int:
        return self.member.file_size if self.member else self.path.stat().st_size

    @contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        if self.member is None:
            with pa.OSFile(str(self.path)) as file:
                yield file
            return
        try:
            with zipfile.ZipFile(self.path) as archive, archive.open(self.member) as packed:
                yield pa.PythonFile(packed, "r")
        except ZIP_ERRORS as error:
            raise damaged_zip(error) from None

    def warn(self, code: str, message: str, column: str | None = None, rows: list[int] | None = None) -> None:
        self.notices[code, column] = Notice(code=code, message=message, column=column, rows=rows)

    def check_width(self, n_columns: int) -> None:
        limit = self.limits.max_columns
        if n_columns > limit:
            raise TooLarge("too_many_columns", f"The table has {n_columns:,} columns. The limit is {limit:,}.")

    def check_unpacked(self, n_bytes: int) -> None:
        limit = self.limits.max_unpacked_bytes
        if n_bytes > limit:
            detail = f"Unpacked, the file is over the limit of {limit:,} bytes. Send a part of it."
            raise TooLarge("unpacked_too_large", detail)

    def cell_too_large(self, where: str) -> TooLarge:
        return TooLarge("cell_too_large", f"A cell {where} is over the limit of {self.limits.max_cell_bytes:,} bytes.")


@dataclass
class RawTable:
    headers: Sequence[str]
    """As written; some may be blank or repeated."""
    read: Callable[[Sequence[int]], Iterator[pa.Table]]
    """Batches of any size, with the columns at the given positions (at least one) in forms that `RawColumn` takes."""
    types: Callable[[], dict[int, StatedType]] = dict
    """By position, where the file says what its cells would not show. Finding out may take a pass over them."""
    typed: bool = False
    """Whether a program chose between text and numbers. In a worksheet, numbers become text by accident."""


def table_of(columns: Sequence[Any]) -> pa.Table:
    """Columns are known by position, but Arrow needs names."""
    return pa.table(columns, list(map(str, range(len(columns)))))


def rows_per_group(n_columns: int) -> int:
    return min(max(2**21 // n_columns, 512), 65_536)


def damaged_zip(error: Exception) -> Invalid:
    return Invalid("unreadable_file", f"The workbook or zip archive is damaged or locked ({str(error)[:200]}).")


def no_rows() -> Invalid:
    return Invalid("no_rows", "The file has no rows of data. If some were skipped, check `header` and `skip_rows`.")
