"""A prediction log's settings, and what its routes return."""

from datetime import datetime
from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from app.errors import Notice
from app.spec.base import Strict
from app.spec.columns import loosely

_FieldName = Annotated[str, Field(min_length=1, max_length=255)]


class LogSettings(Strict):
    key: _FieldName = Field(description="The caller's field that identifies a row, such as `customer`.")
    time: _FieldName | None = Field(None, description="The caller's field that dates a row, in place of the clock.")
    keep_days: float = Field(400, gt=0, le=36_500, description="How long a row is kept, from when it was recorded.")

    @model_validator(mode="after")
    def _two_fields(self) -> Self:
        if self.time and loosely(self.time) == loosely(self.key):
            raise ValueError("`key` and `time` must be different fields")
        return self


class PredictionLog(BaseModel):
    id: str
    name: str = Field(description="The name of the models whose predictions it records.")
    created_at: datetime
    key: str
    time: str | None
    keep_days: float
    n_rows: int = Field(description="The predictions that it holds.")
    n_labelled: int = Field(description="Those of them that have an outcome.")
    n_recorded: int = Field(description="All that it has recorded, with those that have expired.")
    n_dropped: int = Field(description="Predictions that were answered and could not be recorded.")
    n_without_key: int = Field(description="Recorded rows that had no key, and so can get no outcome.")
    n_without_time: int = Field(description="Recorded rows whose `time` was absent or no date. The clock dated them.")


class PostedOutcomes(BaseModel):
    n_matched: int = Field(description="Rows that labelled a prediction, or corrected its label.")
    n_unmatched: int = Field(description="Rows whose key no prediction in the log has. They are not kept.")
    unmatched: list[str | None] = Field(description="The first of those keys.")
    n_blank: int = Field(description="Rows whose target is missing, which change nothing.")
    warnings: list[Notice]
