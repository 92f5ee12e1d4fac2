"""Settles what a plan left open until its training rows were known.

A ruling takes a plan and returns it with other candidates, as many as it likes. If the user should hear of it, it
adds a notice to `plan.rulings`. It rules once for the model, and every fold follows it.
"""

from collections.abc import Callable
from dataclasses import replace

from app.training.cv.auto_penalty import rule_on_penalty
from app.training.cv.experiment import Rows, with_coefficients_counted
from app.training.cv.large_labels import note_known_levels, rule_on_large_labels
from app.training.models.kinds import kind_of
from app.training.plan.plan import Plan


def _size_for_rows(plan: Plan, rows: Rows) -> Plan:
    n_rows = int(rows.split.train.sum())
    sized = []
    for candidate in plan.candidates:
        model = kind_of(candidate.spec).sized_for(candidate.spec.model, n_rows)
        sized.append(replace(candidate, spec=replace(candidate.spec, model=model)))
    return replace(plan, candidates=sized)


RULINGS: list[Callable[[Plan, Rows], Plan]] = [
    rule_on_large_labels,
    note_known_levels,
    _size_for_rows,
    with_coefficients_counted,
    rule_on_penalty,
]
"""In order. One that changes the kinds of model or their terms belongs before the last three, which depend on them."""


def rule(plan: Plan, rows: Rows) -> Plan:
    for ruling in RULINGS:
        plan = ruling(plan, rows)
    return plan
