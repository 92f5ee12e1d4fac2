"""The inputs that raise a row's score most above the average row's."""

import math
from typing import Any

import numpy as np

from app.compute.arrays import Floats
from app.features.encoder import Encoded
from app.scoring.explain import Explainer
from app.scoring.model import Model
from app.scoring.requests.screening import Batch
from app.spec.base import Label
from app.spec.columns import ColumnSchema
from app.tables.columns.dates import iso_date

_ROUNDING = 1e-10
"""Of the size of a score's parts. An input at its mean contributes about that little, of either sign."""


def reasons_of(
    model: Model, explainer: Explainer, batch: Batch, encoded: Encoded, predicted: Floats, most: int
) -> list[list[dict[str, Any]]]:
    bases, contributions = _contributions(explainer, encoded, predicted)
    raising = contributions > _ROUNDING * (np.abs(bases) + np.abs(contributions).sum(axis=0))
    strongest = np.argsort(-contributions, axis=0, kind="stable")[:most]

    def reason(place: int, row: int) -> dict[str, Any]:
        column = model.inputs[place]
        value = _as_json(column, batch.value_at(column.name, row))
        return {"input": column.name, "value": value, "contribution": float(contributions[place, row])}

    return [
        [reason(place, row) for place in places if raising[place, row]]
        for row, places in enumerate(strongest.T.tolist())
    ]


def _contributions(explainer: Explainer, encoded: Encoded, predicted: Floats) -> tuple[Floats, Floats]:
    if predicted.ndim == 1:
        return explainer.above_average(encoded, np.zeros(len(predicted), np.intp))
    likeliest, runner_up = np.argsort(-predicted, axis=1, kind="stable").T[:2]
    bases, contributions = explainer.above_average(encoded, likeliest)
    # Without a penalty the first class's score is always 0. What speaks for it is what lowers its rival's.
    if (constant := ~contributions.any(axis=0)).any():
        contributions[:, constant] = -explainer.above_average(encoded, runner_up)[1][:, constant]
    return bases, contributions


def _as_json(column: ColumnSchema, value: Label | None) -> Label | None:
    if not isinstance(value, float):
        return value
    if math.isnan(value):
        return None
    if column.type != "datetime":
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    if not column.spelling.zone:
        return iso_date(value)
    day, _, time = iso_date(value).partition("T")
    return f"{day}T{time or '00:00:00'}Z"
