"""A model's effects, as tables."""

from app.errors import NotFound
from app.scoring.effects.additive import additive_items
from app.scoring.effects.linear import LinearTables, SampledRows
from app.scoring.predictors.additive import Additive
from app.scoring.predictors.base import LinkedPredictor
from app.scoring.scorer import Scorer
from app.scoring.what_if import WhatIf
from app.services.evaluation.scored_model import ScoredModel
from app.services.evaluation.training_sample import has_its_dataset, training_sample
from app.spec.columns import find_column
from app.spec.effects import EffectItem, Effects, EffectsQuery

_MOST_ROWS = 20_000
_MOST_VALUES = 2_000_000
_LEAST_ROWS = 100


def effects_of(scored: ScoredModel, query: EffectsQuery) -> Effects:
    predictor = scored.scoring.predictor
    if not isinstance(predictor, LinkedPredictor):
        detail = f"The model {scored.model.id} is not a sum of effects. Train one with `model` set to 'additive'."
        raise NotFound("not_recorded", detail)
    if isinstance(predictor, Additive):
        bases, items = predictor.bases, additive_items(scored.scoring, scored.report.spec.inference.confidence)
    else:
        bases, items = _of_linear_model(scored)
    for term in predictor.compact:
        bases = [base + mean for base, mean in zip(bases, term.means, strict=True)]
        items += term.effect_items(scored.scoring.classes, query.page)
    if query.term is not None:
        term_name = find_column(query.term, {item.term for item in items}, "term")
        items = [item for item in items if item.term == term_name]
    return Effects(
        link=predictor.link,
        base=bases[0] if len(bases) == 1 else bases,
        calibration=predictor.calibration,
        items=sorted(items, key=lambda item: -(item.importance or 0)),
    )


def _of_linear_model(scored: ScoredModel) -> tuple[list[float], list[EffectItem]]:
    scorer = Scorer(scored.scoring)
    tables = LinearTables(scorer)
    bases = tables.bases().tolist()
    sample = None
    if scorer.encoder.terms and has_its_dataset(scored):
        affordable = _MOST_VALUES // (len(scorer.encoder.terms) * len(bases))
        inputs, scores = training_sample(scored, min(max(affordable, _LEAST_ROWS), _MOST_ROWS))
        sample = SampledRows(WhatIf(scorer, inputs, len(scores.rows)).unchanged(), scores.weights_or_ones)
    return bases, tables.items(sample)
