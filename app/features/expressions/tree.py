"""An expression as it is held once its names are found and its kinds are checked."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from app.features.functions import DATE_PARTS
from app.spec.columns import ColumnType

Kind = Literal["number", "condition", "date", "text", "level"]
"""A level is a number that stands as a label, as `C(x)` gives."""
_COLUMN_TYPES: dict[Kind, ColumnType] = {"number": "numeric", "date": "datetime", "condition": "boolean"}


@dataclass(frozen=True)
class Node:
    operation: str
    """`constant`, `column`, or the name of an operator or a function."""
    kind: Kind
    arguments: tuple["Node", ...] = ()
    value: float | str | None = None
    """A constant, a column's name, or the time zone in which a part of a date is taken."""
    depth: int = field(default=1, compare=False)

    def walk(self) -> Iterator["Node"]:
        yield self
        for argument in self.arguments:
            yield from argument.walk()


@dataclass(frozen=True)
class Expression:
    text: str
    """As it was written, which is also the name of the column that it makes."""
    root: Node

    @property
    def kind(self) -> Kind:
        part = DATE_PARTS.get(self.root.operation)
        return "level" if part and part.n_levels else self.root.kind

    @property
    def column_type(self) -> ColumnType:
        return _COLUMN_TYPES.get(self.kind, "categorical")

    @cached_property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(str(node.value) for node in self.root.walk() if node.operation == "column"))

    @cached_property
    def dated(self) -> list[str]:
        """The inputs that it takes a part of the date from."""
        return [str(node.arguments[0].value) for node in self.root.walk() if node.operation in DATE_PARTS]


def bin_names(edges: list[str]) -> list[str]:
    """Each bin includes its upper edge."""
    lows = ["-inf", *edges]
    return [*(f"({low}, {high}]" for low, high in zip(lows, edges, strict=False)), f"({lows[-1]}, inf)"]


def as_operand(name: str) -> str:
    """A column's name as an expression holds it: in backticks, if it needs them."""
    return name if name.isidentifier() else "`" + name.replace("`", "``") + "`"
