"""A table as a file for the service."""

import io
import json
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from betahat.errors import warn_of
from betahat.tables import Categories, Column, Table, cells_of, is_typed
from betahat.values import JsonObject, labels_of, package_of, plain

_MOST_ORDERED_LEVELS = 10_000
"""The service takes no longer list."""


def as_upload(data: Any) -> tuple[Path | bytes, Table | None]:
    """A path as it is, or else a table and its file."""
    if isinstance(data, str | os.PathLike):
        return Path(data).expanduser(), None
    table = Table(data)
    return as_file(table), table


def as_file(table: Table) -> bytes:
    """Parquet is the faster by far. JSON Lines needs no pyarrow, and lets a column mix numbers with words."""
    if find_spec("pyarrow") and (parquet := _as_parquet(table)):
        return parquet
    return _as_json_lines(table)


def with_types(options: JsonObject, categories: dict[str, Categories]) -> JsonObject:
    """Reading options that say which columns are categories, and in what order. The caller's own types win."""
    types = {
        name: labels_of(own.levels) if own.ordered and 0 < len(own.levels) <= _MOST_ORDERED_LEVELS else "categorical"
        for name, own in categories.items()
        if name
    }
    return options | {"types": types | plain(options.get("types") or {})} if types else options


def _as_parquet(table: Table) -> bytes | None:
    """None if Arrow has no type for one of the columns."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def as_array(column: Column) -> pa.Array | pa.ChunkedArray:
        if not is_typed(column):
            return pa.array(cells_of(column))
        if package_of(column) == "polars":
            return column.to_arrow()
        return column if package_of(column) == "pyarrow" else pa.array(column, from_pandas=True)

    file = io.BytesIO()
    try:
        pq.write_table(pa.table({name: as_array(column) for name, column in table.columns.items()}), file)
    except (pa.ArrowException, OverflowError, UnicodeError):
        return None
    return file.getvalue()


def _as_json_lines(table: Table) -> bytes:
    columns = {}
    for name, column in table.columns.items():
        cells = cells_of(column)
        if {list, dict}.isdisjoint(map(type, cells)):
            columns[name] = cells
        else:
            # As the service does with Parquet.
            message = f"{name!r} holds lists or records and was left out. Flatten it into columns to use it."
            warn_of([{"code": "nested_column", "message": message}])
    encode = json.JSONEncoder(separators=(",", ":")).encode
    file = io.BytesIO()
    for row in zip(*columns.values(), strict=True):
        file.write(f"{encode(dict(zip(columns, row, strict=True)))}\n".encode())
    return file.getvalue()
