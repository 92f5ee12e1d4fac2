"""The types of a data frame that Parquet has no word for, and that its writers note beside the schema."""

import base64
import json
import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from app.tables.columns.raw_column import TIMESTAMP, mask_of

_FREQUENCY = re.compile(r"[0-9]*(?P<unit>[A-Za-z]+)(?:-(?P<end>[A-Z]{3}))?")
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MONTHS_IN = {"Y": 12, "A": 12, "Q": 3}
_NUMPY_UNITS = {"min": "m", "T": "m", "H": "h", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_BRACKETS = {"right": ("(", "]"), "left": ("[", ")"), "both": ("[", "]"), "neither": ("(", ")")}


class Extension(NamedTuple):
    name: str
    settings: dict[str, Any]

    def values(self, array: pa.Array) -> pa.Array:
        stored = getattr(array, "storage", array)
        if self.name == "pandas.period":
            return _period_starts(stored, self.settings["freq"])
        return _interval_names(stored, self.settings["closed"])


def extension_of(field: pa.Field) -> Extension | None:
    """A pandas period or interval. Arrow gives it a type only in a process that has loaded pandas' own."""
    notes = field.metadata or {}
    name, settings = notes.get(b"ARROW:extension:name", b"").decode(), notes.get(b"ARROW:extension:metadata", b"")
    if isinstance(field.type, pa.ExtensionType):
        name, settings = field.type.extension_name, field.type.__arrow_ext_serialize__()
    return Extension(name, json.loads(settings)) if name in ("pandas.period", "pandas.interval") else None


def category_names(footer: pq.FileMetaData) -> set[str]:
    """Arrow reads a category of numbers as plain numbers, so this asks the schema that it was written from."""
    written = (footer.metadata or {}).get(b"ARROW:schema")
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written))) if written else []
    names = {field.name for field in schema if pa.types.is_dictionary(field.type)}
    try:
        described = json.loads(footer.metadata[b"pandas"])["columns"]
        return names | {column["field_name"] for column in described if column["pandas_type"] == "categorical"}
    except (ValueError, LookupError, TypeError):
        return names


def _period_starts(ordinals: pa.Array, frequency: str) -> pa.Array:
    """pandas counts periods from 1970. A year, quarter or week is named for the month or day that ends it."""
    found = _FREQUENCY.fullmatch(frequency)
    if found is None:
        raise ValueError(f"unknown frequency {frequency!r}")
    unit, end = found["unit"], found["end"]
    counts = np.asarray(ordinals.fill_null(0))
    if unit in _MONTHS_IN:
        starts = (counts * _MONTHS_IN[unit] + _MONTHS.index(end or "DEC") - 11).astype("M8[M]")
    elif unit == "W":
        starts = (counts * 7 + _WEEKDAYS.index(end or "SUN") - 10).astype("M8[D]")
    elif unit == "B":
        starts = np.busday_offset(np.datetime64("1970-01-01"), counts)
    else:
        starts = counts.astype(f"M8[{_NUMPY_UNITS.get(unit, unit)}]")
    return pa.array(starts.astype("M8[us]"), TIMESTAMP, mask=mask_of(ordinals.is_null()))


def _interval_names(ends: pa.Array, closed: str) -> pa.Array:
    """As pandas prints them, such as `(0, 10]`."""
    opening, closing = _BRACKETS[closed]
    pairs = zip(*(side.to_pylist() for side in ends.flatten()), strict=True)
    return pa.array([None if low is None else f"{opening}{low}, {high}{closing}" for low, high in pairs], pa.string())
