"""A card as the rows of a rating table or a scorecard."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from app.compute.metrics.summary import plain
from app.features.encoding import spell
from app.scoring.cards.card import Card
from app.scoring.cards.contrasts import Contrasts
from app.scoring.scorer import Scorer
from app.scoring.stored_card import StoredCard
from app.spec.cards import PointsItem, RatingTable, Relativity, Scorecard


@np.errstate(over="ignore")
def rating_table(card: Card, stored: StoredCard) -> RatingTable:
    base, effects = Contrasts(card, Scorer(card.model), stored.bases).effects()
    margins = np.array(stored.margins or np.nan, float)
    relativities, lows, highs = (plain(np.exp(z)) for z in (effects, effects - margins, effects + margins))
    items = [
        Relativity(**names, relativity=relativities[cell], low=lows[cell], high=highs[cell])
        for cell, names in _listed(card, stored)
    ]
    return RatingTable(base=plain(np.exp(base)), items=items)


def scorecard(card: Card, stored: StoredCard) -> Scorecard:
    points = stored.points
    assert points is not None
    items = [
        PointsItem(**names, rate=stored.rates[cell] if stored.rates else None, points=points.cells[cell])
        for cell, names in _listed(card, stored)
    ]
    return Scorecard(base=points.base, rounding=points.rounding, items=items)


def _listed(card: Card, stored: StoredCard) -> Iterator[tuple[int, dict[str, Any]]]:
    """The cells that a row can fall in, each with the fields of a `CardItem`."""
    for table in card.tables:
        axes = [card.axes[place] for place in table.axes]
        inputs = ":".join(axis.input for axis in axes)
        for cell, levels in enumerate(itertools.product(*(axis.levels for axis in axes)), table.cells.start):
            words = [spell(level) for level in levels if level is not None]
            if len(words) == len(axes):
                term = ":".join(f"{axis.name}={word}" for axis, word in zip(axes, words, strict=True))
                level = levels[0] if len(axes) == 1 else ":".join(words)
                share = stored.shares[cell] if stored.shares else None
                yield cell, {"term": term, "input": inputs, "level": level, "share": share}
