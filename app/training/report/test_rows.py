"""Scores the test rows with the finished model, exactly as `/predict` would. Nothing else reads them."""

from functools import partial

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.metrics.scores import Scores
from app.errors import Invalid
from app.features.frame import Frame, Source, take_rows
from app.scoring.model import Model
from app.scoring.scorer import Predicted, Scorer
from app.training.data.observations import Observations


def score_rows(model: Model, source: Source, chosen: Bools, observed: Observations) -> Scores:
    names = [column.name for column in model.inputs]
    blocks = source.blocks(names, partial(_predict, Scorer(model)), {"chosen": chosen})
    scored = Predicted.joined([part for part in blocks.map(_itself) if part is not None])
    rows = np.flatnonzero(chosen)
    _refuse_undefined(scored.predicted, rows)
    return observed.scores(rows, scored)


def _predict(scorer: Scorer, frame: Frame, _: int, *, chosen: Bools) -> Predicted | None:
    if not chosen.any():
        return None
    return scorer.predict(take_rows(frame, chosen), int(chosen.sum()))


def _itself(predicted: Predicted | None) -> Predicted | None:
    return predicted


def _refuse_undefined(predicted: Floats, rows: Ints) -> None:
    undefined = ~np.isfinite(predicted.reshape(len(rows), -1)).all(axis=1)
    if undefined.any():
        raise Invalid(
            "invalid_value",
            f"The model has no prediction for row {rows[undefined.argmax()]}: a term is undefined or overflows there, "
            "as the log of a value of 0 or less is. Change the term or the data.",
            field="features",
        )
