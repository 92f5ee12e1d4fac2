"""The target, weights and offset of every row, and which rows can be used at all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.metrics.scores import Scores
from app.errors import Invalid, Notice, rows_left_out, suggest
from app.features.base_design import Response
from app.features.encoding import Variable, spell
from app.features.frame import Labels, Source, is_missing
from app.features.variables import in_sort_order, labels_of, numbers_of
from app.scoring.scorer import Predicted
from app.spec.base import Label
from app.spec.columns import ColumnProfile, Profiles, match_label
from app.spec.training import TrainingSpec
from app.tables.columns.words import TRUTHS
from app.training.candidate import Candidate
from app.training.data.target import Target


class Grouping(NamedTuple):
    column: str
    of_row: Ints
    """Each row's group, or -1 if that is unknown."""


@dataclass(frozen=True)
class Observations:
    response: Response
    classes: list[Label] | None
    lacking: dict[str, Bools]
    """The rows without the target, and those without each column that some candidate cannot do without."""
    target: str
    kept: Bools
    """By `where`."""
    usable: Bools
    """The rows that some candidate can use."""
    common: Bools | None = None
    """Those that all can, if that is fewer."""
    exposure: Floats | None = None
    """What a prediction under a log link is in proportion to, where that is known."""
    idle: Bools | None = None
    """The rows of weight 0, which take no part whether or not they can be used."""
    clusters: Sequence[Ints] = ()
    """For each column of `inference.cluster`, each usable row's group."""
    groups: Grouping | None = None
    """As the clusters, the split or the folds declare them."""
    stretches: Grouping | None = None
    """Of time, where a column orders the rows."""
    copies: Ints | None = None
    """Where rows are copied far more than chance explains: each usable row's group of copies, and -1 for the rest."""
    unlogged: frozenset[str] = frozenset()
    """The columns that are blank in rows from a prediction log, which did not hold them."""

    def usable_by(self, candidate: Candidate) -> Bools:
        return self.kept & ~np.logical_or.reduce([self.lacking[name] for name in self._needed_by(candidate)])

    def narrowed_to(self, candidate: Candidate) -> "Observations":
        lacking = {name: self.lacking[name] for name in self._needed_by(candidate)}
        return replace(self, lacking=lacking, usable=self.usable_by(candidate), common=None)

    def _needed_by(self, candidate: Candidate) -> list[str]:
        dropping = candidate.spec.preprocess.missing == "drop"
        return [self.target, *(name for name in candidate.layout.columns if dropping and name in self.lacking)]

    @property
    def notices(self) -> list[Notice]:
        counted = self.kept if self.idle is None else self.kept & ~self.idle
        return [_left_out(column, rows, counted) for column, rows in self.lacking.items() if rows.any()]

    @property
    def n_classes(self) -> int | None:
        return None if self.classes is None else len(self.classes)

    @property
    def positive_class(self) -> Label | None:
        return self.classes[1] if self.classes and len(self.classes) == 2 else None

    def strata(self, rows: Bools) -> Ints | None:
        return None if self.classes is None else self.response.y[rows].astype(np.int16)

    def truth(self, rows: Ints) -> tuple[Floats, Floats | None]:
        """The target and weights of some rows, which are ascending. All the rows are not copied."""
        y = self.response.y
        weights = self.response.weights
        if len(rows) == len(y):
            return y, weights
        return y[rows], None if weights is None else weights[rows]

    def scores(self, rows: Ints, predicted: Predicted) -> Scores:
        y, weights = self.truth(rows)
        exposure = None if self.exposure is None else self.exposure[rows]
        return Scores(rows, y, predicted.predicted, weights, predicted.log_odds, exposure)


def read_observations(
    source: Source,
    request: TrainingSpec,
    target: Target,
    candidates: Sequence[Candidate],
    profiles: Profiles,
    *,
    offset_name: str | None,
    kept: Bools | None,
) -> Observations:
    name = target.column
    classes = None
    idle = None if request.weight is None else _read_numbers(source, request.weight) == 0
    if target.task == "classification":
        labels = read_labels(source, name)
        labels = labels if kept is None else replace(labels, codes=np.where(kept, labels.codes, -1))
        y, classes = _class_indices(labels, request.positive_class)
        if request.scorecard and request.positive_class is None and _first_is_the_risk(y, classes):
            y, classes = 1 - y, classes[::-1]
        classes = target.profile.as_given(classes)
    else:
        y = _read_numbers(source, name)
        if idle is not None:
            y = np.where(idle & _out_of_reach(y, target, candidates), np.nan, y)
    kept = np.ones(len(y), bool) if kept is None else kept
    lacking = {name: kept & np.isnan(y)} | _dropped_for_missing(source, candidates, profiles, kept & ~np.isnan(y))
    common = kept & ~np.logical_or.reduce(list(lacking.values()))
    unread = Observations(Response(y), classes, lacking, name, kept, common)
    usable = np.logical_or.reduce([unread.usable_by(each) for each in candidates]) if len(lacking) > 1 else common
    if not common.any():
        detail = "No row has both a target and every feature. Set `preprocess.missing` to 'mean' or 'median'."
        raise Invalid("too_few_rows", detail, field="preprocess.missing")
    if target.log:
        _refuse_rows(usable & (y <= 0), y, f"log({name}) needs values above 0", "target")
        y = np.log(y, out=np.full_like(y, np.nan), where=usable)
    _check_domain(candidates, target, y, usable)
    weights = _read_required(source, request.weight, usable, "weight")
    exposure = _read_required(source, request.exposure, usable, "exposure")
    offset = _read_required(source, offset_name, usable, "offset")
    if (
        exposure is None
        and offset is not None
        and all(each.spec.loss and each.spec.loss.link == "log" for each in candidates)
    ):
        exposure = np.exp(np.minimum(offset, 700))
    if weights is not None:
        _refuse_rows(weights < 0, weights, f"The weights in {request.weight!r} cannot be negative", "weight")
    uneven = (usable != common).any()
    return replace(
        unread,
        response=Response(y, weights, offset),
        usable=usable,
        common=common if uneven else None,
        exposure=exposure,
        idle=idle,
        unlogged=frozenset(name for name, column in profiles.items() if column.left_out and column.n_missing),
    )


def read_labels(source: Source, name: str) -> Labels:
    return in_sort_order(labels_of(Variable(column=name), source.column(name)))


def _refuse_rows(bad: Bools, values: Floats, rule: str, field: str) -> None:
    if bad.any():
        row = int(bad.argmax())
        value = "no value" if np.isnan(values[row]) else f"{values[row]:g}"
        others = f", and {bad.sum() - 1:,} more rows are like it" if bad.sum() > 1 else ""
        raise Invalid("invalid_value", f"{rule}, but row {row} has {value}{others}.", field=field)


def _read_numbers(source: Source, name: str) -> Floats:
    return numbers_of(Variable(column=name), source.column(name))


def _read_required(source: Source, name: str | None, usable: Bools, field: str) -> Floats | None:
    if name is None:
        return None
    values = _read_numbers(source, name)
    _refuse_rows(usable & np.isnan(values), values, f"Every row needs its {field} in {name!r}", field)
    return np.where(usable, values, 0)


def _class_indices(labels: Labels, positive: Label | None) -> tuple[Floats, list[Label]]:
    """Each row's class, or NaN. Of two classes, the positive one is second."""
    present = np.flatnonzero(np.bincount(labels.codes + 1, minlength=len(labels.levels) + 1)[1:])
    classes = [labels.levels[index] for index in present.tolist()]
    if positive is not None:
        place = match_label(positive, classes)
        if place is None:
            hint = suggest(spell(positive), map(spell, classes))
            detail = f"The target has no class {positive!r}; it has {classes}.{hint}"
            raise Invalid("unknown_class", detail, field="positive_class")
        if place == 0:
            present, classes = present[::-1], classes[::-1]
    # The extra place is where the code -1 of a missing label lands.
    indices = np.full(len(labels.levels) + 1, np.nan)
    indices[present] = np.arange(len(present))
    return indices[labels.codes], classes


def _first_is_the_risk(y: Floats, classes: list[Label]) -> bool:
    """Of two words other than yes and no, the rarer is. By sort order, "good" would be the risk beside "bad"."""
    worded = all(isinstance(each, str) and each.casefold() not in TRUTHS for each in classes)
    return worded and len(classes) == 2 and bool(np.nanmean(y) > 0.5)


def _dropped_for_missing(
    source: Source, candidates: Sequence[Candidate], profiles: Profiles, labelled: Bools
) -> dict[str, Bools]:
    policies = {
        (name, candidate.spec.preprocess.missing): None
        for candidate in candidates
        if candidate.spec.preprocess.missing in ("drop", "error")
        for name in candidate.layout.columns
        if profiles[name].n_missing and not _blank_is_a_level(profiles[name], candidate)
    }
    dropped = {}
    for name, policy in policies:
        dropped[name] = labelled & is_missing(source.column(name))
        if policy == "error" and dropped[name].any():
            raise Invalid(
                "missing_value",
                f"{name!r} has no value in row {dropped[name].argmax()} ({dropped[name].sum():,} such rows in all), "
                "and `preprocess.missing` is 'error'. Fill them in, or choose 'mean', 'median' or 'drop'.",
                field="preprocess.missing",
            )
    return dropped


def _blank_is_a_level(column: ColumnProfile, candidate: Candidate) -> bool:
    """A flag's blank is an answer, unless a term takes the flag as a number."""
    return column.is_flag and all(number.column != column.name for number in candidate.layout.numbers)


def _out_of_reach(y: Floats, target: Target, candidates: Sequence[Candidate]) -> Bools:
    """The values that have no log or no loss. A row of weight 0 may hold one, and then counts as having no target."""
    if target.log:
        return y <= 0
    domains = {candidate.spec.loss.domain for candidate in candidates if candidate.spec.loss}
    return np.logical_or.reduce([np.isnan(y), *(domain.excludes(y) for domain in domains)])


def _check_domain(candidates: Sequence[Candidate], target: Target, y: Floats, usable: Bools) -> None:
    losses = (candidate.spec.loss for candidate in candidates)
    for name, domain in dict.fromkeys((loss.name, loss.domain) for loss in losses if loss):
        rule = f"The {name} loss needs {target.text!r} to be {domain.rule}"
        _refuse_rows(usable & domain.excludes(y), y, rule, "model.loss")
        if domain.needs_positive and not (y[usable] > 0).any():
            detail = f"The {name} loss needs some value above 0, and {target.text!r} is 0 in every row."
            raise Invalid("invalid_value", detail, field="model.loss")


def _left_out(column: str, rows: Bools, counted: Bools) -> Notice:
    count = int(rows.sum())
    message = f"{count:,} {'row has' if count == 1 else 'rows have'} no {column!r} and took no part in this model."
    share = np.count_nonzero(rows & counted) / max(int(counted.sum()), 1)
    return rows_left_out(message, column, np.flatnonzero(rows), share)
