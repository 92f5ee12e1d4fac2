"""From a card and its training rows to what is stored: shares, bases, and intervals or points."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from app.compute.arrays import Floats
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import plain
from app.features.expressions.source import with_computed
from app.features.frame import Frame, take_rows
from app.features.variables import Variables
from app.scoring.cards.card import Card
from app.scoring.cards.contrasts import Contrasts
from app.scoring.cards.points import CardPoints
from app.scoring.predictors.additive import Additive
from app.scoring.scorer import Scorer
from app.scoring.stored_card import StoredCard, StoredPoints
from app.spec.cards import Rounding
from app.spec.results import ModelReport
from app.spec.training import ScorecardSpec

if TYPE_CHECKING:
    from app.compute.inference.coefficients import JointCovariance


@dataclass(frozen=True)
class FittedRows:
    scores: Scores
    frames: Callable[[], Iterable[Frame]]
    """The model's inputs in all the rows of the dataset, in order."""

    def encoded(self, scorer: Scorer) -> Iterable[tuple[Variables, Scores]]:
        start = 0
        for frame in self.frames():
            end = start + max(map(len, frame.values()), default=0)
            scores = self.scores.take(slice(*self.scores.rows.searchsorted([start, end])))
            inputs = with_computed(take_rows(frame, scores.rows - start), scorer.model.expressions)
            variables, _ = scorer.read(inputs, len(scores.rows))
            yield scorer.encoder.encode(variables).variables, scores
            start = end


@np.errstate(all="ignore")
def measure_rating(
    card: Card, rows: FittedRows | None, report: ModelReport, covariance: "JointCovariance | None"
) -> StoredCard:
    scorer = Scorer(card.model)
    shares = None if rows is None else _shares(card, _tally(card, scorer, rows)[0])
    bases = _bases(card, shares)
    contrasts = Contrasts(card, scorer, bases)
    margins = None
    if isinstance(card.predictor, Additive):
        margins = contrasts.additive_margins(report.spec.inference.confidence)
    elif covariance is not None:
        margins = contrasts.linear_margins(covariance, report.coefficients)
    return StoredCard(bases=bases, shares=plain(shares), margins=plain(margins))


@np.errstate(all="ignore")
def measure_points(card: Card, rows: FittedRows, scale: ScorecardSpec) -> StoredCard:
    scorer = Scorer(card.model)
    weights, positives = _tally(card, scorer, rows)
    shares = _shares(card, weights)
    bases = _bases(card, shares)
    z, effects = Contrasts(card, scorer, bases).effects()
    at_even_odds, points_a_unit = _line(scale)
    base = round(at_even_odds - points_a_unit * z)
    cells = np.rint(-points_a_unit * effects).astype(np.int64)
    rounding = _rounding(CardPoints(card, base, cells), scale, scorer, rows)
    points = StoredPoints(base=base, cells=cells.tolist(), rounding=rounding)
    return StoredCard(bases=bases, shares=shares.tolist(), rates=plain(positives / weights), points=points)


def _line(scale: ScorecardSpec) -> tuple[float, float]:
    """The points at even odds, and how many are lost with each unit of the positive class's log-odds."""
    points_a_unit = scale.double / math.log(2)
    return scale.points - points_a_unit * math.log(scale.odds), points_a_unit


def _rounding(points: CardPoints, scale: ScorecardSpec, scorer: Scorer, rows: FittedRows) -> Rounding:
    at_even_odds, points_a_unit = _line(scale)
    total = largest = 0.0
    for variables, scores in rows.encoded(scorer):
        probabilities = expit((at_even_odds - points.totals(variables)) / points_a_unit)
        gaps = np.abs(probabilities - scores.predicted)
        total += gaps @ scores.weights_or_ones
        largest = gaps.max(initial=largest)
    return Rounding(mean=total / rows.scores.weights_or_ones.sum(), max=largest)


def _tally(card: Card, scorer: Scorer, rows: FittedRows) -> Floats:
    """(2, cells): the exposure or the weight in each cell, and the weighted total of the target."""
    totals = np.zeros((2, card.n_cells))
    for variables, scores in rows.encoded(scorer):
        weights = scores.weights_or_ones
        amounts = (weights if scores.exposure is None else weights * scores.exposure), weights * scores.actual
        for cells in card.cells(variables):
            for total, amount in zip(totals, amounts, strict=True):
                np.add.at(total, cells, amount)
    return totals


def _shares(card: Card, totals: Floats) -> Floats:
    """Every row is in one cell of each table, so any table has the whole total."""
    return totals / totals[card.tables[0].cells].sum() if card.tables else totals


def _bases(card: Card, shares: Floats | None) -> list[int]:
    """Each axis's level of the largest share."""
    if shares is None:
        return [axis.commonest for axis in card.axes]
    return [int(shares[table.cells].argmax()) for table in card.tables if len(table.axes) == 1]
