"""Rating tables and scorecards."""

from pydantic import Field

from app.spec.base import Label, Strict
from app.spec.results import Result


class CardItem(Result):
    term: str = Field(examples=["area=A"])
    input: str = Field(description="A row takes one item of each input. Those of an interaction are joined by `:`.")
    level: Label = Field(description="`(missing)` is for an empty value, and `(unseen)` for a label that is new.")
    share: float | None = Field(description="Of the training rows' exposure, or without one of their weight.")


class Relativity(CardItem):
    relativity: float | None = Field(description="Against the input's level of most exposure.")
    low: float | None
    high: float | None


class RatingTable(Result):
    base: float | None = Field(description="Times a row's relativities, it is the prediction for a unit of exposure.")
    items: list[Relativity]


class PointsItem(CardItem):
    rate: float | None = Field(description="The share of the positive class in the training rows at this level.")
    points: int = Field(description="Against the input's commonest level.")


class Rounding(Strict):
    """How far the probability that a row's points stand for is from the model's own, over the training rows."""

    mean: float
    max: float


class Scorecard(Result):
    base: int = Field(description="Plus a row's points from each input, it is the `points` of `/predict`.")
    rounding: Rounding
    items: list[PointsItem]
