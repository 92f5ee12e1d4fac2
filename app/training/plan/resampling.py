"""Settles a request's split and folds, as far as that needs no rows."""

from app.errors import Invalid
from app.spec.columns import Profiles, find_column
from app.spec.training import CvSpec, CvType, InferenceSpec, SplitSpec, TrainingSpec
from app.training.candidate import changed, clash
from app.training.data.target import Target

_BY_COLUMN = ("group", "time_series", "column")
_RANDOM = ("kfold", "stratified", "group")


def settle_split(split: SplitSpec | None, profiles: Profiles) -> SplitSpec | None:
    if split is None:
        return None
    fractions = (split.test or 0) + (split.validation or 0)
    by_values = bool(split.test_values or split.validation_values)

    def refuse(problem: str) -> Invalid:
        return Invalid("invalid_split", f"{problem}.", field="split")

    if [split.time, split.group, split.column].count(None) < 2:
        raise refuse("Give only one of `time`, `group` and `column`")
    if by_values != (split.column is not None):
        raise refuse("`column` goes with `test_values` or `validation_values`")
    if by_values and fractions:
        raise refuse("Give either fractions or a `column` and its values")
    if not by_values and not fractions:
        raise refuse("Give a `test` or `validation` fraction above 0, or leave the split out")
    if fractions >= 1:
        raise refuse(f"`test` and `validation` add up to {fractions:g}, which leaves no rows to train on")
    return changed(
        split,
        time=None if split.time is None else _time_column(split.time, profiles, "split.time"),
        group=None if split.group is None else find_column(split.group, profiles, "split.group"),
        column=None if split.column is None else find_column(split.column, profiles, "split.column"),
    )


def settle_cv(cv: CvSpec, by_default: tuple[CvType, str | None], target: Target, profiles: Profiles) -> CvSpec:
    natural, natural_column = by_default
    cv_type = natural if cv.type == "auto" else cv.type
    column = cv.column
    if cv_type in _BY_COLUMN:
        if column is None and cv_type == natural:
            column = natural_column
        if column is None:
            raise Invalid("invalid_folds", f"Folds of type {cv_type!r} need `cv.column`.", field="cv.column")
        find = _time_column if cv_type == "time_series" else find_column
        column = find(column, profiles, "cv.column")

    def refuse(problem: str) -> Invalid:
        return Invalid("invalid_folds", f"{problem}.", field="cv")

    if column is not None and cv_type not in _BY_COLUMN:
        raise refuse("`cv.column` needs the type 'group', 'time_series' or 'column'")
    if cv_type == "stratified" and target.task == "regression":
        raise refuse("Stratified folds need classes; use 'kfold'")
    if cv.repeats > 1 and cv_type not in _RANDOM:
        raise refuse(f"Folds of type {cv_type!r} are the same every time, so `repeats` must be 1")
    if cv.gap and cv_type != "time_series":
        raise refuse("`gap` is for folds of type 'time_series'")
    return changed(cv, type=cv_type, column=column)


def settle_clusters(inference: InferenceSpec, profiles: Profiles) -> InferenceSpec:
    names = [find_column(name, profiles, "inference.cluster") for name in inference.clusters]
    if len(set(names)) < len(names):
        raise clash("inference.cluster", f"{names[0]!r} is given twice as a cluster")
    if names and inference.covariance == "hc3":
        raise clash("inference.covariance", "Clustered errors have no 'hc3' form. Leave out `covariance`")
    return changed(inference, cluster=names[0] if isinstance(inference.cluster, str) else names or None)


def natural_folds(split: SplitSpec | None, inference: InferenceSpec, target: Target) -> tuple[CvType, str | None]:
    """The type of folds that suits the clusters, the split and the task, and their column."""
    if inference.clusters:
        return "group", inference.clusters[0]
    if split and split.time is not None:
        return "time_series", split.time
    if split and split.group is not None:
        return "group", split.group
    return "stratified" if target.task == "classification" else "kfold", None


def time_order(spec: TrainingSpec) -> str | None:
    """The column by which the split or the folds put the rows in order."""
    if spec.split and spec.split.time:
        return spec.split.time
    return spec.cv.column if spec.cv.type == "time_series" else None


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
