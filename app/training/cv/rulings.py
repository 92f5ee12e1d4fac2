"""Settles what a plan left open until its training rows were known.

A ruling takes a plan and returns it with other candidates, as many as it likes. If the user should hear of it, it
adds a notice to `plan.rulings`. It rules once for the model, and every fold follows it.
"""

from collections.abc import Callable
from dataclasses import replace

from app.progress import no_tick
from app.spec.training import CvSpec
from app.training.candidate import Candidate, changed
from app.training.cv.auto_penalty import revise_penalty, rule_on_penalty
from app.training.cv.driver import FoldDriver
from app.training.cv.experiment import Rows, set_up, with_coefficients_counted
from app.training.cv.final import fit_final
from app.training.cv.large_labels import note_known_levels, rule_on_large_labels
from app.training.cv.options import by_option
from app.training.cv.select import Tuning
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
    if plan.candidates[0].option is None:
        return _by_every_ruling(plan, rows)
    groups = by_option(plan.candidates, range(len(plan.candidates)))
    ruled = [_rule_on_option(plan, [plan.candidates[index] for index in group], rows) for group in groups]
    return replace(plan, candidates=[candidate for of_option in ruled for candidate in of_option])


def _by_every_ruling(plan: Plan, rows: Rows) -> Plan:
    for ruling in RULINGS:
        plan = ruling(plan, rows)
    return plan


def _rule_on_option(plan: Plan, candidates: list[Candidate], rows: Rows) -> list[Candidate]:
    """As if it had been the request."""
    option = candidates[0].option
    assert option is not None
    alone = replace(plan, request=changed(option.request, cv=plan.request.cv), candidates=candidates)
    alone = _by_every_ruling(alone, rows)
    if plan.n_options > 1:
        alone = _with_ridge_if_separated(alone, rows)
    option = replace(option, request=alone.request, rulings=alone.rulings)
    return [replace(candidate, option=option) for candidate in alone.candidates]


def _with_ridge_if_separated(plan: Plan, rows: Rows) -> Plan:
    """Before options are compared, since a separated fit would lose by its overconfidence and never get its ridge."""
    candidate = plan.candidates[0]
    loss = candidate.spec.loss
    if not candidate.trying_without_penalty or not (loss and loss.separation):
        return plan
    unfolded = replace(plan, request=changed(plan.request, cv=CvSpec(type="none")), candidates=[candidate])
    experiment = set_up(unfolded, rows)
    final = fit_final(Tuning(experiment, [FoldDriver(experiment, candidate, rows.source)]), no_tick)
    return revise_penalty(plan, [(candidate, final.fit)]) or plan
