"""Gives a model its scorecard or its rating table, while the training rows are at hand."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from app.compute.metrics.scores import Scores
from app.errors import Invalid
from app.features.frame import Frame, Source
from app.scoring.cards.card import Card
from app.scoring.cards.measuring import FittedRows, measure_points, measure_rating
from app.scoring.model import Model
from app.scoring.stored_card import StoredCard
from app.spec.results import ModelReport

if TYPE_CHECKING:
    from app.compute.inference.coefficients import JointCovariance


def stored_card(
    model: Model, report: ModelReport, train: Scores, source: Source, covariance: "JointCovariance | None"
) -> StoredCard | None:
    # It takes a column to count a block's rows.
    names = [column.name for column in model.inputs or [model.target]]
    rows = FittedRows(train, partial(_frames, source, names, train.rows[-1]))
    if report.spec.scorecard:
        return measure_points(Card(model), rows, report.spec.scorecard)
    if model.predictor.output_link(model.n_classes) != "log":
        return None
    try:
        card = Card(model)
    except Invalid:
        return None
    return measure_rating(card, rows, report, covariance)


def _frames(source: Source, names: list[str], last_row: int) -> Iterator[Frame]:
    row = 0
    while row <= last_row:
        _, frame = source.block_at(row, names)
        yield frame
        row += len(frame[names[0]])
