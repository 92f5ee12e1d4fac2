"""Checks a spec on submission, and decides whether its rows fit in memory."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from app.errors import Invalid
from app.features.frame import Source
from app.spec.columns import TableProfile
from app.spec.training import TrainingSpec
from app.training.plan.derived import Derived, derive, parse_spec, refuse_long_lists
from app.training.plan.memory import block_memory, working_memory
from app.training.plan.plan import Plan, make_plan

_HEADROOM = 0.8


@dataclass(frozen=True)
class Budget:
    memory: int = 4 * 2**30
    max_terms: int = 50_000


@dataclass(frozen=True)
class Review:
    plan: Plan
    streamed: bool


def check_spec(spec: TrainingSpec, table: TableProfile, budget: Budget) -> None:
    """Refuses what can be refused without reading a row."""
    refuse_long_lists(spec, budget.max_terms)
    if not parse_spec(spec, table).needs_rows and table.n_profiled is None:
        _review(make_plan(spec, table.n_rows, Derived(table), budget.max_terms), budget)


def review(
    spec: TrainingSpec, table: TableProfile, budget: Budget, open_rows: Callable[[], AbstractContextManager[Source]]
) -> Review:
    """The rows are opened only for a spec that has expressions."""
    parsed = parse_spec(spec, table)
    derived = Derived(table)
    if parsed.needs_rows:
        with open_rows() as source:
            derived = derive(spec, table, parsed, source)
    return _review(make_plan(spec, table.n_rows, derived, budget.max_terms), budget)


def _review(plan: Plan, budget: Budget) -> Review:
    needs, working = working_memory(plan)
    if working > budget.memory:
        way_out = "use fewer rows, features, classes or repeats"
        if needs.all_rows:
            way_out = "use a linear model with a smooth loss and the default solver, which streams"
        raise Invalid(
            "not_enough_memory",
            f"{needs.method} needs about {working / 2**20:,.0f} MiB for these {plan.n_rows:,} rows, and a job may use "
            f"{budget.memory / 2**20:,.0f} MiB. Raise BETAHAT_JOB_MEMORY, or {way_out}.",
            field="model",
        )
    return Review(plan, streamed=working + block_memory(plan) > _HEADROOM * budget.memory)
