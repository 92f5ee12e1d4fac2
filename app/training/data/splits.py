"""Divides the usable rows into training, validation and test rows."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from app.compute.arrays import Bools, Ints
from app.compute.distinct import distinct_values
from app.compute.resampling import hold_out_at_random, hold_out_last
from app.errors import Invalid, Notice, suggest
from app.features.encoding import spell
from app.features.frame import Labels, Source, is_missing
from app.spec.base import Label
from app.spec.columns import Profiles, match_label
from app.spec.training import SplitSpec, TrainingSpec
from app.tables.columns.dates import SECONDS_A_DAY
from app.training.data.copies import groups_among
from app.training.data.observations import Observations, read_labels

_TRUTH = {"t": True, "f": False, "1": True, "0": False}
_FAR = 1.5
"""The ratio between a share and the one that was asked for, beyond which it is reported."""


@dataclass(frozen=True)
class Split:
    train: Bools
    validation: Bools
    test: Bools

    @classmethod
    def all_training(cls, rows: Bools) -> "Split":
        nothing = np.zeros_like(rows)
        return cls(rows, nothing, nothing)

    def among(self, rows: Bools) -> "Split":
        return Split(self.train & rows, self.validation & rows, self.test & rows)


def split_rows(source: Source, spec: SplitSpec | None, seed: int, observed: Observations, profiles: Profiles) -> Split:
    if spec is None:
        test = validation = np.zeros_like(observed.usable)
    elif spec.column is not None:
        test, validation = _by_values(spec, spec.column, profiles[spec.column].type, observed, source)
    else:
        test, validation = _by_fractions(spec, seed, observed, source)
    split = Split(observed.usable & ~test & ~validation, validation, test)
    check_training_rows(split.train, observed)
    return split


def moved_by_ties(spec: SplitSpec | None, split: Split) -> list[Notice]:
    """Rows of one time stay together, so a column of few times cannot be cut near every share."""
    if spec is None or spec.time is None:
        return []
    total = int((split.train | split.validation | split.test).sum())
    moved = []
    for name, fraction, rows in (("test", spec.test, split.test), ("validation", spec.validation, split.validation)):
        if not fraction:
            continue
        asked = round(fraction * total)
        count = int(rows.sum())
        if not asked / _FAR < count < asked * _FAR:
            moved.append(f"the {name} set has {100 * count / total:.3g}% of the rows, not {100 * fraction:.3g}%")
    if not moved:
        return []
    message = f"Rows with the same {spec.time!r} stay together, so {', and '.join(moved)}. Split by a finer time."
    return [Notice(code="uneven_split", message=message, column=spec.time)]


def ranks_of(source: Source, column: str, rows: Bools, field: str, observed: Observations) -> Ints:
    """For each of `rows`, the place of its value among their distinct values, in sort order.

    Rows from a log that did not hold the column were appended in the order of time, and each gets the next place.
    """
    values = source.column(column)
    keys = read_labels(source, column).codes if isinstance(values, Labels) else values
    missing = rows & is_missing(values)
    if not missing.any():
        return distinct_values(keys[rows])[1]
    if column not in observed.unlogged:
        detail = f"Row {missing.argmax()} has no {column!r}, so it cannot be placed. Fill it in or remove the row."
        raise Invalid("missing_value", detail, field=field)
    distinct, known = np.unique(keys[rows & ~missing], return_inverse=True)
    ranks = len(distinct) + np.cumsum(missing[rows]) - 1
    ranks[~missing[rows]] = known
    return ranks


def unlogged_groups(spec: TrainingSpec, observed: Observations) -> list[Notice]:
    names = [*spec.inference.clusters, spec.split and spec.split.group]
    if spec.cv.type != "time_series":
        names.append(spec.cv.column)
    message = (
        "The rows from a prediction log have no {!r}, so each counts as a group of its own. Where several belong "
        "together, held-out scores and standard errors are too hopeful. Append such rows from a file that has it."
    )
    return [
        Notice(code="groups_unknown", message=message.format(name), column=name)
        for name in names
        if name in observed.unlogged
    ]


def _by_fractions(spec: SplitSpec, seed: int, observed: Observations, source: Source) -> tuple[Bools, Bools]:
    random = np.random.default_rng([seed, 0])
    remaining = observed.usable.copy()
    total = int(remaining.sum())
    held = []
    for name, fraction in (("test", spec.test), ("validation", spec.validation)):
        chosen = np.zeros_like(remaining)
        if fraction:
            chosen[remaining] = _hold_out(spec, round(fraction * total), remaining, observed, source, random)
            if not chosen.any():
                whole = f" without dividing a value of {spec.time or spec.group!r}" if spec.time or spec.group else ""
                detail = f"A {name} fraction of {fraction:g} of {total:,} rows leaves the {name} set empty{whole}."
                raise Invalid(
                    "invalid_split", f"{detail} Raise it, or rely on cross-validation.", field=f"split.{name}"
                )
        remaining &= ~chosen
        held.append(chosen)
    return held[0], held[1]


def _hold_out(
    spec: SplitSpec, count: int, among: Bools, observed: Observations, source: Source, random: np.random.Generator
) -> Bools:
    if spec.time is not None:
        return hold_out_last(ranks_of(source, spec.time, among, "split.time", observed), count)
    if spec.group is not None:
        groups = ranks_of(source, spec.group, among, "split.group", observed)
        return hold_out_last(random.permutation(int(groups.max()) + 1)[groups], count)
    size = int(among.sum())
    if observed.copies is None:
        return hold_out_at_random(size, min(count, size - 1), observed.strata(among), random)
    groups, strata = groups_among(observed.copies, among, observed.strata(among))
    n_groups = int(groups.max()) + 1
    return hold_out_at_random(n_groups, min(math.ceil(count * n_groups / size), n_groups - 1), strata, random)[groups]


def _by_values(
    spec: SplitSpec, column: str, column_type: str, observed: Observations, source: Source
) -> tuple[Bools, Bools]:
    labels = read_labels(source, column)
    held = []
    for field, values in (("test_values", spec.test_values), ("validation_values", spec.validation_values)):
        chosen = np.zeros_like(observed.usable)
        for value in values:
            code = match_label(_as_stored(value, column_type), labels.levels)
            matching = observed.usable & (labels.codes == code)
            if not matching.any():
                hint = suggest(spell(value), map(spell, labels.levels[:1000])) if column_type != "datetime" else ""
                detail = f"No row with a target has {value!r} in {column!r}.{hint}"
                raise Invalid("invalid_split", detail, field=f"split.{field}")
            chosen |= matching
        held.append(chosen)
    if (held[0] & held[1]).any():
        raise Invalid("invalid_split", "`test_values` and `validation_values` share a value.", field="split")
    return held[0], held[1]


def _as_stored(value: Label, column_type: str) -> Label:
    if column_type == "boolean":
        return _TRUTH.get(spell(value).lower(), value)
    if column_type != "datetime":
        return value
    try:
        moment = datetime.fromisoformat(spell(value))
    except ValueError:
        raise Invalid("invalid_split", f"{value!r} is not a date such as 2024-01-31.", field="split") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / SECONDS_A_DAY


def check_training_rows(train: Bools, observed: Observations) -> None:
    weights = observed.response.weights
    counted = train if weights is None else train & (weights > 0)
    if not counted.any():
        cause = "every training row has weight 0" if train.any() else f"all {observed.usable.sum():,} are held out"
        raise Invalid("too_few_rows", f"No rows are left to train on: {cause}.", field="split")
    if observed.classes is None:
        return
    y = observed.response.y[counted]
    if y.min() == y.max():
        detail = f"All {len(y):,} training rows have one class, {observed.classes[int(y[0])]!r}, and two are needed."
        raise Invalid("invalid_target", detail, field="target")
