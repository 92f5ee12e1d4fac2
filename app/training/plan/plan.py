"""A request read against a table's profile: everything that can be settled or refused without reading a row."""

from dataclasses import dataclass

from app.errors import Invalid, Notice
from app.features.selection import default_features
from app.spec.columns import Profiles, TableProfile, find_column
from app.spec.training import SplitSpec, TrainingSpec
from app.training.candidate import Candidate, changed, clash
from app.training.data.target import Target, find_target
from app.training.lambdas import count_points
from app.training.plan.candidates import make_candidate
from app.training.plan.grid import expand_grid
from app.training.plan.ignored import ignored_fields
from app.training.plan.metric import settle_metric
from app.training.plan.resampling import settle_cv, settle_split


@dataclass(frozen=True)
class Plan:
    request: TrainingSpec
    """Settled in what all candidates share: the target, rows and folds. For the rest, ask a candidate."""
    target: Target
    metric: str
    n_rows: int
    profiles: Profiles
    candidates: list[Candidate]
    notices: list[Notice]

    @property
    def tuned(self) -> bool:
        return len(self.candidates) > 1 or count_points(self.candidates[0].spec.penalty) > 1

    @property
    def reports_cv(self) -> bool:
        return self.request.cv.type != "none"

    @property
    def chooses_threshold(self) -> bool:
        return isinstance(self.request.threshold, str)


def make_plan(spec: TrainingSpec, table: TableProfile, max_terms: int) -> Plan:
    profiles = {column.name: column for column in table.columns}
    loss = next((variant.model.loss for _, variant in expand_grid(spec) if variant.model.loss), None)
    target, notices = find_target(spec.target, spec.task, loss, profiles)
    split = settle_split(spec.split, profiles)
    spec = changed(
        spec,
        target=target.text,
        task=target.task,
        exclude=[find_column(name, profiles, "exclude") for name in spec.exclude],
        weight=_numeric_column(spec.weight, profiles, "weight"),
        offset=_numeric_column(spec.offset, profiles, "offset"),
        split=split,
        cv=settle_cv(spec.cv, split, target, profiles),
    )
    if spec.features is None and "features" not in spec.tune.grid:
        features, skipped = _default_features(spec, target, table, profiles)
        spec = changed(spec, features=features)
        notices += skipped
    candidates = [make_candidate(params, variant, target, profiles, max_terms) for params, variant in expand_grid(spec)]
    _check_class_settings(spec, target)
    metric = settle_metric(spec.tune.metric, [candidate.spec for candidate in candidates], target.n_classes)
    notices += ignored_fields(spec, candidates, profiles, metric, target.n_classes)
    return Plan(spec, target, metric, table.n_rows, profiles, candidates, notices)


def _numeric_column(name: str | None, profiles: Profiles, field: str) -> str | None:
    if name is None:
        return None
    profile = profiles[find_column(name, profiles, field)]
    if profile.type != "numeric":
        raise Invalid(
            "invalid_value", f"The {field} {profile.name!r} must be numeric; it is {profile.type}.", field=field
        )
    return profile.name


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


def _check_class_settings(spec: TrainingSpec, target: Target) -> None:
    if target.n_classes == 2:
        return
    this = "this is a regression" if target.n_classes is None else f"there are {target.n_classes}"
    for field, given in (("positive_class", spec.positive_class is not None), ("threshold", spec.threshold != 0.5)):
        if given:
            raise clash(field, f"`{field}` needs two classes, and {this}")
