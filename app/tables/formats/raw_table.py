"""What every format is reduced to: named columns of untyped cells, in batches, as often as asked."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from app.errors import Invalid, Notice, TooLarge
from app.spec.reading import TableLimits
from app.tables.columns.words import quoted, tidy


@dataclass
class Report:
    """What a reader has to say, complete once its last batch is read."""

    read_as: dict[str, Any] = field(default_factory=dict)
    notices: dict[tuple[str, str | None], Notice] = field(default_factory=dict)
    share_read: float = 0.0

    def warn(self, notice: Notice) -> None:
        self.notices[notice.code, notice.column] = notice


@dataclass
class RawTable:
    headers: Sequence[str]
    """As written; some may be blank or repeated."""
    read: Callable[[Sequence[int]], Iterator[pa.Table]]
    """Batches of any size, holding the columns at the given positions (at least one) in forms that `Cells` takes."""


def rows_per_group(n_columns: int) -> int:
    return min(max(2**21 // n_columns, 512), 65_536)


def check_width(n_columns: int, limits: TableLimits) -> None:
    if n_columns > limits.max_columns:
        raise TooLarge("too_many_columns", f"The table has {n_columns:,} columns. The limit is {limits.max_columns:,}.")


def check_unpacked(n_bytes: int, limits: TableLimits) -> None:
    if n_bytes > limits.max_unpacked_bytes:
        detail = f"Unpacked, the file is over the limit of {limits.max_unpacked_bytes:,} bytes. Send a part of it."
        raise TooLarge("unpacked_too_large", detail)


def cell_too_large(place: str, limits: TableLimits) -> TooLarge:
    return TooLarge("cell_too_large", f"A cell {place} is over the limit of {limits.max_cell_bytes:,} bytes.")


def no_rows() -> Invalid:
    return Invalid("no_rows", "The file has no rows of data. If some were skipped, check `header` and `skip_rows`.")


def unique_names(headers: Sequence[str], report: Report) -> list[str]:
    written = [" ".join(tidy(header).replace("\0", "").splitlines()) for header in headers]
    taken, seen, names = set(written), set(), []
    suffixes: dict[str, int] = {}
    for position, header in enumerate(written, 1):
        name = base = header or f"column_{position}"
        if header in seen or not header:
            while name in taken:
                suffixes[base] = suffixes.get(base, 1) + 1
                name = f"{base}_{suffixes[base]}"
            if header:
                message = f"The header {quoted(header)} is repeated, so column {position} is named {quoted(name)}."
                report.warn(Notice(code="duplicate_column", message=message, column=name))
        seen.add(header)
        taken.add(name)
        names.append(name)
    return names
