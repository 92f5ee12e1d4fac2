"""Data frames on their way to the service, and its replies as data frames."""

import io
import json
import os
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from itertools import chain, product
from pathlib import Path
from typing import Any

from betahat.summary import JsonObject

Columns = dict[str, Sequence[Any]]
_CONSTRUCTORS = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "table"}
_BANDED = ("effect", "low", "high", "share")


def library_of(data: Any, otherwise: str | None = None) -> str:
    """Tables come back as the kind that was given, or else as the first kind that is installed."""
    own = type(data).__module__.partition(".")[0]
    return own if own in _CONSTRUCTORS else otherwise or next(filter(find_spec, _CONSTRUCTORS))


def as_frame(columns: Columns, library: str) -> Any:
    return getattr(import_module(library), _CONSTRUCTORS[library])(columns)


def as_file(data: Any) -> Path | bytes:
    """A frame goes as Parquet, which keeps its types and every digit."""
    if isinstance(data, str | os.PathLike):
        return Path(data).expanduser()
    import pyarrow as pa
    import pyarrow.parquet as pq

    if isinstance(data, Sequence):
        data = {name: [row.get(name) for row in data] for name in {name: None for row in data for name in row}}
    if type(data).__module__.startswith("pandas"):
        # An index with a name is data, such as a date. One without only numbers the rows.
        named = [name for name in data.index.names if name is not None and name not in data.columns]
        data = pa.Table.from_pandas(data.reset_index(named).rename(columns=str), preserve_index=False)
    file = io.BytesIO()
    pq.write_table(pa.table(data), file)
    return file.getvalue()


def prediction_columns(reply: JsonObject) -> Columns:
    """Named as in the service's CSV."""
    columns = {"prediction": reply["predictions"]}
    for index, label in enumerate(reply.get("classes") or ()):
        columns[f"probability_{_text(label)}"] = _part(reply["probabilities"], index)
    if "back_transformed" in reply:
        columns["back_transformed"] = reply["back_transformed"]
    for field, name in (("intervals", "interval"), ("back_transformed_intervals", "back_transformed")):
        if field in reply:
            columns |= {f"{name}_low": _part(reply[field], 0), f"{name}_high": _part(reply[field], 1)}
    if "explanations" in reply:
        columns["base"] = _part(reply["explanations"], "base")
        shares = _by_column(_part(reply["explanations"], "contributions"))
        columns |= {f"contribution_{name}": values for name, values in shares.items()}
    return _beside(_by_column(reply.get("kept") or []), columns)


def coefficient_columns(items: list[JsonObject]) -> Columns:
    """Without those that this model leaves empty."""
    columns = _by_column(items)
    if bounds := columns.pop("ci", None):
        columns |= {"ci_low": _part(bounds, 0), "ci_high": _part(bounds, 1)}
    return {name: values for name, values in columns.items() if any(value is not None for value in values)}


def effect_columns(items: list[JsonObject]) -> Columns:
    """One term's items, of which there is one for each class beyond two. A pair has a row for each combination."""
    places, figures = [], []
    for item in items:
        pair = len(item["axes"]) > 1
        axes = item["values"] if pair else [item["values"]]
        axes = [_of_one_type(values) for values in axes]
        flat = {name: [*chain(*item[name])] if pair else item[name] for name in _BANDED if item[name] is not None}
        for row, values in enumerate(product(*axes)):
            places.append(dict(zip(item["axes"], values, strict=True)))
            of_class = {} if item["class"] is None else {"class": item["class"]}
            figures.append(of_class | {name: own[row] for name, own in flat.items()})
    return _beside(_by_column(places), _by_column(figures))


def _of_one_type(values: list[Any]) -> list[Any]:
    """Numbers as levels may stand beside `(other)`."""
    has_text = any(isinstance(value, str) for value in values)
    return [_text(value) if has_text and value is not None else value for value in values]


def _beside(given: Columns, ours: Columns) -> Columns:
    """A user's column that has one of our names gets an underscore, rather than being lost."""
    return {f"{name}_" if name in ours else name: values for name, values in given.items()} | ours


def _by_column(rows: Sequence[Mapping[str, Any] | None]) -> Columns:
    return {name: _part(rows, name) for name in next(filter(None, rows), {})}


def _part(rows: Sequence[Any], key: int | str) -> list[Any]:
    return [None if row is None else row[key] for row in rows]


def _text(label: Any) -> str:
    return label if isinstance(label, str) else json.dumps(label)
