"""A model is data: this is all that serving needs, and what an export holds."""

from typing import Literal, Self

import orjson
from pydantic import Field, ValidationError

from app.features.encoding import Encoding, Stored
from app.scoring.predictors.forest import Forest
from app.scoring.predictors.linear import Linear
from app.scoring.predictors.network import Network
from app.scoring.upgrades import upgrade
from app.spec.base import Label
from app.spec.columns import ColumnSchema
from app.spec.training import Task

StoredPredictor = Linear | Forest | Network


class Model(Stored):
    format_version: Literal[1] = 1
    task: Task
    target: ColumnSchema
    smearing: float | None = None
    """Set when the model predicts the log of the target: exp(z) times this is on the target's own scale."""
    classes: list[Label] | None = None
    threshold: float | None = None
    inputs: list[ColumnSchema]
    """In the order of the model's `inputs`, the offset last, with the types that the dataset gave them."""
    offset: str | None = None
    null_intercept: float | None = None
    """With an offset: the intercept of the baseline, which has no other term."""
    weight: ColumnSchema | None = None
    encoding: Encoding
    predictor: StoredPredictor = Field(discriminator="type")

    @classmethod
    def load(cls, text: str) -> Self:
        """From stored JSON of any format. The present one is read directly, which takes half the time."""
        try:
            return cls.model_validate_json(text)
        except ValidationError:
            return cls.model_validate(upgrade(orjson.loads(text)))

    @property
    def n_classes(self) -> int | None:
        return None if self.classes is None else len(self.classes)
