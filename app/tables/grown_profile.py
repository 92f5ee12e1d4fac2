"""The profile of a table that has gained a part, at a cost that follows the new rows.

Distinct values and quartiles cannot be added up from the parts' profiles. So a large table is profiled anew only when
it has grown by a quarter, and whatever plans a model asks for `exact_profile`.
"""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from pyarrow.fs import FileSystem

from app.progress import Progress
from app.spec.columns import ColumnProfile, ColumnSchema, LevelCount, TableProfile
from app.tables.parts import Parts
from app.tables.profile import N_TOP_LEVELS, first_column_rises, profile_columns

SMALL_TABLE = 2**21
"""In values. Profiling so few takes no longer than starting a job."""
_GROWTH = 1.25


def grown_profile(
    old: TableProfile,
    filesystem: FileSystem,
    paths: Sequence[str],
    columns: Sequence[ColumnSchema],
    scratch: Path,
    progress: Progress,
) -> TableProfile:
    """`old` describes all the `paths` but the last."""
    with closing(Parts(filesystem, paths[-1])) as new:
        added = profile_columns(new, columns, scratch, progress)
        merged = [_merged(*pair, old.n_rows, new.n_rows) for pair in zip(old.columns, added, strict=True)]
        if merged[0].row_index:
            merged[0].row_index = first_column_rises(new) and float(added[0].min or 0) > float(old.columns[0].max or 0)
    n_profiled = old.n_profiled or old.n_rows
    profile = TableProfile(n_rows=old.n_rows + new.n_rows, columns=merged, n_profiled=n_profiled)
    if profile.n_rows * len(columns) <= SMALL_TABLE or profile.n_rows >= _GROWTH * n_profiled:
        return exact_profile(profile, filesystem, paths, scratch)
    return profile


def exact_profile(profile: TableProfile, filesystem: FileSystem, paths: Sequence[str], scratch: Path) -> TableProfile:
    if profile.n_profiled is None:
        return profile
    with closing(Parts(filesystem, *paths)) as whole:
        columns = profile_columns(whole, profile.columns, scratch, lambda share, stage: None)
    for column, known in zip(columns, profile.columns, strict=True):
        column.row_index = known.row_index
        column.left_out = known.left_out
    return profile.model_copy(update={"columns": columns, "n_profiled": None})


def _merged(old: ColumnProfile, new: ColumnProfile, n_old_rows: int, n_new_rows: int) -> ColumnProfile:
    """Quartiles, outliers and the histogram stay those of the rows that were last profiled."""
    n_old, n_new = n_old_rows - old.n_missing, n_new_rows - new.n_missing
    figures: dict[str, Any] = {
        "n_missing": old.n_missing + new.n_missing,
        "spelling": new.spelling,
        "row_index": old.row_index,
        "left_out": old.left_out,
        "counter": False,
    }
    if not n_old or not n_new:
        return (old if n_old else new).model_copy(update=figures)
    # A new value is taken to be unseen as often as an old one was.
    figures["n_unique"] = max(new.n_unique, old.n_unique + new.n_unique * old.n_unique // n_old)
    if old.min is not None:
        figures |= _extremes(old, new)
    if old.type == "numeric":
        figures |= _moments(old, new, n_old, n_new) | {"whole": old.whole and new.whole}
        rises = new.counter or n_new_rows == 1
        figures["counter"] = old.counter and rises and new.min == float(old.max or 0) + 1
    if old.top_levels and max(old.n_unique, new.n_unique) <= N_TOP_LEVELS:
        figures |= _levels([*old.top_levels, *(new.top_levels or ())])
    return old.model_copy(update=figures)


def _extremes(old: ColumnProfile, new: ColumnProfile) -> dict[str, Any]:
    """Dates are ISO text, which sorts as they do."""
    ends: list[Any] = [old.min, old.max, new.min, new.max]
    return {"min": min(ends), "max": max(ends)}


def _moments(old: ColumnProfile, new: ColumnProfile, n_old: int, n_new: int) -> dict[str, Any]:
    """The sum of squares is those within the two sets, and that between their means (Chan, Golub and LeVeque)."""
    assert old.mean is not None and new.mean is not None
    n = n_old + n_new
    std = math.hypot(
        (old.std or 0) * math.sqrt((n_old - 1) / (n - 1)),
        (new.std or 0) * math.sqrt((n_new - 1) / (n - 1)),
        (new.mean - old.mean) * math.sqrt(n_old * n_new / n / (n - 1)),
    )
    return {"mean": old.mean * (n_old / n) + new.mean * (n_new / n), "std": std if math.isfinite(std) else None}


def _levels(entries: Sequence[LevelCount]) -> dict[str, Any]:
    counts: Counter[Any] = Counter()
    for entry in entries:
        counts[entry.level] += entry.count
    top = sorted(counts, key=lambda level: (-counts[level], level))[:N_TOP_LEVELS]
    return {"n_unique": len(counts), "top_levels": [LevelCount(level=level, count=counts[level]) for level in top]}
