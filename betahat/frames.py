"""The service's replies as data frames."""

import unicodedata
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from itertools import chain, product
from typing import Any

from betahat.tables import Categories, Table
from betahat.values import JsonObject, label_text, labels_of, package_of

Columns = dict[str, Sequence[Any]]
_CONSTRUCTORS = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "table"}
_BANDED = ("effect", "low", "high", "share")


def library_of(data: Any, otherwise: str | None = None) -> str | None:
    """Tables come back as the kind that was given, or else as the first kind that is installed, if any is."""
    own = package_of(data)
    return own if own in _CONSTRUCTORS else otherwise or next(filter(find_spec, _CONSTRUCTORS), None)


def as_frame(columns: Columns, library: str | None) -> Any:
    return getattr(import_module(library), _CONSTRUCTORS[library])(columns) if library else columns


def of_predictions(
    reply: JsonObject, library: str | None, given: Table | None, classes: Categories | None, n_reasons: int
) -> Any:
    """With the index and the kept columns that were `given`, and with the categories of the target."""
    columns = _prediction_columns(reply) | _reason_columns(reply, n_reasons)
    if classes and reply.get("classes"):
        columns["prediction"] = _as_categories(reply["predictions"], classes, library)
    kept = _by_column(reply.get("kept") or [])
    if given and given.library == library:
        # The caller's own columns have the types that JSON lacks. pandas must not align them by their index.
        own = {name: column for name, column in given.columns.items() if name in kept}
        kept |= {name: column.array if library == "pandas" else column for name, column in own.items()}
    frame = as_frame(_beside(kept, columns), library)
    return frame if given is None or given.index is None else frame.set_axis(given.index)


def _as_categories(labels: list[Any], categories: Categories, library: str | None) -> Any:
    """The labels as they are, if the library's categories cannot hold them."""
    levels = categories.levels
    places = {_as_stored(level): place for place, level in enumerate(labels_of(levels))}
    code_of = {label: places.get(_as_stored(label)) for label in set(labels) - {None}}
    if None in code_of.values():
        return labels
    codes = list(map(code_of.get, labels))
    own_dtype = categories.dtype if package_of(categories.dtype) == library else None
    if library == "pandas":
        pd = import_module(library)
        dtype = own_dtype or pd.CategoricalDtype(levels, categories.ordered)
        return pd.Categorical.from_codes([-1 if code is None else code for code in codes], dtype=dtype)
    if library == "pyarrow":
        pa = import_module(library)
        levels = levels if own_dtype else labels_of(levels)
        coded = pa.DictionaryArray.from_arrays(pa.array(codes, pa.int32()), levels, ordered=categories.ordered)
        return coded.cast(own_dtype or coded.type)
    if library == "polars" and own_dtype:
        return import_module(library).Series(
            [None if code is None else levels[code] for code in codes], dtype=own_dtype
        )
    return labels


def _as_stored(label: Any) -> str:
    """The service trims a label, and takes 1.0 for 1."""
    whole = isinstance(label, float) and label.is_integer()
    return unicodedata.normalize("NFC", label_text(int(label) if whole else label)).strip()


def _prediction_columns(reply: JsonObject) -> Columns:
    """Named as in the service's CSV."""
    columns = {"prediction": reply["predictions"]}
    for index, label in enumerate(reply.get("classes") or ()):
        columns[f"probability_{label_text(label)}"] = _part(reply["probabilities"], index)
    columns |= {name: reply[name] for name in ("points", "back_transformed") if name in reply}
    for field, name in (("intervals", "interval"), ("back_transformed_intervals", "back_transformed")):
        if field in reply:
            columns |= {f"{name}_low": _part(reply[field], 0), f"{name}_high": _part(reply[field], 1)}
    if "explanations" in reply:
        columns["base"] = _part(reply["explanations"], "base")
        shares = _by_column(_part(reply["explanations"], "contributions"))
        columns |= {f"contribution_{name}": values for name, values in shares.items()}
        if "words" in next(filter(None, reply["explanations"]), {}):
            columns["words"] = _part(reply["explanations"], "words")
    return columns


def _reason_columns(reply: JsonObject, count: int) -> Columns:
    """As in the service's CSV. The values are text, since one column holds those of many inputs."""
    columns: Columns = {}
    for rank in range(count):
        reasons = [own[rank] if own and rank < len(own) else None for own in reply["reasons"]]
        values = [None if value is None else label_text(value) for value in _part(reasons, "value")]
        columns[f"reason_{rank + 1}"] = _part(reasons, "input")
        columns[f"reason_{rank + 1}_value"] = values
        columns[f"reason_{rank + 1}_contribution"] = _part(reasons, "contribution")
    return columns


def coefficient_columns(items: list[JsonObject]) -> Columns:
    """Without those that this model leaves empty."""
    columns = _by_column(items)
    if bounds := columns.pop("ci", None):
        columns |= {"ci_low": _part(bounds, 0), "ci_high": _part(bounds, 1)}
    return {name: values for name, values in columns.items() if any(value is not None for value in values)}


def card_columns(card: JsonObject, figure: str) -> Columns:
    """As in the service's CSV: the base is the first row, under `figure`."""
    items = [item | {"level": label_text(item["level"])} for item in card["items"]]
    base = dict.fromkeys(items[0] if items else ()) | {"term": "(base)", figure: card["base"]}
    return _by_column([base, *items])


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
    return [label_text(value) if has_text and value is not None else value for value in values]


def _beside(given: Columns, ours: Columns) -> Columns:
    """A user's column that has one of our names gets underscores, rather than being lost."""
    columns: Columns = {}
    for name, values in given.items():
        free = name
        while free in ours or free in columns or (free != name and free in given):
            free += "_"
        columns[free] = values
    return columns | ours


def _by_column(rows: Sequence[Mapping[str, Any] | None]) -> Columns:
    return {name: _part(rows, name) for name in next(filter(None, rows), {})}


def _part(rows: Sequence[Any], key: int | str) -> list[Any]:
    return [None if row is None else row[key] for row in rows]
