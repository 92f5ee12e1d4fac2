"""`monotone`: which terms may move the prediction one way only."""

from app.features.encoding import Factor, Term
from app.features.expressions.source import Expressions, inputs_behind
from app.features.functions import MISSING_FLAG
from app.features.layout import Layout
from app.training.candidate import SettledSpec, clash

_SIGNS = {"increasing": 1, "decreasing": -1}


def directions(spec: SettledSpec, layout: Layout) -> dict[Term, int]:
    """1 or -1, for the terms that are a monotone input itself."""
    return {
        _plain_term(index): _SIGNS[spec.monotone[variable.column]]
        for index, variable in enumerate(layout.numbers)
        if variable.column in spec.monotone and variable.part is None
    }


def check_monotone(spec: SettledSpec, layout: Layout, expressions: Expressions, n_classes: int | None) -> None:
    """The promise is about the whole prediction, so an input may reach it by no other way than its own term."""
    if spec.monotone and n_classes not in (None, 2):
        raise clash("monotone", f"`monotone` needs a number or two classes to predict, and there are {n_classes}")
    held = directions(spec, layout)
    for name in spec.monotone:
        made_from_it = [
            term
            for term, columns in zip(layout.terms, layout.term_columns, strict=True)
            if name in inputs_behind(columns, expressions) and not _is_flag(term)
        ]
        if not made_from_it:
            raise clash("monotone", f"{name!r} is not a feature. Add it to `features`, or take it out of `monotone`")
        if any(label.name == name for label in layout.labels):
            raise clash("monotone", f"{name!r} gives labels, which have no order. `monotone` is for numbers and dates")
        if any(term not in held for term in made_from_it):
            way_out = "List it in `features` as it is, and in no expression, power or product"
            raise clash("monotone", f"{name!r} cannot be held monotone while other terms are made from it. {way_out}")


def _plain_term(variable: int) -> Term:
    return Term(factors=(Factor(variable=variable),))


def _is_flag(term: Term) -> bool:
    return any(factor.function == MISSING_FLAG for factor in term.factors)
