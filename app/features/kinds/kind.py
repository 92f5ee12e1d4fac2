"""What a kind of term with named columns gives: its base columns, and each fold's map to its model columns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

from app.compute.arrays import Floats, Ints
from app.compute.design.groups import Group
from app.compute.resampling import Cells
from app.features.encoding import Term, Variable
from app.features.frame import Source
from app.features.variables import SlotMap, Variables
from app.spec.training import Preprocess

Held = TypeVar("Held", bound=Group)


@dataclass(frozen=True)
class TrainingTable:
    """What terms learn from. A fold is a mask of its training cells, so one reading of a column serves them all."""

    source: Source
    preprocess: Preprocess
    cells: Cells
    weights: Floats | None


class ColumnMap(NamedTuple):
    """The entries of a sparse matrix from a group's columns to model columns, each numbered from 0."""

    rows: Ints
    columns: Ints
    values: Floats
    widths: Ints
    """Each term's number of model columns."""


class Sql(Protocol):
    """Hands out SQL for the parts of a term."""

    def factors(self, term: Term) -> list[str]: ...

    def combined_slot(self, term: Term) -> str: ...

    def slot(self, variable: Variable, slot_map: SlotMap) -> str: ...

    def element(self, values: Sequence[float], index: str) -> str: ...

    def look_up(self, subject: str, branches: Sequence[tuple[str, str]], otherwise: str, sql_type: str) -> str: ...


class Columns(ABC, Generic[Held]):
    """The base columns of like terms, which are one group of each block. It is sent to wherever the blocks are.

    `coefficients` are of the group's own columns. Nothing here may call a kernel, since a server loads no Numba.
    """

    terms: list[Term]
    width: int

    @abstractmethod
    def encode(self, variables: Variables, *, exact: bool) -> Held:
        """`exact` asks for what rounding takes from products too, if the group can hold that."""

    @abstractmethod
    def column_map(self, fold: int) -> ColumnMap:
        """For one of the folds that share these columns. A stored model is a single fold."""

    @abstractmethod
    def effects(self, group: Held, coefficients: Floats, outputs: Ints) -> Floats:
        """(terms, n): each term's part of the score that `outputs` picks for each row."""

    @abstractmethod
    def sql(self, coefficients: list[float], sql: Sql) -> list[str]:
        """The terms' parts of one score."""

    @abstractmethod
    def products(self, group: Held) -> list[tuple[Term, Floats]]:
        """What was computed for each term that may have no finite value, such as the log of -1."""

    @abstractmethod
    def values(self, group: Held, fold: int) -> Floats:
        """(terms, n): a number or a slot for each term, as an additive model takes them. NaN stands for missing."""
