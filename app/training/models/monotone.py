"""`monotone`: which terms may move the prediction one way only."""

from collections.abc import Sequence

import numpy as np

from app.compute.arrays import Ints
from app.errors import Notice
from app.features.encoding import Term
from app.features.expressions.source import Expressions, inputs_behind
from app.features.functions import MISSING_FLAG
from app.features.kinds.labels import Levels
from app.features.layout import Layout
from app.spec.columns import Profiles
from app.training.candidate import SettledSpec, clash

_SIGNS = {"increasing": 1, "decreasing": -1}


def directions(spec: SettledSpec, layout: Layout) -> dict[Term, int]:
    """1 or -1, for the terms that are a monotone input itself."""
    return {
        Term.of_number(index): _SIGNS[spec.monotone[variable.column]]
        for index, variable in enumerate(layout.numbers)
        if variable.column in spec.monotone and variable.part is None
    }


def label_steps(spec: SettledSpec, layout: Layout, learned: Sequence[Levels]) -> dict[Term, Ints]:
    """For each monotone label, the sign of each step from one slot to the next. Pooled and missing ones are free."""
    steps: dict[Term, Ints] = {}
    for term, name in _held_labels(spec, layout).items():
        levels = learned[term.labels[0]]
        steps[term] = _SIGNS[spec.monotone[name]] * (np.arange(1, len(levels.coding.shares)) < len(levels.kept))
    return steps


def flattened(spec: SettledSpec, name: str) -> Notice:
    message = (
        f"{name!r} is held {spec.monotone[name]}, and the rows go the other way, so its effect is all but flat. "
        "Check the direction, or take it out of `monotone`."
    )
    return Notice(code="flattened", message=message, column=name)


def check_monotone(
    spec: SettledSpec, layout: Layout, expressions: Expressions, profiles: Profiles, n_classes: int | None
) -> None:
    """The promise is about the whole prediction, so an input may reach it by no other way than its own term."""
    if spec.monotone and n_classes not in (None, 2):
        raise clash("monotone", f"`monotone` needs a number or two classes to predict, and there are {n_classes}")
    held = {*directions(spec, layout), *_held_labels(spec, layout)}
    for name in spec.monotone:
        made_from_it = [
            term
            for term, columns in zip(layout.terms, layout.term_columns, strict=True)
            if name in inputs_behind(columns, expressions) and not _is_flag(term)
        ]
        if not made_from_it:
            raise clash("monotone", f"{name!r} is not a feature. Add it to `features`, or take it out of `monotone`")
        if any(label.name == name for label in layout.labels):
            _check_label(spec, name, profiles)
        if any(term not in held for term in made_from_it):
            way_out = "List it in `features` as it is, and in no expression, power or product"
            raise clash("monotone", f"{name!r} cannot be held monotone while other terms are made from it. {way_out}")


def _check_label(spec: SettledSpec, name: str, profiles: Profiles) -> None:
    if not profiles[name].spelling.order:
        way_out = "`monotone` is for numbers, dates, and labels whose levels are listed in the dataset's `types`"
        raise clash("monotone", f"{name!r} gives labels that have no order. {way_out}")
    if spec.model.type != "additive":
        raise clash("monotone", f"Only an additive model can hold a label such as {name!r} monotone")


def _held_labels(spec: SettledSpec, layout: Layout) -> dict[Term, str]:
    return {
        Term(labels=(index,)): label.column
        for index, label in enumerate(layout.labels)
        if label.column in spec.monotone and label.part is None
    }


def _is_flag(term: Term) -> bool:
    return any(factor.function == MISSING_FLAG for factor in term.factors)
