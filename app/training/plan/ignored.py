"""Finds the fields of a request that were set and yet make no difference."""

from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from app.compute.losses import LOSSES, parameters_of
from app.errors import Notice
from app.spec.columns import Profiles
from app.spec.training import UTC, TrainingSpec
from app.training.candidate import Candidate
from app.training.lambdas import count_points
from app.training.models.kinds import kind_of

_SECTIONS = ("model", "penalty", "solver", "inference")


def ignored_fields(
    request: TrainingSpec, candidates: Sequence[Candidate], profiles: Profiles, metric: str, n_classes: int | None
) -> list[Notice]:
    used = {path for each in candidates for path in kind_of(each.spec).settings_used(each.spec, n_classes)}
    # The metric that tunes the model takes its parameters from the spec too.
    used.update(
        f"model.{name}" for loss in LOSSES.values() if loss.metric == metric for name in parameters_of(loss.name)
    )
    given = (f"{section}.{name}" for section in _SECTIONS for name in _changed(getattr(request, section)))
    causes = [
        *(f"`{path}` has no effect on this model" for path in given if path not in used and not path.endswith(".type")),
        *_overridden(request),
        *_without_their_subject(request, candidates, profiles),
    ]
    return [Notice(code="field_ignored", message=f"{'. '.join(causes)}.")] if causes else []


def _changed(section: BaseModel) -> list[str]:
    return list(section.model_dump(exclude_defaults=True))


def _overridden(request: TrainingSpec) -> Iterator[str]:
    penalty = request.penalty
    if (penalty.type == "lasso" and penalty.l2) or (penalty.type == "ridge" and penalty.l1):
        yield f"`penalty.type` is {penalty.type!r}, but `l1` and `l2` decide what the penalty is"
    if request.inference.covariance == "hc3" and request.inference.clusters:
        yield "`inference.cluster` decides the standard errors, in place of `inference.covariance`"
    for section in ("preprocess", "model", "penalty", "solver"):
        for name, value in getattr(request, section).model_dump(exclude_defaults=True, by_alias=True).items():
            if value not in request.tune.grid.get(f"{section}.{name}", [value]):
                yield f"`tune.grid` takes the place of `{section}.{name}`"


def _without_their_subject(request: TrainingSpec, candidates: Sequence[Candidate], profiles: Profiles) -> Iterator[str]:
    cv = request.cv
    specs = [candidate.spec for candidate in candidates]
    may_tune = len(specs) > 1 or specs[0].penalty.type == "auto" or count_points(specs[0].penalty) > 1
    imputes = any(spec.preprocess.imputes for spec in specs)
    overruled = request.inference.dispersion and all(
        each.inference.dispersion != request.inference.dispersion for each in specs if each.loss
    )
    nests = may_tune and cv.type != "none"
    for path, idle, lacking in (
        ("weight_type", request.weight_type != "relative" and request.weight is None, "a `weight`"),
        (
            "timezone",
            request.timezone != UTC and all(each.type != "datetime" for each in profiles.values()),
            "a column of dates",
        ),
        ("preprocess.missing_indicators", request.preprocess.missing_indicators and not imputes, "imputation"),
        (
            "preprocess.reference",
            request.preprocess.reference and all(spec.preprocess.one_hot == "full" for spec in specs),
            "a level that is left out, which `one_hot: drop_first` gives",
        ),
        ("cv.folds", cv.folds and cv.type in ("none", "loo", "column"), "a type of folds that can be counted out"),
        ("cv.nested", cv.nested and not nests, "both folds and something to tune"),
        ("cv.inner_folds", "inner_folds" in _changed(cv) and (cv.nested is False or not nests), "nested folds"),
        ("inference.dispersion", overruled, "a likelihood of fixed dispersion, and classical errors"),
        ("tune.rule", request.tune.rule != "best" and not may_tune, "something to tune"),
    ):
        if idle:
            yield f"`{path}` has no effect without {lacking}"
