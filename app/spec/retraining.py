"""Retraining a model, and how the new version did against the one that it may replace."""

from typing import Annotated, Literal

from pydantic import Field

from app.spec.base import Strict
from app.spec.results import Result
from app.spec.training import NAME_PATTERN, Fraction


class RetrainRequest(Strict):
    dataset: str | None = Field(None, description="By default the newest that has the name of the model's own.")
    promote: Annotated[str, Field(pattern=NAME_PATTERN, max_length=100)] | None = Field(
        None, description="An alias to move to the new version if that wins. Its model is the champion."
    )
    promote_if: Literal["better", "not_worse"] = "better"
    metric: str | None = Field(None, description="By default the champion's `tune.metric`, which follows its loss.")
    confidence: Fraction = 0.95


class Challenge(Result):
    champion: str
    metric: str
    n_new: int | None = Field(None, description="The rows that were not in the champion's dataset.")
    n: int = Field(0, description="The latest of those, on which both were scored. 0 if that could not be done.")
    values: list[float | None] = Field([None, None], description="The champion's, and then this version's.")
    difference: float | None = Field(None, description="The first value less the second.")
    ci: tuple[float, float] | None = None
    better: str | None = Field(None, description="The id of the one that is better beyond chance.")
    promoted: bool = False
