"""A model is data: this is all that serving needs, and what an export holds."""

from typing import Literal

from pydantic import Field

from app.compute.links import Link
from app.features.encoding import Encoding, Stored
from app.scoring.predictors.forest import Forest
from app.scoring.predictors.network import Network
from app.spec.base import Label
from app.spec.columns import ColumnSchema
from app.spec.training import Task


class IntervalBasis(Stored):
    """A prediction's variance is sigma² (1 + |root @ (1, x - centre)|²), x being the model's columns."""

    sigma: float
    df: float
    centre: list[float]
    root: list[list[float]]


class Linear(Stored):
    """z = intercepts + coefficients @ x + offset, with a row of coefficients for each output."""

    type: Literal["linear"] = "linear"
    link: Link
    intercepts: list[float]
    coefficients: list[list[float]]
    means: list[float]
    """Of each model column over the training rows."""
    calibration: list[tuple[float, float]] | None = None
    """For each output, the slope and intercept that turn z into log-odds."""
    interval: IntervalBasis | None = None


class Model(Stored):
    format_version: Literal[1] = 1
    task: Task
    target: ColumnSchema
    smearing: float | None = None
    """Set when the model predicts the target's log: exp(prediction) times this is on the target's own scale."""
    classes: list[Label] | None = None
    threshold: float | None = None
    inputs: list[ColumnSchema]
    """In the order of the model's `inputs`, the offset last, with the types that the dataset gave them."""
    offset: str | None = None
    weight: ColumnSchema | None = None
    encoding: Encoding
    predictor: Linear | Forest | Network = Field(discriminator="type")
