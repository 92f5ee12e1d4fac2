"""What `scorecard` and steps ask of the rest of a request."""

from collections.abc import Sequence

from app.features.encoding import Term
from app.features.expressions.source import Expressions
from app.features.kinds.levels import LevelTerm
from app.features.layout import Layout
from app.scoring.cards.card import WAY_TO_STEPS, not_in_steps
from app.spec.training import TrainingSpec
from app.training.candidate import Candidate, changed, clash


def with_steps(spec: TrainingSpec) -> TrainingSpec:
    """Steps make a model additive, and a scorecard's model is in steps, wherever the request leaves that open."""
    model = spec.model
    if model.shape == "steps" and "type" not in model.model_fields_set:
        return changed(spec, model=changed(model, type="additive"))
    if spec.scorecard is None or model.type not in ("auto", "additive"):
        return spec
    shape = model.shape if "shape" in model.model_fields_set else "steps"
    return changed(spec, model=changed(model, type="additive", shape=shape))


def check_scorecard(spec: TrainingSpec, candidates: Sequence[Candidate], expressions: Expressions) -> None:
    if spec.scorecard is None:
        return
    if spec.offset or spec.exposure:
        raise clash("scorecard", "Points add up to the whole score, so a scorecard can have no offset")
    for candidate in candidates:
        model, layout = candidate.spec.model, candidate.layout
        if model.type not in ("linear", "additive"):
            raise clash("scorecard", f"A {model.type} model has no points. {WAY_TO_STEPS}")
        unfit = [term.name for term in layout.compact if not isinstance(term, LevelTerm)]
        if model.type == "linear" or model.shape != "steps":
            for text, places in layout.entries.items():
                if any(_slopes(layout.terms[place], layout, expressions) for place in places):
                    unfit.append(text)
        if unfit:
            raise not_in_steps(unfit[0], field="scorecard")


def _slopes(term: Term, layout: Layout, expressions: Expressions) -> bool:
    """Whether it has a number other than a plain condition."""
    for factor in term.factors:
        expression = expressions.get(layout.numbers[factor.variable].column)
        if factor.function or factor.power > 1 or expression is None or expression.kind != "condition":
            return True
    return False
