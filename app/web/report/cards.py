"""The report's rating table or scorecard."""

from dataclasses import dataclass

from app.features.encoding import spell
from app.scoring.cards.card import Card
from app.scoring.cards.items import rating_table, scorecard
from app.scoring.model import Model
from app.spec.cards import CardItem, RatingTable, Scorecard
from app.spec.training import ScorecardSpec, TrainingSpec
from app.web.conditions import scored_whole
from app.web.plots.labels import number, ratio
from app.web.report.table import Table

_MOST_ROWS = 500


@dataclass(frozen=True)
class CardSection:
    title: str
    note: str
    table: Table


def card_section(model: Model, spec: TrainingSpec) -> CardSection:
    assert model.card is not None
    if model.points:
        return _of_points(scorecard(Card(model), model.card), spec.scorecard or ScorecardSpec(), scored_whole(spec))
    whole = "exposure" if spec.exposure else scored_whole(spec)
    return _of_relativities(rating_table(Card(model), model.card), spec.inference.confidence, whole)


def _of_points(card: Scorecard, scale: ScorecardSpec, whole: str) -> CardSection:
    note = (
        f"A row starts at {card.base} points, and adds those of its level of each input. {scale.points:g} points stand "
        f"for odds of {scale.odds:g} to 1 against the positive class, and every {scale.double:g} more double them. "
        f"Rounding to whole points moved no training row’s probability by more than {card.rounding.max:.2g}."
    )
    rows = [[*_named(one), _percent(one.rate), str(one.points)] for one in card.items[:_MOST_ROWS]]
    head = ["Input", "Level", f"Share of {whole}", "Positive", "Points"]
    return CardSection("Scorecard", note + _left_out(len(card.items)), Table(head, rows, labels=2))


def _of_relativities(table: RatingTable, confidence: float, whole: str) -> CardSection:
    note = f"The base, {number(table.base, 4)}, times a row’s relativities is its prediction for one unit of exposure."
    head = ["Input", "Level", f"Share of {whole}", "Relativity"]
    shown = table.items[:_MOST_ROWS]
    rows = [[*_named(one), _ratio(one.relativity)] for one in shown]
    if any(one.low is not None for one in shown):
        head.append(f"{confidence * 100:g}% interval")
        for row, one in zip(rows, shown, strict=True):
            row.append("–" if one.low == one.high else f"{_ratio(one.low)} to {_ratio(one.high)}")
    return CardSection("Rating table", note + _left_out(len(table.items)), Table(head, rows, labels=2))


def _named(item: CardItem) -> list[str]:
    return [item.input, spell(item.level), _percent(item.share)]


def _ratio(value: float | None) -> str:
    return "–" if value is None else ratio(value)


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def _left_out(count: int) -> str:
    return f" These are the first {_MOST_ROWS} of {count:,} rows." if count > _MOST_ROWS else ""
