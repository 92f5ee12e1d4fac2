"""What every fit of one training job shares: its rows, its folds and the measure that it is tuned by."""

from dataclasses import dataclass, replace

import numpy as np

from app.compute.arrays import Bools, Ints
from app.compute.metrics.summary import MetricOptions
from app.compute.resampling import Cells
from app.compute.stretches import stretches
from app.errors import Invalid, suggest
from app.features.encoding import Variable, spell
from app.features.expressions.source import inputs_behind
from app.features.frame import Source, is_missing
from app.features.kinds.labels import Levels
from app.features.kinds.levels import LevelTerm
from app.features.learning import Learner
from app.features.variables import numbers_of
from app.spec.base import Label
from app.spec.columns import match_label
from app.spec.training import CvSpec
from app.training.candidate import Candidate
from app.training.data.copies import find_copies
from app.training.data.folds import Scheme, make_scheme
from app.training.data.observations import Grouping, Observations, read_observations
from app.training.data.splits import Split, ranks_of, split_rows
from app.training.lambdas import count_points
from app.training.models.kinds import kind_of
from app.training.models.levels.terms import level_terms
from app.training.models.words.terms import word_terms
from app.training.plan.large_labels import default_folds
from app.training.plan.metric import shared_options
from app.training.plan.plan import Plan
from app.training.plan.resampling import time_order

NESTED_BUDGET = 5e7
"""Rows × coefficients × lambdas × the kind's `relative_cost`, summed over the candidates."""
_COST_OF_WORDS = 20_000
"""A row's share of fitting one column of text."""


@dataclass(frozen=True)
class Rows:
    """The table's rows, and the part that each plays."""

    observed: Observations
    split: Split
    source: Source


@dataclass(frozen=True)
class Experiment:
    """It is pickled when a grid spreads over a cluster."""

    plan: Plan
    observed: Observations
    split: Split
    scheme: Scheme
    """It has folds even when `cv` is `none`, if something needs held-out scores."""
    tuning_options: MetricOptions
    unscored: tuple[int, ...] = ()
    """Rows that tuning trains on, but does not judge by."""

    @property
    def has_validation(self) -> bool:
        return bool(self.split.validation.any())


def read_and_split(plan: Plan, source: Source) -> Rows:
    observed = read_observations(
        source, plan.request, plan.target, plan.candidates, plan.profiles, offset_name=plan.offset, kept=plan.kept
    )
    if names := plan.request.inference.clusters:
        clusters = [_group_of_row(source, name, observed.usable, "inference.cluster", observed) for name in names]
        observed = replace(observed, clusters=clusters)
    observed = replace(observed, groups=_declared_groups(plan, observed, source))
    observed = replace(observed, stretches=_stretches_of_time(plan, observed.usable, source))
    observed = replace(observed, copies=_copies(plan, observed.usable, source))
    return Rows(observed, split_rows(source, plan.request.split, plan.request.seed, observed, plan.profiles), source)


def _copies(plan: Plan, usable: Bools, source: Source) -> Ints | None:
    """By the table's own columns, since a bin or a condition would make rows equal that are not."""
    used = [name for candidate in plan.candidates for name in candidate.layout.columns]
    names = inputs_behind([*used, *filter(None, [plan.offset])], plan.expressions)
    inputs = [plan.profiles[name] for name in names]
    has_words = any(word_terms(candidate.layout) for candidate in plan.candidates)
    return find_copies(source, inputs, plan.profiles[plan.target.column], usable, has_words=has_words)


def _group_of_row(source: Source, name: str, usable: Bools, field: str, observed: Observations) -> Ints:
    codes = np.full(len(usable), -1, np.int32)
    codes[usable] = ranks_of(source, name, usable, field, observed)
    return codes


def set_up(plan: Plan, rows: Rows) -> Experiment:
    """Deals the folds for a plan that has been through its rulings."""
    observed, split = rows.observed, rows.split
    cv = plan.request.cv
    validated = split.validation.any()
    nested = False
    if plan.reports_cv and plan.tuned:
        by_default = cv.type != "loo" and not validated and _nesting_is_affordable(plan, int(split.train.sum()))
        # Options allow for their choice in a cheaper way.
        nested = by_default and plan.n_options == 1 if cv.nested is None else cv.nested
    elif not plan.reports_cv and not validated and _needs_held_out_scores(plan):
        cv_type, column = default_folds(plan.request, plan.target, plan.candidates, plan.profiles)
        cv = CvSpec(type=cv_type, column=column)
    finest = term_to_share_out(plan, cv)
    levels = finest.read(rows.source, split.train).codes[split.train] if finest else None
    scheme = make_scheme(cv, plan.request.seed, observed, split, rows.source, nested=nested, levels=levels)
    return Experiment(plan, observed, split, scheme, _tuning_options(plan, observed, split))


def _stretches_of_time(plan: Plan, usable: Bools, source: Source) -> Grouping | None:
    if (name := time_order(plan.request)) is None:
        return None
    times = numbers_of(Variable(column=name), source.column(name))
    placed = usable & ~np.isnan(times)
    if (found := stretches(times[placed])) is None:
        return None
    codes = np.full(len(usable), -1, np.int8)
    codes[placed] = found
    return Grouping(name, codes)


def term_to_share_out(plan: Plan, cv: CvSpec) -> LevelTerm | None:
    """Random folds each get some rows of each level, of the fixed or random term that has most."""
    if cv.type not in ("kfold", "stratified"):
        return None
    terms = (term for candidate in plan.candidates for term in level_terms(candidate.layout))
    return max(terms, key=lambda term: term.most_levels(plan.profiles), default=None)


def _declared_groups(plan: Plan, observed: Observations, source: Source) -> Grouping | None:
    request = plan.request
    if observed.clusters:
        return min(map(Grouping, request.inference.clusters, observed.clusters), key=lambda way: way.of_row.max())
    if request.split and request.split.group:
        groups = _group_of_row(source, request.split.group, observed.usable, "split.group", observed)
        return Grouping(request.split.group, groups)
    if request.cv.column and request.cv.type == "group":
        placed = observed.usable & ~is_missing(source.column(request.cv.column))
        return Grouping(request.cv.column, _group_of_row(source, request.cv.column, placed, "cv.column", observed))
    return None


def _needs_held_out_scores(plan: Plan) -> bool:
    return plan.tuned or plan.chooses_threshold or plan.candidates[0].spec.calibrated


def with_coefficients_counted(plan: Plan, rows: Rows) -> Plan:
    """Counting reads every column of labels, so it is done only where something depends on it."""
    counted = [
        replace(each, n_coefficients=_count_coefficients(each, rows.observed, rows.split, rows.source))
        if plan.tuned or each.spec.penalty.type == "auto" or each.spec.preprocess.reference
        else each
        for each in plan.candidates
    ]
    return replace(plan, candidates=counted)


def _count_coefficients(candidate: Candidate, observed: Observations, split: Split, source: Source) -> int:
    """Of the unpenalised model, besides the intercept, from the levels that the training rows have."""
    layout = candidate.layout
    preprocess = candidate.spec.preprocess
    n_slots = []
    if layout.labels:
        training = Cells(split.train.astype(np.int8) - 1, 1)
        learner = Learner(source, preprocess, training, observed.response.weights)
        for variable in layout.labels:
            [levels] = learner.levels(variable, [np.ones(1, bool)], drop_first=True)
            if variable.name in preprocess.reference:
                _check_reference(variable.name, preprocess.reference[variable.name], levels)
            n_slots.append(len(levels.coding.shares))
    columns = 0
    for term in layout.terms:
        sizes = [n_slots[index] for index in term.labels]
        columns += int(term.kept(sizes, [0] * len(sizes)).sum()) if sizes else 1
    return columns * (observed.n_classes - 1 if observed.n_classes else 1)


def _check_reference(name: str, wanted: Label, levels: Levels) -> None:
    if match_label(wanted, levels.names) not in levels.kept.tolist():
        hint = suggest(spell(wanted), [spell(levels.names[index]) for index in levels.kept])
        detail = f"No training row has the level {wanted!r} in {name!r}.{hint}"
        raise Invalid("unknown_level", detail, field="preprocess.reference")


def _nesting_is_affordable(plan: Plan, n_rows: int) -> bool:
    work = 0.0
    for candidate in plan.candidates:
        spec, count = candidate.spec, candidate.n_coefficients
        work += n_rows * (count + 1) * count_points(spec.penalty) * kind_of(spec).relative_cost(spec, n_rows, count)
        work += n_rows * _COST_OF_WORDS * len(word_terms(candidate.layout))
    return work <= NESTED_BUDGET


def _tuning_options(plan: Plan, observed: Observations, split: Split) -> MetricOptions:
    """One measure for all candidates. A parameter that each fit estimates for itself comes from y alone instead."""
    specs = [candidate.spec for candidate in plan.candidates]
    options = shared_options(plan.request, specs, observed.classes)
    losses = (spec.loss for spec in specs if spec.loss)
    loss = next((each for each in losses if each.estimated_parameter and each.metric == plan.metric), None)
    if loss is None:
        return options
    y = observed.response.y[split.train]
    centre = np.median(y) if loss.link == "identity" else loss.guess_intercept(y.mean(keepdims=True))
    estimate = loss.estimate(y, np.full_like(y, centre), np.ones_like(y))
    return replace(options, **loss.with_estimate(estimate or 1).metric_parameters())
