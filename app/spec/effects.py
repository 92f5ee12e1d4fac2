"""A model as tables that can be read by hand."""

from typing import Literal, cast

from pydantic import Field

from app.compute.links import Link
from app.spec.base import Label, Strict
from app.spec.results import Effect, Result

AxisType = Literal["numeric", "datetime", "categorical", "text"]
AxisValues = list[Label | None]
Numbers = list[float] | list[list[float]]


class EffectsQuery(Strict):
    term: str | None = Field(None, description="Gives only the items of this term.")
    offset: int = Field(0, ge=0, description="How many values to pass over, in each item that has `n_values`.")
    limit: int = Field(100, ge=1, le=10_000, description="The most values to give of each such item.")

    @property
    def page(self) -> slice:
        return slice(self.offset, self.offset + self.limit)


class EffectItem(Effect):
    """A curve or a label has flat lists. A pair has two lists of `values`, and a row for each of the first."""

    class_: Label | None = Field(None, alias="class", description="Beyond two classes, the one whose score it is of.")
    types: list[AxisType] = Field(description="Of each axis. Between the knots of a number or a date, interpolate.")
    values: AxisValues | list[AxisValues] | None = Field(
        description="Knots or levels. A last null stands for a missing number. Null beyond two axes."
    )
    n_values: int | None = Field(
        None, description="Where `values` is one page: how many there are in all.", exclude_if=lambda n: n is None
    )
    effect: Numbers | None = Field(
        description="On the scale of z, and 0 on average over the training rows. A word's is in a typical text."
    )
    low: Numbers | None = None
    high: Numbers | None = None
    share: Numbers | None = Field(None, description="Of the training weight. A row between knots is shared among them.")
    trend: float | None = Field(None, description="The effect of each day beyond a date's first or last knot.")

    def axis_values(self) -> list[AxisValues]:
        return cast("list[AxisValues]", self.values if len(self.types) > 1 else [self.values])


class Effects(Result):
    link: Link = Field(description="From z, which is `base` plus the effects and any offset, to the prediction.")
    base: float | list[float] = Field(description="Beyond two classes, one for each.")
    calibration: list[tuple[float, float]] | None = Field(
        None, description="For a margin loss: the slope and intercept that turn each z into log-odds."
    )
    items: list[EffectItem] = Field(description="Strongest first.")
