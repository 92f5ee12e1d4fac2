"""Checks a spec on submission, and decides whether its rows fit in memory."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from app.errors import Invalid
from app.features.frame import Source
from app.spec.columns import TableProfile
from app.spec.training import TrainingSpec
from app.training.candidate import Candidate
from app.training.models.kinds import kind_of
from app.training.plan.derived import Derived, derive, parse_spec, refuse_long_lists
from app.training.plan.plan import Plan, make_plan

# The target, folds, scores and the temporaries of metrics stay in memory in every mode.
_BYTES_A_ROW = 64
_AT_REST = 200 * 2**20
"""The interpreter, its libraries, and the blocks that are being read."""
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
    if not parse_spec(spec, table).needs_rows:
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
    needed = max(_memory_needed(plan, candidate, budget) for candidate in plan.candidates)
    return Review(plan, streamed=_AT_REST + needed > _HEADROOM * budget.memory)


def _memory_needed(plan: Plan, candidate: Candidate, budget: Budget) -> int:
    n_rows = plan.n_rows
    n_classes = plan.target.n_classes
    needs = kind_of(candidate.spec).needs(candidate, n_rows, n_classes)
    scores_a_row = plan.request.cv.repeats * (n_classes - 1 if n_classes else 1)
    working = needs.memory + n_rows * (_BYTES_A_ROW + 16 * (scores_a_row - 1))
    if needs.all_rows and _AT_REST + working > budget.memory:
        raise Invalid(
            "not_enough_memory",
            f"{needs.method} needs all {n_rows:,} rows at hand, about {(_AT_REST + working) / 2**20:,.0f} MiB, and "
            f"a job may use {budget.memory / 2**20:,.0f} MiB. Raise BETAHAT_JOB_MEMORY, or use a linear model with a "
            "smooth loss and the default solver, which streams.",
            field="model",
        )
    blocks = n_rows * sum(4 if term.labels and not term.factors else 8 for term in candidate.layout.terms)
    return blocks + working
