"""An additive model's stored tables, under the names of their inputs."""

import numpy as np
from scipy.special import ndtri

from app.features.encoding import Term, flag_of, own_terms
from app.scoring.effects.axes import TableAxis, item_fields
from app.scoring.model import Model
from app.scoring.predictors.additive import Additive, StoredAxis, StoredEffect
from app.spec.effects import EffectItem
from app.spec.results import Effect


def summaries(model: Model) -> list[Effect]:
    assert isinstance(model.predictor, Additive)
    terms = own_terms(model.encoding.terms)
    return [_summary(stored, terms, model) for stored in model.predictor.effects]


def additive_items(model: Model, confidence: float) -> list[EffectItem]:
    assert isinstance(model.predictor, Additive)
    terms = own_terms(model.encoding.terms)
    width = float(ndtri((1 + confidence) / 2))
    items = []
    for stored in model.predictor.effects:
        axes = [_axis(axis, terms[axis.input], model) for axis in stored.axes]
        # Every stored axis ends in a node for a missing value, whether or not it can be reached.
        shape = [_count_known(own, axis) + 1 for own, axis in zip(stored.axes, axes, strict=True)]
        shown = tuple(slice(len(axis.values)) for axis in axes)
        for output, importance in enumerate(stored.importance):
            effect, error, share = (
                np.reshape(values, shape)[shown]
                for values in (stored.effect[output], stored.std_error[output], stored.share)
            )
            items.append(
                EffectItem(
                    **vars(_summary(stored, terms, model)) | {"importance": importance},
                    **item_fields(axes),
                    class_=model.classes[output] if model.classes and len(stored.importance) > 1 else None,
                    effect=effect.tolist(),
                    low=(effect - width * error).tolist(),
                    high=(effect + width * error).tolist(),
                    share=share.tolist(),
                    trend=stored.trend[output] if stored.trend else None,
                )
            )
    return items


def _count_known(stored: StoredAxis, axis: TableAxis) -> int:
    return len(stored.knots or axis.values) if stored.edges is None else len(stored.edges) + 1


def _summary(stored: StoredEffect, terms: list[Term], model: Model) -> Effect:
    encoding = model.encoding
    own = [terms[axis.input] for axis in stored.axes]
    return Effect(
        term=":".join(map(encoding.term_name, own)),
        axes=list(map(encoding.term_name, own)),
        inputs=model.inputs_behind(name for term in own for name in term.inputs(encoding.numbers, encoding.labels)),
        importance=float(np.mean(stored.importance)),
        edf=stored.edf,
    )


def _axis(axis: StoredAxis, term: Term, model: Model) -> TableAxis:
    encoding = model.encoding
    if term.labels:
        return TableAxis.of_label(encoding.labels[term.labels[0]])
    [factor] = term.factors
    dated = term == Term.of_number(factor.variable) and model.is_date(encoding.numbers[factor.variable])
    missing = flag_of(term) in encoding.terms
    if axis.edges is not None:
        return TableAxis.of_steps(np.array(axis.edges), dated=dated, missing=missing)
    return TableAxis.of_number(np.array(axis.knots), dated=dated, missing=missing)
