"""A stored table as the rest of the service sees it: its columns, their types and their profiles."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel, Field

from app.errors import Invalid, Notice, suggest
from app.spec.base import Label

ColumnType = Literal["numeric", "categorical", "boolean", "datetime", "text"]


class Spelling(BaseModel):
    """How a column's cells were written. It settles what is ambiguous in a later file."""

    decimal: Literal[".", ","] = "."
    date_format: str | None = None
    missing_words: list[str] = []
    fold_case: bool = False
    unit: str | None = None
    """The currency, percent sign or unit that was taken off the numbers."""
    labels: dict[str, str] = {}
    """How labels with several spellings are stored, by their case-folded form."""


class ColumnSchema(BaseModel):
    name: str
    type: ColumnType
    spelling: Spelling = Field(default_factory=Spelling)


class Histogram(BaseModel):
    edges: list[float]
    counts: list[int]


class LevelCount(BaseModel):
    level: Label
    count: int


class ColumnProfile(ColumnSchema):
    n_missing: int
    n_unique: int
    whole: bool = False
    """Whether every value is a whole number."""
    counter: bool = False
    """Whether the values rise by one from each row to the next."""
    mean: float | None = None
    std: float | None = None
    min: float | str | None = None
    quartiles: list[float] | None = None
    max: float | str | None = None
    n_outliers: int | None = None
    histogram: Histogram | None = None
    top_levels: list[LevelCount] | None = None


Profiles = Mapping[str, ColumnProfile]


class TableProfile(BaseModel):
    n_rows: int
    columns: list[ColumnProfile]
    read_as: dict[str, Any] = {}
    warnings: list[Notice] = []


class RankedColumn(BaseModel):
    column: str
    r: float | None
    strength: Literal["none", "weak", "moderate", "strong"]


class Correlations(BaseModel):
    method: str
    columns: list[str]
    matrix: list[list[float | None]]
    ranking: list[RankedColumn] | None = None


def match_column(name: str, names: Collection[str]) -> str | None:
    """An exact match wins, then a unique match that ignores case, spaces and underscores."""
    return name if name in names else match_columns([name], names)[0]


def match_columns(names: Sequence[str], candidates: Collection[str]) -> list[str | None]:
    """`match_column` for each of `names`, in linear time."""
    exact = set(candidates)
    if exact.issuperset(names):
        return list(names)
    loose: dict[str, str | None] = {}
    for candidate in exact:
        key = _loosely(candidate)
        loose[key] = None if key in loose else candidate
    return [name if name in exact else loose.get(_loosely(name)) for name in names]


def find_column(name: str, names: Collection[str], field: str) -> str:
    """The column that the request's `field` names."""
    match = match_column(name, names)
    if match is None:
        raise Invalid("unknown_column", f"There is no column {name!r}.{suggest(name, names)}", field=field)
    return match


def _loosely(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFC", name)).casefold()


def match_label(wanted: Label, labels: Sequence[Label]) -> int | None:
    """The index of the label that a request means: "1" means 1, and "YES" means "yes" unless both exist."""
    exact = [index for index, label in enumerate(labels) if label == wanted]
    matches = exact or [index for index, label in enumerate(labels) if _as_typed(label) == _as_typed(wanted)]
    return matches[0] if len(matches) == 1 else None


def _as_typed(label: Label) -> str:
    whole = isinstance(label, float) and label.is_integer()
    return unicodedata.normalize("NFC", str(int(label) if whole else label)).strip().casefold()
