"""A stored table as the rest of the service sees it: its columns, their types and their profiles."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from app.errors import Invalid, NoticeList, suggest
from app.spec.base import Label
from app.wording import listed

ColumnType = Literal["numeric", "categorical", "boolean", "datetime", "text"]


_LOOSE = re.compile(r"^#(?=.)|^'(?=[-=+@])|[\s_]+")


class Spelling(BaseModel, frozen=True):
    """How a column's cells were written. It settles what is ambiguous in a later file."""

    decimal: Literal[".", ","] = "."
    date_format: str | None = None
    missing_words: list[str] = []
    fold_case: bool = False
    unit: str | None = None
    """The currency, percent sign or unit that was taken off the numbers."""
    labels: dict[str, str] = {}
    """How labels with several spellings are stored, by their case-folded form."""
    year_pivot: int | None = Field(None, ge=1, le=9900)
    """The earliest year that two digits stand for, if it was stated."""
    zone: Literal["utc", "offset"] | None = None
    """For times that were written with a zone, and so are stored in UTC: whether any had another offset."""
    timezone: str | None = None
    """In a model that has one: the zone that a time is in when it names none."""
    order: list[Label] | None = None
    """The levels of a label that has an order, from the first. Numbers and booleans keep their type."""
    exact_name: bool = False
    """In a model: whether the table had another column of nearly this name, which must not be taken for it."""


# Most columns share this one. Making one for each took over half the time of reading a wide table's profile.
_PLAIN_SPELLING = Spelling()


class ColumnSchema(BaseModel):
    name: str
    type: ColumnType
    spelling: Spelling = Field(default_factory=lambda: _PLAIN_SPELLING)

    def respelled(self, **changes: Any) -> Self:
        if changes.items() <= vars(self.spelling).items():
            return self
        return self.model_copy(update={"spelling": self.spelling.model_copy(update=changes)})

    def in_order(self, levels: Iterable[Label]) -> list[Label]:
        """Sorted, by the column's own order if it has one."""
        places = {_plain(level): place for place, level in enumerate(self.spelling.order or ())}
        return sorted(levels, key=lambda level: (places.get(_plain(level), len(places)), level))

    def as_given(self, levels: Iterable[Label]) -> list[Label]:
        """Levels are stored as text. These are the numbers or booleans that they were."""
        given = {_plain(level): level for level in self.spelling.order or ()}
        return [given.get(_plain(level), level) for level in levels]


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
    row_index: bool = False
    """Whether it is the first column, has no name, and holds rising whole numbers, as a data frame's index does."""
    left_out: bool = False
    """Whether a model takes it only if asked to: it is a prediction log's key or time, or blank in a log's rows."""
    mean: float | None = None
    std: float | None = None
    min: float | str | None = None
    quartiles: list[float] | None = None
    max: float | str | None = None
    n_outliers: int | None = None
    stand_ins: list[float] | None = None
    """Values such as -999 that look like codes for a missing value. They count as numbers."""
    histogram: Histogram | None = None
    top_levels: list[LevelCount] | None = None

    @property
    def is_flag(self) -> bool:
        """One value and blanks, as a box that is ticked or not. A lone blank is more likely a slip."""
        return self.type != "datetime" and self.n_unique == 1 and self.n_missing > 1


Profiles = Mapping[str, ColumnProfile]
SheetRows = dict[int, int | None]
"""A spreadsheet's number for each row that does not come straight after the last, or None once there are too many."""


class TableProfile(BaseModel):
    n_rows: int
    columns: list[ColumnProfile]
    n_profiled: int | None = None
    """If set, quartiles, outliers and histograms are of so many leading rows, and `n_unique` is an estimate."""
    read_as: dict[str, Any] = {}
    sheet_rows: SheetRows = Field({}, exclude_if=lambda jumps: not jumps)
    warnings: NoticeList = []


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
    """An exact match wins, then a unique match that ignores case, spaces, underscores and an opening `#`."""
    return name if name in names else match_columns([name], names)[0]


def match_columns(names: Sequence[str], candidates: Collection[str]) -> list[str | None]:
    """`match_column` for each of `names`, in linear time. No candidate answers to two different names."""
    exact = set(candidates)
    if exact.issuperset(names):
        return list(names)
    claims = Counter(map(loosely, set(names)))
    loose: dict[str, str | None] = {}
    for candidate in exact:
        key = loosely(candidate)
        loose[key] = None if key in loose or claims[key] > 1 else candidate
    return [name if name in exact else loose.get(loosely(name)) for name in names]


def match_inputs(inputs: Sequence[ColumnSchema], fields: Collection[str]) -> list[str | None]:
    """The field that feeds each of a model's inputs."""
    matches = match_columns([column.name for column in inputs], fields)
    return [
        None if column.spelling.exact_name and match != column.name else match
        for column, match in zip(inputs, matches, strict=True)
    ]


def find_column(name: str, names: Collection[str], field: str) -> str:
    """The column that the request's `field` names."""
    match = match_column(name, names)
    if match is None:
        raise unknown_column(name, names, field)
    return match


def unknown_column(name: str, names: Collection[str], field: str) -> Invalid:
    hint = suggest(name, names) or (f" The columns are {listed(list(names))}." if names else "")
    return Invalid("unknown_column", f"There is no column {name!r}.{hint}", field=field)


def loosely(name: str) -> str:
    """What names that match have in common. A scored file puts an apostrophe before a name such as @time."""
    return _LOOSE.sub("", unicodedata.normalize("NFC", name)).casefold()


def words_of(name: str) -> list[str]:
    """In lower case, whether the name is in snake case or in camel case."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def match_label(wanted: Label, labels: Sequence[Label]) -> int | None:
    """The index of the label that a request means: "1" means 1, and "YES" means "yes" unless both exist."""
    exact = [index for index, label in enumerate(labels) if label == wanted]
    matches = exact or [index for index, label in enumerate(labels) if _as_typed(label) == _as_typed(wanted)]
    return matches[0] if len(matches) == 1 else None


def _as_typed(label: Label) -> str:
    return unicodedata.normalize("NFC", _plain(label)).strip().casefold()


def _plain(label: Label) -> str:
    whole = isinstance(label, float) and label.is_integer()
    return str(label).lower() if isinstance(label, bool) else str(int(label) if whole else label)
