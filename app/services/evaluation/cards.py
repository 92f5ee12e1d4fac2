"""A model's rating table or scorecard. Each function checks the model, and gives the work for a child process."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from app.errors import Invalid
from app.scoring.cards.card import Card
from app.scoring.cards.items import rating_table, scorecard
from app.scoring.cards.measuring import FittedRows, measure_rating
from app.services.context import Context, table_limits
from app.services.evaluation.stored_model import Storage, StoredModel, stored_model
from app.services.models import documents, registry
from app.spec.cards import RatingTable, Scorecard


def prepare_scorecard(context: Context, ref: str) -> Callable[[], Scorecard]:
    card = Card(documents.load_scoring_model(context, registry.find_ready(context, ref)))
    stored = card.model.card
    if stored is None or stored.points is None:
        example = '{"points": 600, "odds": 50, "double": 20}'
        raise Invalid("wrong_task", f"This model has no points. Train one of two classes with `scorecard`: {example}.")
    return partial(scorecard, card, stored)


def prepare_rating_table(context: Context, ref: str, scratch: Path) -> Callable[[], RatingTable]:
    ready = registry.find_ready(context, ref)
    subject = stored_model(context, ready, documents.load_report(context, ready))
    card = Card(subject.model)
    if card.predictor.link != "log":
        way_out = "Train with a loss such as 'poisson', 'gamma' or 'tweedie'"
        raise Invalid("wrong_task", f"Effects multiply only under a log link, which this model lacks. {way_out}.")
    if subject.model.card:
        return partial(rating_table, card, subject.model.card)
    storage = Storage(context.files, scratch, table_limits(context.settings))
    return partial(_measured_now, card, subject, storage)


def _measured_now(card: Card, subject: StoredModel, storage: Storage) -> RatingTable:
    """For a model that was stored without its card."""
    from app.services.models.covariance import read_covariance

    rows = None
    if subject.training and (scores := subject.train_scores(storage)):
        rows = FittedRows(scores, partial(storage.rows(subject.training).frames, subject.model.inputs))
    covariance = read_covariance(storage.files, subject.covariance) if subject.covariance else None
    return rating_table(card, measure_rating(card, rows, subject.report, covariance))
