"""What is predicted, and whether that is regression or classification."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from app.compute.losses import LOSSES
from app.errors import Invalid, Notice
from app.features.expressions.parser import parse
from app.features.expressions.tree import Expression
from app.features.terms import parse_term
from app.spec.columns import ColumnProfile, ColumnSchema, Profiles
from app.spec.training import Task

MAX_CLASSES = 100
_FEW_VALUES = 10
_LOG = re.compile(r"log\s*\((.*)\)", re.IGNORECASE | re.DOTALL)
_FOR_SHARES = "For shares, use the loss 'binomial', with the number of trials as `weight`"


@dataclass(frozen=True)
class Target:
    profile: ColumnProfile
    log: bool
    task: Task

    @property
    def column(self) -> str:
        return self.profile.name

    @property
    def text(self) -> str:
        return f"log({self.column})" if self.log else self.column

    @property
    def n_classes(self) -> int | None:
        return self.profile.n_unique if self.task == "classification" else None


def parse_target(text: str, columns: Mapping[str, ColumnSchema]) -> tuple[Expression, bool]:
    """What the target is read from, and whether the model is of its log."""
    [atom, *more] = parse_term(text, columns, "target")
    if more:
        raise Invalid("invalid_target", f"The target {text!r} is a product of terms. Multiply with *.", field="target")
    if atom.expression is None and atom.function in (None, "log") and atom.power == 1:
        return parse(atom.column, columns, "target"), atom.function == "log"
    expression = atom.expression or parse(text, columns, "target")
    if expression.root.operation == "log" and (inner := _LOG.fullmatch(expression.text)):
        return parse(inner[1], columns, "target"), True
    return expression, False


def find_target(
    text: str, task: Task | None, loss: str | None, columns: Profiles, computed: Profiles
) -> tuple[Target, list[Notice]]:
    expression, log = parse_target(text, columns)
    profile = computed.get(expression.text) or columns[expression.text]
    stated = task or (LOSSES[loss].task if loss else None)
    if profile.is_flag and stated != "regression":
        detail = (
            f"The target {profile.name!r} has only one value and blanks, and a row with a blank target takes no part. "
            "If a blank means no, put the column's name in the target `not missing(...)`."
        )
        raise Invalid("invalid_target", detail, field="target")
    numeric = profile.type == "numeric"
    inferred: Task = "regression" if log or (numeric and profile.n_unique != 2) else "classification"
    target = Target(profile, log, stated or inferred)
    if problem := _problem(target, f"the {loss} loss" if loss else target.task):
        raise Invalid("invalid_target", f"The target {profile.name!r} {problem}.", field="target")
    if stated is None and not log and numeric and profile.whole and 2 < profile.n_unique <= _FEW_VALUES:
        message = (
            f"The target {profile.name!r} has only {profile.n_unique} whole-number values and is fitted as a "
            "regression. If they are classes, set `task` to 'classification'."
        )
        return target, [Notice(code="few_target_values", message=message, column=profile.name)]
    if target.task == "classification" and _holds_shares(profile):
        message = f"Each share in {profile.name!r} is taken for a class of its own. {_FOR_SHARES}."
        return target, [Notice(code="shares_as_classes", message=message, column=profile.name)]
    return target, []


def _holds_shares(profile: ColumnProfile) -> bool:
    return (
        profile.type == "numeric" and not profile.whole and 0 <= float(profile.min or 0) <= float(profile.max or 0) <= 1
    )


def _problem(target: Target, method: str) -> str | None:
    profile = target.profile
    if not profile.n_unique:
        return "has no values"
    if profile.type == "datetime":
        return "holds dates, which cannot be predicted. Use a number, such as a count of days"
    if target.task == "regression":
        if profile.type in ("numeric", "boolean"):
            return None
        return f"is {profile.type}, and {method} needs numbers. See the dataset's warnings, or set its `types`"
    if target.log:
        return f"is given as a log, and {method} needs classes"
    if profile.n_unique == 1:
        return "has only one class, and classification needs two or more"
    continuous = profile.type == "numeric" and not profile.whole and profile.n_unique > _FEW_VALUES
    if continuous or profile.n_unique > MAX_CLASSES:
        way_out = "Use a regression loss" if profile.type == "numeric" else "See the dataset's warnings for this column"
        way_out = _FOR_SHARES if _holds_shares(profile) else way_out
        kind = "is continuous, with" if continuous else "has"
        return f"{kind} {profile.n_unique:,} distinct values, and {method} needs up to {MAX_CLASSES} classes. {way_out}"
    return None
