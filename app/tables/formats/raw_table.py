"""What each format's reader takes (a `Reading`) and gives (a `RawTable`)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from app.errors import Invalid, Notice, TooLarge
from app.spec.reading import ReadOptions, TableLimits


@dataclass
class Reading:
    """A file and how to read it. The reader's findings are complete once its last batch is read."""

    path: Path
    options: ReadOptions
    limits: TableLimits
    expected: Sequence[str] = ()
    """Names that the file should have, which help to find its header."""
    read_as: dict[str, Any] = field(default_factory=dict)
    notices: dict[tuple[str, str | None], Notice] = field(default_factory=dict)
    share_read: float = 0.0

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


def table_of(columns: Sequence[Any]) -> pa.Table:
    """Columns are known by position, but Arrow needs names."""
    return pa.table(columns, list(map(str, range(len(columns)))))


def rows_per_group(n_columns: int) -> int:
    return min(max(2**21 // n_columns, 512), 65_536)


def no_rows() -> Invalid:
    return Invalid("no_rows", "The file has no rows of data. If some were skipped, check `header` and `skip_rows`.")
