"""The effects that a model's reply lists."""

from statistics import fmean

from app.features.kinds.compact import CompactTerm
from app.scoring.effects.additive import summaries
from app.scoring.model import Model
from app.scoring.predictors.additive import Additive
from app.spec.results import Effect


def listed_effects(model: Model) -> list[Effect]:
    """An additive model's curves and pairs, and any compact terms, strongest first."""
    effects = summaries(model) if isinstance(model.predictor, Additive) else []
    effects += map(_summary, model.predictor.compact_terms)
    return sorted(effects, key=lambda effect: -(effect.importance or 0))


def _summary(term: CompactTerm) -> Effect:
    items = term.effect_items(None, slice(0))
    importance = fmean(item.importance or 0 for item in items)
    return Effect(term=term.name, axes=items[0].axes, inputs=items[0].inputs, importance=importance, edf=items[0].edf)
