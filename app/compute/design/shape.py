"""The shapes of design at which methods change."""

from typing import NamedTuple

# With fewer columns than this a Hessian is cheap, however few the rows.
_NARROW = 100
MAX_MOMENT_COLUMNS = 2500


class RowEntries(NamedTuple):
    """What a row holds, which sets the cost of a pass and the size of the blocks."""

    dense: int
    """The width of the dense groups."""
    sparse: float
    """The mean number of non-zeros in the others, however wide they are."""


def is_wide(n_rows: int, n_columns: int) -> bool:
    # Twice the rows, since the subproblems of a wide problem have as many columns as rows, or more.
    return n_columns > max(2 * n_rows, _NARROW)


def suits_moments(n_rows: int, n_columns: int) -> bool:
    return n_columns <= MAX_MOMENT_COLUMNS and not is_wide(n_rows, n_columns)
