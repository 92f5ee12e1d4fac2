"""What the training rows say of a model's rating table or scorecard. `cards/` lays out the tables that it follows."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from app.features.encoding import Stored
from app.spec.cards import Rounding

WholePoints = Annotated[int, Field(gt=-(10**12), lt=10**12)]
"""Small enough for SQL to add up exactly as doubles."""


class StoredPoints(Stored):
    base: WholePoints
    cells: list[WholePoints]
    rounding: Rounding


class StoredCard(Stored):
    """Each list but `bases` has a value for every cell, table after table."""

    bases: list[NonNegativeInt]
    """For each axis, the level that the others are against."""
    shares: list[NonNegativeFloat] | None = None
    """Of the exposure, or of the weight. None where the training rows were no longer at hand."""
    margins: list[NonNegativeFloat | None] | None = None
    """Of a rating table: half the width of each interval, on the scale of z."""
    rates: list[NonNegativeFloat | None] | None = None
    """Of a scorecard: the share of the positive class."""
    points: StoredPoints | None = None
