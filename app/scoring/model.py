"""A model is data: this is all that serving needs, and what an export holds."""

from typing import Literal

from pydantic import Field

from app.features.encoding import Encoding, Stored
from app.scoring.predictors.forest import Forest
from app.scoring.predictors.linear import Linear
from app.scoring.predictors.network import Network
from app.spec.base import Label
from app.spec.columns import ColumnSchema
from app.spec.training import Task

StoredPredictor = Linear | Forest | Network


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
    predictor: StoredPredictor = Field(discriminator="type")

    @property
    def n_classes(self) -> int | None:
        return None if self.classes is None else len(self.classes)
