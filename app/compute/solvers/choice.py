"""Which solver suits a problem, and what it needs. Light to import, so that a spec can be checked on submission."""

from dataclasses import dataclass

from app.compute.design.shape import MAX_MOMENT_COLUMNS, RowEntries, is_wide, suits_moments
from app.compute.losses import Loss
from app.compute.optimisers import OPTIMISERS
from app.errors import Invalid

MAX_EXACT = 1200
"""Coefficients up to which a smooth fit gets the tolerance of an exact method, and under an L1 term Newton's."""
# Without an L1 term L-BFGS is at its best, and sooner still where the classes' cross terms are most of the Hessian.
_MAX_NEWTON_SMOOTH = 600
_MAX_NEWTON_MANY_CLASSES = 200
_MANY_CLASSES = 12
# The side of the largest dense system that a solver with no alternative takes on.
_MAX_SYSTEM = 5000
_MAX_PRECONDITIONED = 2000
_MAX_HESSIAN_ENTRIES = 16_000_000
_ROWS_FOR_OWN_HESSIANS = 20
# Columns with fewer non-zeros than this share are made dense only if that takes fewer bytes than this.
_SPARSE_SHARE = 0.1
_MAX_DENSIFIED = 2**30


@dataclass(frozen=True)
class Choice:
    name: str
    needs_rows: bool
    """Whether a fold's rows must be in memory, as one dense matrix."""
    memory: int
    """Roughly the bytes that one fold needs besides the blocks."""


def uses_moments(loss: Loss, n_rows: int, n_columns: int) -> bool:
    return loss.least_squares and suits_moments(n_rows, n_columns)


def choose(loss: Loss, method: str, *, n_rows: int, n_columns: int, row_entries: RowEntries, l1: bool) -> Choice:
    """`n_columns` counts the constant; `l1` says whether the penalty has such a term."""
    matrix = 8 * n_rows * n_columns
    vector = 8 * n_rows * loss.outputs
    side = min(n_rows, n_columns)
    if not loss.smooth and side > _MAX_SYSTEM:
        raise Invalid(
            "unsupported_combination",
            f"The {loss.name} loss takes up to {_MAX_SYSTEM:,} columns on this many rows, and the model has "
            f"{n_columns:,}. Use fewer columns or levels, or a smooth loss such as huber or logistic.",
            field="model.loss",
        )
    if method in OPTIMISERS:
        return Choice(method, True, 2 * matrix + 8 * vector)
    if is_wide(n_rows, n_columns) and side <= _MAX_SYSTEM:
        memory = 3 * matrix + 48 * side**2
        sparse = row_entries.dense + row_entries.sparse < _SPARSE_SHARE * n_columns
        # L-BFGS reads only the non-zeros, but it needs a smooth loss.
        if not (sparse and loss.smooth and memory > _MAX_DENSIFIED):
            return Choice("working_set" if l1 else "row_space", True, memory)
    return choose_narrow(loss, n_rows=n_rows, n_columns=n_columns, l1=l1)


def choose_narrow(loss: Loss, *, n_rows: int, n_columns: int, l1: bool) -> Choice:
    """Among the exact methods that take all the columns at once."""
    if loss.least_squares and n_columns <= MAX_MOMENT_COLUMNS:
        return Choice("least_squares", False, 48 * n_columns**2)
    if not loss.smooth:
        return Choice("interior_point", True, n_rows * (24 * n_columns + 240) + 48 * n_columns**2)
    classes = loss.outputs if loss.link == "softmax" else 1
    unknowns = n_columns * classes
    most_without_l1 = _MAX_NEWTON_MANY_CLASSES if classes > _MANY_CLASSES else _MAX_NEWTON_SMOOTH
    if unknowns <= (MAX_EXACT if l1 else most_without_l1):
        return Choice("newton", False, 48 * unknowns**2)
    return Choice("lbfgs", False, 800 * unknowns + 32 * count_preconditioners(loss, n_rows, n_columns) * n_columns**2)


def count_preconditioners(loss: Loss, n_rows: int, n_columns: int) -> int:
    """How many Hessians L-BFGS starts from: one for each class, one mean for all, or none but their diagonals.

    One for each class saves most of the passes, which pays only where a pass is long beside a factorisation.
    """
    if n_columns > _MAX_PRECONDITIONED:
        return 0
    pays = n_rows >= _ROWS_FOR_OWN_HESSIANS * n_columns and loss.outputs * n_columns**2 <= _MAX_HESSIAN_ENTRIES
    return loss.outputs if pays else 1
