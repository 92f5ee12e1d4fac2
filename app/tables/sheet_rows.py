"""Where a table's rows are when its file is opened in a spreadsheet, which also counts titles and blank lines."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from app.errors import Invalid
from app.spec.columns import SheetRows

_USUAL_SHIFT = 2
"""Rows of data count from 0. A spreadsheet counts from 1, and begins with the header."""
_MOST_JUMPS = 1000
_QUOTED_OR_ROW = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")|\b[Rr]ow (\d+)""")


class RowCounter:
    """Notes in `jumps` where rows do not follow each other, over one pass through a file."""

    def __init__(self, jumps: SheetRows) -> None:
        self._jumps = jumps
        self._n_rows = 0
        self._shift = _USUAL_SHIFT

    def add(self, sheet_rows: np.ndarray) -> None:
        """Takes the spreadsheet's numbers for the next rows."""
        shifts = np.append(self._shift, sheet_rows - self._n_rows - np.arange(len(sheet_rows)))
        for index in np.flatnonzero(np.diff(shifts)).tolist():
            if len(self._jumps) == _MOST_JUMPS:
                break
            is_last = len(self._jumps) == _MOST_JUMPS - 1
            self._jumps.setdefault(self._n_rows + index, None if is_last else int(sheet_rows[index]))
        self._n_rows += len(sheet_rows)
        self._shift = shifts[-1]


def with_sheet_rows(message: str, jumps: SheetRows) -> str:
    """Adds the spreadsheet's number to each row that is named, unless a lone header accounts for the difference."""

    def explained(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        row = int(found[1])
        start = max((jump for jump in jumps if jump <= row), default=-1)
        sheet_row = jumps.get(start)
        return found[0] if sheet_row is None else f"{found[0]} (row {sheet_row + row - start} in a spreadsheet)"

    return _QUOTED_OR_ROW.sub(explained, message) if jumps else message


@contextmanager
def refusing_with_sheet_rows(jumps: SheetRows) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        error.detail = with_sheet_rows(error.detail, jumps)
        raise
