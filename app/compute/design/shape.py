"""The shapes of design at which methods change."""

# With fewer columns than this a Hessian is cheap, however few the rows.
_NARROW = 100
MAX_MOMENT_COLUMNS = 2500


def is_wide(n_rows: int, n_columns: int) -> bool:
    # Twice the rows, since the subproblems of a wide problem have as many columns as rows, or more.
    return n_columns > max(2 * n_rows, _NARROW)


def suits_moments(n_rows: int, n_columns: int) -> bool:
    return n_columns <= MAX_MOMENT_COLUMNS and not is_wide(n_rows, n_columns)
