"""What every fit of one training job shares, and the decisions that are made once for the model."""

import math
from dataclasses import dataclass, replace

import numpy as np

from app.compute.metrics.summary import MetricOptions
from app.compute.resampling import Cells
from app.compute.solvers.choice import uses_moments
from app.errors import Invalid, Notice, suggest
from app.features.encoding import spell
from app.features.frame import Source
from app.features.learning import Learner, Levels
from app.spec.columns import match_label
from app.spec.training import CvSpec, PenaltyType
from app.training.candidate import Candidate, changed
from app.training.data.folds import Scheme, make_scheme
from app.training.data.observations import Observations
from app.training.data.splits import Split
from app.training.lambdas import count_points
from app.training.models.trees import tree_limits
from app.training.plan.metric import metric_options
from app.training.plan.plan import Plan, natural_folds

ROWS_A_COEFFICIENT = 10
NESTED_BUDGET = 5e7
"""Rows × coefficients × candidates, for a smooth loss; `_relative_cost` scales the other kinds."""


@dataclass(frozen=True)
class Experiment:
    """It is pickled when a grid spreads over a cluster."""

    plan: Plan
    rows: Observations
    split: Split
    scheme: Scheme
    """It has folds even when `cv` is `none`, if something needs held-out scores."""
    tuning_options: MetricOptions
    notices: list[Notice]

    @property
    def tuned(self) -> bool:
        return _is_tuned(self.plan)

    @property
    def has_validation(self) -> bool:
        return bool(self.split.validation.any())

    @property
    def reports_cv(self) -> bool:
        return self.plan.spec.cv.type != "none"


def set_up(plan: Plan, rows: Observations, split: Split, source: Source, *, separated: str | None = None) -> Experiment:
    """`separated` says what an unpenalised attempt ran into, which rules `penalty: auto` in favour of ridge."""
    counts = [_count_coefficients(candidate, rows, split, source) for candidate in plan.candidates]
    plan = replace(plan, candidates=[_with_tree_limits(c, int(split.train.sum())) for c in plan.candidates])
    undecided = [count for count, c in zip(counts, plan.candidates, strict=True) if c.spec.penalty.type == "auto"]
    reason = separated or _too_few_rows(max(undecided, default=0), plan, rows, split)
    decision: PenaltyType = "ridge" if reason else "none"
    plan = replace(plan, candidates=[candidate.deciding_auto(decision) for candidate in plan.candidates])
    message = f"A ridge penalty was added and tuned, because {reason}. Set `penalty` to 'none' to fit without one."
    notices = [Notice(code="penalty_added", message=message)] if reason else []

    cv, validated = plan.spec.cv, bool(split.validation.any())
    if cv.type != "none":
        by_default = cv.type != "loo" and not validated and _nesting_is_affordable(plan, counts, split, rows)
        nested = _is_tuned(plan) and (by_default if cv.nested is None else cv.nested)
    else:
        nested = False
        if not validated and _needs_held_out_scores(plan):
            kind, column = natural_folds(plan.spec.split, plan.target)
            cv = CvSpec.model_validate({"type": kind, "column": column})
    scheme = make_scheme(cv, plan.spec.seed, rows, split, source, nested=nested)
    return Experiment(plan, rows, split, scheme, _tuning_options(plan, rows, split), notices)


def _with_tree_limits(candidate: Candidate, n_rows: int) -> Candidate:
    """Folds get the limits of the final tree, so that they score the same kind of model."""
    model = candidate.spec.model
    if model.type not in ("tree", "forest"):
        return candidate
    max_depth, min_leaf_rows = tree_limits(model, n_rows)
    model = changed(model, max_depth=max_depth, min_leaf_rows=min_leaf_rows)
    return replace(candidate, spec=changed(candidate.spec, model=model))


def _is_tuned(plan: Plan) -> bool:
    return len(plan.candidates) > 1 or count_points(plan.candidates[0].spec.penalty) > 1


def _needs_held_out_scores(plan: Plan) -> bool:
    return _is_tuned(plan) or isinstance(plan.spec.threshold, str) or plan.candidates[0].calibrated


def _count_coefficients(candidate: Candidate, rows: Observations, split: Split, source: Source) -> int:
    """Of the unpenalised model, besides the intercept, from the levels that the training rows have."""
    layout, preprocess = candidate.layout, candidate.spec.preprocess
    slots = []
    if layout.labels:
        learner = Learner(source, preprocess, Cells(split.train.astype(np.int8) - 1, 1), rows.response.weights)
        for variable in layout.labels:
            [levels] = learner.levels(variable, [np.ones(1, bool)], drop_first=True)
            if variable.name in preprocess.reference:
                _check_reference(variable.name, preprocess.reference[variable.name], levels)
            slots.append(len(levels.coding.shares))
    columns = sum(math.prod(slots[index] - (not term.complete) for index in term.labels) for term in layout.terms)
    return columns * max(1, (rows.n_classes or 1) - 1)


def _check_reference(name: str, wanted: bool | float | str, levels: Levels) -> None:
    if match_label(wanted, levels.names) not in levels.kept.tolist():
        hint = suggest(spell(wanted), [spell(levels.names[index]) for index in levels.kept])
        detail = f"No training row has the level {wanted!r} in {name!r}.{hint}"
        raise Invalid("unknown_level", detail, field="preprocess.reference")


def _too_few_rows(coefficients: int, plan: Plan, rows: Observations, split: Split) -> str | None:
    counted = split.train if rows.response.weights is None else rows.response.weights[split.train]
    n_rows = counted.sum() if plan.spec.weight_type == "frequency" else np.count_nonzero(counted)
    if n_rows >= ROWS_A_COEFFICIENT * coefficients:
        return None
    return f"{n_rows:,.0f} training rows are fewer than {ROWS_A_COEFFICIENT} for each of {coefficients:,} coefficients"


def _nesting_is_affordable(plan: Plan, counts: list[int], split: Split, rows: Observations) -> bool:
    n_rows = int(split.train.sum())
    work = sum(
        n_rows * (count + 1) * count_points(candidate.spec.penalty) * _relative_cost(candidate, n_rows, count, rows)
        for candidate, count in zip(plan.candidates, counts, strict=True)
    )
    return work <= NESTED_BUDGET


def _relative_cost(candidate: Candidate, n_rows: int, coefficients: int, rows: Observations) -> float:
    if not candidate.linear:
        return 100 if candidate.spec.model.type == "tree" else 1000
    loss = candidate.loss(rows.n_classes)
    if not loss.smooth or candidate.spec.solver.type != "auto":
        return 100
    return 0.1 if uses_moments(loss, n_rows, coefficients + 1) else 1


def _tuning_options(plan: Plan, rows: Observations, split: Split) -> MetricOptions:
    """One yardstick for all candidates. A Huber delta that each fit estimates for itself comes from y instead."""
    spec, delta = plan.candidates[0].spec, None
    if plan.metric == "huber" and spec.model.loss == "huber" and spec.model.delta is None:
        y = rows.response.y[split.train]
        delta = float(1.345 * np.median(np.abs(y - np.median(y))) / 0.6745) or None
    threshold = None if isinstance(spec.threshold, str) else spec.threshold
    return metric_options(spec, rows.classes, threshold, delta)
