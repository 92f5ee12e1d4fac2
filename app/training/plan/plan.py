"""A spec read against a table's profile: everything that can be settled or refused without reading a row."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from app.compute.metrics.summary import tunable
from app.errors import Invalid, Notice, suggest
from app.features.base_design import LARGEST_VALUE
from app.features.layout import lay_out
from app.features.selection import default_features
from app.spec.columns import ColumnProfile, TableProfile, find_column
from app.spec.training import CvSpec, CvType, SplitSpec, TrainingSpec
from app.training.candidate import Candidate, changed, settle
from app.training.plan.grid import expand_grid
from app.training.plan.target import Target, find_target

Profiles = Mapping[str, ColumnProfile]

DEVIANCE_LOSSES = ("poisson", "gamma", "tweedie")
OWN_METRIC = {"squared": "mse", "absolute": "mae", "logistic": "log_loss"} | dict.fromkeys(DEVIANCE_LOSSES, "deviance")


@dataclass(frozen=True)
class Plan:
    spec: TrainingSpec
    """With exact column names, and the task, features, kind of cross-validation and tuning metric filled in."""
    target: Target
    n_rows: int
    profiles: Profiles
    candidates: list[Candidate]
    notices: list[Notice]

    @cached_property
    def metric(self) -> str:
        assert self.spec.tune.metric is not None
        return self.spec.tune.metric


def make_plan(spec: TrainingSpec, table: TableProfile, max_terms: int) -> Plan:
    profiles = {column.name: column for column in table.columns}
    loss = next((variant.model.loss for _, variant in expand_grid(spec) if variant.model.loss), None)
    target, notices = find_target(spec.target, spec.task, loss, profiles)
    split = _settle_split(spec.split, profiles)
    spec = changed(
        spec,
        target=target.text,
        task=target.task,
        exclude=[find_column(name, profiles, "exclude") for name in spec.exclude],
        weight=_numeric_column(spec.weight, profiles, "weight"),
        offset=_numeric_column(spec.offset, profiles, "offset"),
        split=split,
        cv=_settle_cv(spec.cv, split, target, profiles),
    )
    if spec.features is None and "features" not in spec.tune.grid:
        features, skipped = _default_features(spec, target, table, profiles)
        spec, notices = changed(spec, features=features), notices + skipped
    candidates = []
    for params, variant in expand_grid(spec):
        variant = settle(variant, target, profiles, in_grid=bool(params))
        intercept = variant.model.intercept
        layout = lay_out(variant.features or [], variant.preprocess, profiles, intercept=intercept, max_terms=max_terms)
        candidates.append(Candidate(params, variant, layout))
        _check_features(candidates[-1], target, profiles)
    _check_class_settings(spec, target)
    spec = changed(spec, tune=changed(spec.tune, metric=_settle_metric(spec.tune.metric, candidates, target)))
    return Plan(spec, target, table.n_rows, profiles, candidates, notices)


def _numeric_column(name: str | None, profiles: Profiles, field: str) -> str | None:
    if name is None:
        return None
    profile = profiles[find_column(name, profiles, field)]
    if profile.type != "numeric":
        raise Invalid(
            "invalid_value", f"The {field} {profile.name!r} must be numeric; it is {profile.type}.", field=field
        )
    return profile.name


def _time_column(name: str, profiles: Profiles, field: str) -> str:
    profile = profiles[find_column(name, profiles, field)]
    if profile.type not in ("numeric", "datetime"):
        raise Invalid(
            "invalid_split",
            f"{profile.name!r} is {profile.type}, and only dates and numbers have an order in time. "
            "Read the file again with `types` and `date_format`.",
            field=field,
        )
    return profile.name


def _settle_split(split: SplitSpec | None, profiles: Profiles) -> SplitSpec | None:
    if split is None:
        return None
    fractions = (split.test or 0) + (split.validation or 0)
    by_values = bool(split.test_values or split.validation_values)
    problems = {
        "Give only one of `time`, `group` and `column`": [split.time, split.group, split.column].count(None) < 2,
        "`column` goes with `test_values` or `validation_values`": by_values != (split.column is not None),
        "Give either fractions or a `column` and its values": by_values and fractions > 0,
        "Give a `test` or `validation` fraction above 0, or leave the split out": not by_values and not fractions,
        f"`test` and `validation` add up to {fractions:g}, which leaves no rows to train on": fractions >= 1,
    }
    for problem, found in problems.items():
        if found:
            raise Invalid("invalid_split", f"{problem}.", field="split")
    return changed(
        split,
        time=None if split.time is None else _time_column(split.time, profiles, "split.time"),
        group=None if split.group is None else find_column(split.group, profiles, "split.group"),
        column=None if split.column is None else find_column(split.column, profiles, "split.column"),
    )


def _settle_cv(cv: CvSpec, split: SplitSpec | None, target: Target, profiles: Profiles) -> CvSpec:
    kind, column = cv.type, cv.column
    natural, natural_column = natural_folds(split, target)
    if kind == "auto":
        kind = natural
    if kind in ("group", "time_series", "column"):
        column = natural_column if column is None and kind == natural else column
        if column is None:
            raise Invalid("invalid_folds", f"Folds of type {kind!r} need `cv.column`.", field="cv.column")
        column = (_time_column if kind == "time_series" else find_column)(column, profiles, "cv.column")
    problems = {
        "`cv.column` needs the type 'group', 'time_series' or 'column'": column is not None
        and kind not in ("group", "time_series", "column"),
        "Stratified folds need classes; use 'kfold'": kind == "stratified" and target.task == "regression",
        f"Folds of type {kind!r} are the same every time, so `repeats` must be 1": cv.repeats > 1
        and kind not in ("kfold", "stratified", "group"),
        "`gap` is for folds of type 'time_series'": cv.gap > 0 and kind != "time_series",
    }
    for problem, found in problems.items():
        if found:
            raise Invalid("invalid_folds", f"{problem}.", field="cv")
    return changed(cv, type=kind, column=column)


def natural_folds(split: SplitSpec | None, target: Target) -> tuple[CvType, str | None]:
    """The type of folds that suits the split and the task, and their column."""
    if split and split.time is not None:
        return "time_series", split.time
    if split and split.group is not None:
        return "group", split.group
    return "stratified" if target.task == "classification" else "kfold", None


def _default_features(
    spec: TrainingSpec, target: Target, table: TableProfile, profiles: Profiles
) -> tuple[list[str], list[Notice]]:
    split = spec.split or SplitSpec()
    roles = [target.column, spec.weight, spec.offset, spec.cv.column, split.time, split.group, split.column]
    categorical = {find_column(name, profiles, "preprocess.categorical") for name in spec.preprocess.categorical}
    features, skipped = default_features(table, {*filter(None, roles), *spec.exclude}, categorical)
    if not features and spec.preprocess.degree:
        reasons = "".join(f" {notice.message}" for notice in skipped[:5])
        raise Invalid(
            "no_features",
            f"No column is left to predict {target.column!r} from.{reasons} For a constant, set `features` to [].",
            field="features",
        )
    return features, skipped


def _check_features(candidate: Candidate, target: Target, profiles: Profiles) -> None:
    spec, layout = candidate.spec, candidate.layout
    used = set(layout.columns)
    if target.column in used:
        raise Invalid("invalid_term", f"The target {target.column!r} cannot be a feature too.", field="features")
    if both := [name for name in spec.exclude if name in used]:
        raise Invalid("invalid_term", f"{both[0]!r} is in both `features` and `exclude`.", field="exclude")
    if not layout.terms and not (candidate.linear and spec.model.intercept):
        raise Invalid("no_features", "Only a linear model with an intercept can do without features.", field="features")
    labels = [variable.name for variable in layout.labels]
    for field, named, known in (
        ("preprocess.reference", spec.preprocess.reference, labels),
        ("penalty.factors", spec.penalty.factors, layout.columns),
    ):
        if not candidate.params and (unused := [name for name in named if name not in known]):
            kind = "categorical feature" if known is labels else "feature"
            raise Invalid("unknown_column", f"{unused[0]!r} is not a {kind}.{suggest(unused[0], known)}", field=field)
    for name in [*layout.columns, target.column, *filter(None, [spec.weight, spec.offset])]:
        profile = profiles[name]
        if profile.type == "numeric" and max(-float(profile.min or 0), float(profile.max or 0)) > LARGEST_VALUE:
            raise Invalid(
                "invalid_value", f"{name!r} has values beyond {LARGEST_VALUE:g}. Rescale it.", field="features"
            )


def _check_class_settings(spec: TrainingSpec, target: Target) -> None:
    if target.task == "classification" and target.profile.n_unique == 2:
        return
    this = "this is a regression" if target.task == "regression" else f"there are {target.profile.n_unique}"
    for field, given in (("positive_class", spec.positive_class is not None), ("threshold", spec.threshold != 0.5)):
        if given:
            raise Invalid("unsupported_combination", f"`{field}` needs two classes, and {this}.", field=field)


def _settle_metric(metric: str | None, candidates: list[Candidate], target: Target) -> str:
    known = tunable(target.profile.n_unique if target.task == "classification" else None)
    models = [candidate.spec.model for candidate in candidates]
    if not all(model.loss in DEVIANCE_LOSSES for model in models):
        known.pop("deviance", None)
    if metric is None:
        # Losses of different kinds or parameters are not on one scale.
        losses = {(model.loss, model.delta, model.quantile, model.power, model.gamma) for model in models}
        own = OWN_METRIC.get(models[0].loss or "", models[0].loss or "")
        return own if len(losses) == 1 and own in known else "mse" if "mse" in known else "log_loss"
    if metric not in known:
        detail = f"This model has no metric {metric!r}.{suggest(metric, known)} It has {', '.join(known)}."
        raise Invalid("unknown_metric", detail, field="tune.metric")
    return metric
