"""How to read a file, and how large it may be."""

import io
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, field_validator

from app.spec.base import Label, Strict
from app.spec.columns import ColumnType

MAX_ORDERED_LEVELS = 10_000
REPLACE = "Once the file is read again, delete the earlier dataset, unless a model or an analysis uses it."
StatedType = ColumnType | list[Label]
"""A list is the levels of a label, in order."""


class ReadOptions(Strict):
    """Whatever is left out is detected."""

    delimiter: str | None = Field(
        None, description="One character, `tab`, or `whitespace` for runs of spaces and tabs."
    )
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark of numbers written as text.")
    encoding: str | None = Field(None, description="Such as `cp1252` or `utf-16`. The default is UTF-8.")
    header: bool | None = Field(None, description="Whether the first row after `skip_rows` names the columns.")
    skip_rows: int | None = Field(None, ge=0, lt=2**31, description="The number of lines above the table.")
    skip_units: int | None = Field(None, ge=0, le=100, description="The number of rows between header and data.")
    skip_footer: int | None = Field(None, ge=0, le=10**6, description="The number of filled rows below the table.")
    sheet: str | Annotated[int, Field(ge=0)] | None = Field(
        None, description="A worksheet's name, or its position from 0."
    )
    date_format: str | None = Field(None, max_length=100, description="Such as `%d/%m/%Y`.")
    year_pivot: int | None = Field(
        None, ge=1, le=9900, description="The earliest year that two digits stand for. The default is 1969."
    )
    fold_case: bool | None = Field(None, description="Whether to merge levels that differ only in case.")
    columns: list[str] | None = Field(None, min_length=1, description="Names for a file with no header.")
    types: dict[str, StatedType] | None = Field(
        None, description="The type to give each named column, or a list of its levels in order."
    )
    na_values: list[Annotated[str, Field(coerce_numbers_to_str=True)]] | None = Field(
        None, description="The words or numbers that mean a missing value."
    )

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str | None) -> str | None:
        if delimiter in ("tab", "\\t"):
            return "\t"
        if delimiter is None or delimiter == "whitespace":
            return delimiter
        if len(delimiter) != 1 or delimiter in '"\r\n\0':
            raise ValueError("Give one character other than a quote or a line break, or `tab`, or `whitespace`.")
        return delimiter

    @field_validator("types", mode="before")
    @classmethod
    def _types_or_levels(cls, types: Any) -> Any:
        for name, stated in types.items() if isinstance(types, dict) else ():
            if isinstance(stated, list) and all(isinstance(level, Label) for level in stated):
                if not 0 < len(stated) == len(set(stated)) <= MAX_ORDERED_LEVELS:
                    raise ValueError(f"List each level of {name!r:.100} once, and at most {MAX_ORDERED_LEVELS:,}.")
            elif stated not in get_args(ColumnType):
                known = ", ".join(get_args(ColumnType))
                raise ValueError(f"Give {name!r:.100} one of the types {known}, or a list of its levels in order.")
        return types

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(f"Unknown encoding {encoding!r}. Try `utf-8`, `cp1252` or `utf-16`.") from None
        return encoding or None


class Rereading(ReadOptions):
    """Options that are left out stay as they were."""

    name: str | None = Field(None, max_length=255, description="The earlier dataset's by default.")
    replace: bool = Field(False, description=REPLACE)


@dataclass(frozen=True)
class TableLimits:
    max_unpacked_bytes: int = 10 * 2**30
    max_columns: int = 20_000
    max_cell_bytes: int = 2**20
    max_json_bytes: int = 64 * 2**20
    max_json_depth: int = 32
