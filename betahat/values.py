"""The values of Python, NumPy, pandas, Polars and Arrow, as JSON's."""

import json
import math
from collections.abc import Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Integral, Real
from typing import Any

JsonObject = dict[str, Any]

JSON_SCALARS = frozenset({str, int, float, bool, type(None)})
_NAME_FIELDS = {"target", "weight", "offset", "exposure", "time", "group", "column"}
_NAME_LIST_FIELDS = {"features", "extra_features", "exclude", "categorical", "cluster", "keep"}


def package_of(value: Any) -> str:
    """Which library made it, told without importing any. A subclass, such as a GeoDataFrame, counts as its base's."""
    packages = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((name for name in packages if name in ("pandas", "polars", "pyarrow", "numpy")), "")


def is_listing(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) > 0


def plain(value: Any) -> Any:
    """A time becomes ISO text, a duration seconds, a period its start, and what JSON has no type for its text."""
    if type(value) in JSON_SCALARS:
        return value
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal):
        # A long id needs all its digits.
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Mapping):
        return {column_name(key): plain(inner) for key, inner in value.items()}
    if package_of(value) == "numpy":
        return _from_numpy(value)
    if is_listing(value):
        return list(map(plain, value))
    if hasattr(value, "as_py"):
        return plain(value.as_py())
    if hasattr(value, "start_time"):
        return plain(value.start_time)
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    return str(value)


def _from_numpy(value: Any) -> Any:
    kind = value.dtype.kind
    # NumPy would give nanoseconds as a bare integer, and a long double as itself.
    python_types = {"M": "datetime64[us]", "m": "timedelta64[us]", "f": "float64"}
    return plain(value.astype(python_types.get(kind, value.dtype)).tolist())


def column_name(label: Any) -> str:
    """A frame's columns may be named by numbers, dates or tuples. The service's are named by text."""
    return str(tuple(map(str, label))) if isinstance(label, tuple) else str(label)


def with_column_names(fields: Mapping[str, Any]) -> JsonObject:
    """A request in which each field that names columns does so in text, as with `target=0`."""
    return {field: _named(field, value) for field, value in fields.items()}


def _named(field: str, value: Any) -> Any:
    if value is None:
        return None
    if field in _NAME_LIST_FIELDS:
        return list(map(column_name, value)) if is_listing(value) else column_name(value)
    if field in _NAME_FIELDS:
        if is_listing(value) and not isinstance(value, tuple):
            raise TypeError(f"`{field}` is the name of one of the table's columns, not its values.")
        return column_name(value)
    if field == "pairs" and is_listing(value):
        return [_named("features", pair) for pair in value]
    if field in ("preprocess", "model", "split", "cv", "inference") and isinstance(value, Mapping):
        return with_column_names(value)
    return value


def labels_of(levels: Iterable[Any]) -> list[Any]:
    """A category's levels as single JSON values. A tuple or an infinity is its text."""
    labels = list(map(plain, levels))
    return [str(label) if isinstance(label, list) or label in (math.inf, -math.inf) else label for label in labels]


def with_nulls(value: Any) -> Any:
    """Rows in which NaN stands for a missing value, as JSON has them."""
    return json.loads(json.dumps(plain(value)), parse_constant=lambda _: None)


def label_text(label: Any) -> str:
    """As it was typed: an id or a class is not a quantity to round."""
    return label if isinstance(label, str) else json.dumps(label)
