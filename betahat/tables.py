"""Any table that a caller may hold, as named columns."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from betahat.values import JSON_SCALARS, column_name, is_listing, labels_of, package_of, plain

Column = Any
"""A list, a NumPy array, or a column of pandas, Polars or Arrow."""
NamedColumns = Iterable[tuple[Any, Column]]


@dataclass
class Categories:
    levels: list[Any]
    ordered: bool
    dtype: Any
    """Its own library's."""


class Table:
    """`columns` are the caller's own, unconverted. `index` is pandas', if the table came with one."""

    def __init__(self, data: Any) -> None:
        self.library = package_of(data)
        self.index = None
        self.name_as_column: str | None = None
        """For a Series that was taken for a row, though `frame[0]` would look the same."""
        if self.library == "pandas":
            if data.ndim == 1 and len(data) > 1 and not isinstance(data.name, str | None) and _is_numbered(data):
                self.name_as_column = column_name(data.name)
            data = _as_pandas_frame(data)
            self.index = data.index
        self.columns: dict[str, Column] = {}
        for label, column in _named_columns(data):
            self.columns[self._free_name(column_name(label).strip())] = column

    def _free_name(self, wanted: str) -> str:
        """A repeated name is numbered, as in a file."""
        name = wanted
        number = 1
        while name in self.columns:
            number += 1
            name = f"{wanted}_{number}"
        return name

    def categories(self) -> dict[str, Categories]:
        return {name: found for name, column in self.columns.items() if (found := _categories_of(column))}


def _as_pandas_frame(data: Any) -> Any:
    """`frame["x"]` has a name and numbered rows. Any other Series is a row, as from `frame.iloc[0]`."""
    if data.ndim == 2:
        return data
    is_column = isinstance(data.name, str) and _is_numbered(data)
    return data.to_frame() if is_column else data.to_frame().T


def _is_numbered(series: Any) -> bool:
    return bool(series.index.inferred_type != "string")


def _named_columns(data: Any) -> NamedColumns:
    library = package_of(data)
    if library == "pandas":
        # An index with a name is data, such as a date. One without only numbers the rows.
        levels = [name for name in data.index.names if name is not None and name not in data.columns]
        return [*((name, data.index.get_level_values(name).to_series()) for name in levels), *data.items()]
    if library == "polars":
        frame = data.to_frame() if hasattr(data, "to_frame") else data.lazy().collect()
        return frame.to_dict().items()
    if library == "numpy" and data.dtype.names:
        return [(name, data[name].reshape(-1)) for name in data.dtype.names]
    if library == "numpy" and data.ndim == 2:
        return enumerate(data.T)
    if hasattr(data, "__arrow_c_stream__"):
        import pyarrow as pa

        table = pa.table(data)
        return zip(table.column_names, table.columns, strict=True)
    if isinstance(data, Mapping):
        return _of_mapping(data)
    if not is_listing(data):
        raise TypeError(f"A {type(data).__name__} is not a table. Give a path, a data frame, a dict or a list of rows.")
    rows = list(map(_as_record, data))
    names = {name: None for row in rows for name in row}
    return [(name, [row.get(name) for row in rows]) for name in names]


def _of_mapping(data: Mapping[Any, Any]) -> Iterator[tuple[Any, Column]]:
    """A single value stands in every row, so nothing but single values is one row."""
    if data and all(isinstance(value, Mapping) for value in data.values()):
        # As `frame.to_dict()` gives it.
        rows = {row: None for column in data.values() for row in column}
        data = {name: [column.get(row) for row in rows] for name, column in data.items()}
    listed = {name: value for name, value in data.items() if is_listing(value) and not isinstance(value, Mapping)}
    lengths = {len(column): name for name, column in listed.items()}
    if len(lengths) > 1:
        counts = ", ".join(f"{name!r} has {length:,}" for length, name in lengths.items())
        raise ValueError(f"The columns differ in their number of rows: {counts}.")
    n_rows = next(iter(lengths), 1)
    for name, value in data.items():
        yield name, value if name in listed else [value] * n_rows


def _as_record(row: Any) -> Mapping[Any, Any]:
    if type(row) is dict:
        return row
    if hasattr(row, "_asdict"):
        return row._asdict()
    if hasattr(row, "keys"):
        return dict(row)
    if dataclasses.is_dataclass(row):
        return {field.name: getattr(row, field.name) for field in dataclasses.fields(row)}
    if is_listing(row):
        return dict(enumerate(row))
    raise TypeError("A flat list could be one row or one column. Give a list of rows, or a dict of columns.")


def _type_name(column: Column) -> str:
    """Such as `category` of pandas, `Enum` of Polars or `dictionary` of Arrow."""
    dtype = column.type if package_of(column) == "pyarrow" else getattr(column, "dtype", "")
    return str(dtype).replace("<", "(").replace("[", "(").partition("(")[0]


def _categories_of(column: Column) -> Categories | None:
    match _type_name(column):
        case "category":
            return Categories(list(column.dtype.categories), bool(column.dtype.ordered), column.dtype)
        case "Enum":
            return Categories(column.dtype.categories.to_list(), True, column.dtype)
        case "Categorical":
            return Categories(column.drop_nulls().unique().sort().to_list(), False, column.dtype)
        case "dictionary":
            import pyarrow as pa

            coded = pa.chunked_array(column if package_of(column) == "pyarrow" else pa.array(column)).combine_chunks()
            return Categories(coded.dictionary.to_pylist(), coded.type.ordered, coded.type)
    return None


def cells_of(column: Column) -> list[Any]:
    """As JSON values, with None for NaN."""
    if _type_name(column) == "category":
        categorical = column.array if hasattr(column, "array") else column
        labels = [*labels_of(categorical.categories), None]
        return [labels[code] for code in categorical.codes.tolist()]
    match package_of(column):
        case "pyarrow":
            cells = column.to_pylist()
        case "polars":
            cells = column.to_list()
        case "pandas":
            cells = column.tolist()
        case _:
            cells = plain(column)
    if not JSON_SCALARS.issuperset(map(type, cells)):
        cells = list(map(plain, cells))
    return [cell if cell == cell else None for cell in cells]


def is_typed(column: Column) -> bool:
    """Whether Arrow and the service take it as it is, which spares a visit to each cell."""
    name = _type_name(column)
    match package_of(column):
        case "pyarrow":
            return name != "dictionary"
        case "polars":
            return name not in ("Categorical", "Enum", "Object", "Int128", "UInt128")
        case "pandas":
            return name in ("str", "string") or (column.dtype.kind in "biufMm" and name not in ("Sparse", "dictionary"))
        case "numpy":
            return column.ndim == 1 and column.dtype.kind in "biuf"
    return False
