"""The target, weights and offset of every row, and which rows can be used at all."""

from dataclasses import dataclass

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.errors import Invalid, Notice, suggest
from app.features.base_design import Response
from app.features.encoding import Variable, spell
from app.features.frame import Labels, Source
from app.features.variables import in_sort_order, labels_of, numbers_of
from app.spec.base import Label
from app.spec.columns import match_label
from app.training.plan.plan import DEVIANCE_LOSSES, Plan

_LISTED_ROWS = 20


@dataclass(frozen=True)
class Observations:
    response: Response
    classes: list[Label] | None
    usable: Bools
    notices: list[Notice]

    @property
    def n_classes(self) -> int | None:
        return None if self.classes is None else len(self.classes)

    def strata(self, rows: Bools) -> Ints | None:
        return None if self.classes is None else self.response.y[rows].astype(np.int16)


def read_rows(plan: Plan, source: Source) -> Observations:
    spec, name = plan.spec, plan.target.column
    classes = None
    if plan.target.task == "classification":
        y, classes = _class_indices(read_labels(source, name), spec.positive_class)
    else:
        y = _read_numbers(source, name)
    lacking = {name: np.isnan(y)} | _dropped_for_missing(plan, source, ~np.isnan(y))
    usable = ~np.logical_or.reduce(list(lacking.values()))
    if not usable.any():
        detail = "No row has both a target and every feature. Set `preprocess.missing` to 'mean' or 'median'."
        raise Invalid("too_few_rows", detail, field="preprocess.missing")
    if plan.target.log:
        refuse_rows(usable & (y <= 0), y, f"log({name}) needs values above 0", "target")
        y = np.log(y, out=np.full_like(y, np.nan), where=usable)
    _check_domain(plan, y, usable)
    weights, offset = (
        None if column is None else _read_required(source, column, usable, field)
        for column, field in ((spec.weight, "weight"), (spec.offset, "offset"))
    )
    if weights is not None:
        refuse_rows(weights < 0, weights, f"The weights in {spec.weight!r} cannot be negative", "weight")
    notices = [_left_out(column, rows) for column, rows in lacking.items() if rows.any()]
    return Observations(Response(y, weights, offset), classes, usable, notices)


def read_labels(source: Source, name: str) -> Labels:
    return in_sort_order(labels_of(Variable(column=name), source.column(name)))


def refuse_rows(bad: Bools, values: Floats, rule: str, field: str) -> None:
    if bad.any():
        row = int(bad.argmax())
        value = "no value" if np.isnan(values[row]) else f"{values[row]:g}"
        others = f", and {bad.sum() - 1:,} more rows are like it" if bad.sum() > 1 else ""
        raise Invalid("invalid_value", f"{rule}, but row {row} has {value}{others}.", field=field)


def _read_numbers(source: Source, name: str) -> Floats:
    return numbers_of(Variable(column=name), source.column(name))


def _read_required(source: Source, name: str, usable: Bools, field: str) -> Floats:
    values = _read_numbers(source, name)
    refuse_rows(usable & np.isnan(values), values, f"Every row needs its {field} in {name!r}", field)
    return np.where(usable, values, 0)


def _class_indices(labels: Labels, positive: Label | None) -> tuple[Floats, list[Label]]:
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
    indices = np.full(len(labels.levels) + 1, np.nan)
    indices[present] = np.arange(len(present))
    return indices[labels.codes], classes


def _dropped_for_missing(plan: Plan, source: Source, labelled: Bools) -> dict[str, Bools]:
    """Every candidate gets the same rows, so a row is dropped if any of them drops it."""
    policies = {
        name: candidate.spec.preprocess.missing
        for candidate in plan.candidates
        if candidate.spec.preprocess.missing in ("drop", "error")
        for name in candidate.layout.columns
        if plan.profiles[name].n_missing
    }
    dropped = {}
    for name, policy in policies.items():
        column = source.column(name)
        dropped[name] = labelled & (column.codes < 0 if isinstance(column, Labels) else np.isnan(column))
        if policy == "error" and dropped[name].any():
            raise Invalid(
                "missing_value",
                f"{name!r} has no value in row {dropped[name].argmax()} ({dropped[name].sum():,} such rows in all), "
                "and `preprocess.missing` is 'error'. Fill them in, or choose 'mean', 'median' or 'drop'.",
                field="preprocess.missing",
            )
    return dropped


def _check_domain(plan: Plan, y: Floats, usable: Bools) -> None:
    for loss, power in {(c.spec.model.loss, c.spec.model.power) for c in plan.candidates}:
        if loss in DEVIANCE_LOSSES:
            positive = loss == "gamma" or (loss == "tweedie" and power == 2)
            rule = f"The {loss} loss needs {plan.target.text!r} to be {'above 0' if positive else 'never negative'}"
            refuse_rows(usable & ((y <= 0) if positive else (y < 0)), y, rule, "model.loss")
            if not (y[usable] > 0).any():
                detail = f"The {loss} loss needs some value above 0, and {plan.target.text!r} is 0 in every row."
                raise Invalid("invalid_value", detail, field="model.loss")


def _left_out(column: str, rows: Bools) -> Notice:
    count = int(rows.sum())
    message = f"{count:,} {'row has' if count == 1 else 'rows have'} no {column!r} and took no part in this model."
    return Notice(
        code="rows_left_out", message=message, column=column, rows=np.flatnonzero(rows)[:_LISTED_ROWS].tolist()
    )
