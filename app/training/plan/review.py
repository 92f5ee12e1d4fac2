"""Checks a spec on submission, and decides whether its rows fit in memory."""

from dataclasses import dataclass

from app.compute.solvers.choice import choose
from app.errors import Invalid
from app.spec.columns import TableProfile
from app.spec.training import TrainingSpec
from app.training.candidate import Candidate
from app.training.outcome import Budget
from app.training.plan.plan import Plan, make_plan

# The target, folds, scores and the temporaries of metrics stay in memory in every mode.
_BYTES_A_ROW = 64
_AT_REST = 200 * 2**20
"""The interpreter, its libraries, and the blocks that are being read."""
_HEADROOM = 0.8


@dataclass(frozen=True)
class Review:
    plan: Plan
    streamed: bool


def review(spec: TrainingSpec, table: TableProfile, budget: Budget) -> Review:
    plan = make_plan(spec, table, budget.max_terms)
    needs = [_memory_needed(plan, candidate, budget) for candidate in plan.candidates]
    return Review(plan, streamed=_AT_REST + max(needs) > _HEADROOM * budget.memory)


def _memory_needed(plan: Plan, candidate: Candidate, budget: Budget) -> int:
    layout, spec, n_rows = candidate.layout, candidate.spec, plan.n_rows
    blocks = n_rows * sum(4 if term.labels and not term.factors else 8 for term in layout.terms)
    if candidate.linear:
        loss = candidate.loss(plan.target.profile.n_unique)
        l1 = bool(spec.penalty.l1_ratio or spec.penalty.l1)
        l2 = candidate.penalised and spec.penalty.l1_ratio != 1
        choice = choose(loss, spec.solver.type, n_rows=n_rows, n_columns=layout.width + 1, l1=l1, l2=l2)
        method, needs_rows, working = f"The {choice.name} solver", choice.needs_rows, choice.memory
    else:
        method, needs_rows, working = f"A {spec.model.type}", True, 3 * 8 * n_rows * layout.width
    outputs = plan.target.profile.n_unique if plan.target.task == "classification" else 1
    working += n_rows * (_BYTES_A_ROW + 16 * (spec.cv.repeats * max(outputs - 1, 1) - 1))
    if needs_rows and _AT_REST + working > budget.memory:
        raise Invalid(
            "not_enough_memory",
            f"{method} needs all {n_rows:,} rows at hand, about {(_AT_REST + working) / 2**20:,.0f} MiB, and a job "
            f"may use {budget.memory / 2**20:,.0f} MiB. Raise BETAHAT_JOB_MEMORY, or use a linear model with a "
            "smooth loss and the default solver, which streams.",
            field="model",
        )
    return blocks + working
