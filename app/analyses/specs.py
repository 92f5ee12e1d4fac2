"""A stored model's spec, with what tuning chose held fixed and at most one thing varied."""

from typing import Any

from app.spec.analyses import AlongAxis, Axis, BiasVarianceRequest, Refitting
from app.spec.results import ModelReport
from app.spec.training import CvSpec, SplitSpec, TrainingSpec, TuneSpec
from app.training.candidate import changed, clash
from app.training.models.kinds import kind_of
from app.training.plan.grid import winning_spec

AXIS_PATHS = {"degree": "preprocess.degree", "max_depth": "model.max_depth", "pairs": "model.pairs"}
_DEFAULT_VALUES = {"degree": [1, 2, 3, 4, 5, 6], "max_depth": [1, 2, 3, 4, 6, 8, 12], "pairs": [0, 1, 2, 4, 8, 16]}
_AXES_BY_PREFERENCE: tuple[Axis, ...] = ("max_depth", "pairs", "degree")
_N_LAMBDAS = 20


def axis_of(request: AlongAxis, report: ModelReport) -> Axis:
    kind = kind_of(winning_spec(report))
    by_default = next(axis for axis in _AXES_BY_PREFERENCE if axis in kind.axes)
    axis = request.axis or ("lambda" if report.fit.lambda_ else by_default)
    if axis not in kind.axes:
        raise clash("axis", f"A model of type {kind.name!r} has no {axis} to vary")
    return axis


def variant_spec(request: Refitting, report: ModelReport) -> TrainingSpec:
    """The fixed choices form a grid of single values, in which settings meant for other candidates are passed over."""
    spec = report.spec
    grid: dict[str, list[Any]] = {path: [value] for path, value in (report.selected or {}).items()}
    if isinstance(request, AlongAxis):
        axis = axis_of(request, report)
        if axis == "lambda":
            ratio = report.fit.l1_ratio or 0
            penalty = {"type": "elastic_net", "l1_ratio": ratio, "l1": None, "l2": None, "n_lambdas": _N_LAMBDAS}
            penalty["search"] = "full"
            grid = {path: values for path, values in grid.items() if not path.startswith("penalty")}
            grid["penalty"] = [penalty | {"lambda": request.values}]
        else:
            grid[AXIS_PATHS[axis]] = list(dict.fromkeys(request.values or _DEFAULT_VALUES[axis]))
    # Leave-one-out would multiply every point of a curve by the number of rows.
    cv = CvSpec() if spec.cv.type in ("none", "loo") else changed(spec.cv, repeats=1)
    metric = None if isinstance(request, BiasVarianceRequest) else request.metric
    return changed(spec, cv=changed(cv, nested=False), tune=TuneSpec(metric=metric or spec.tune.metric, grid=grid))


def holdout_spec(report: ModelReport) -> TrainingSpec:
    """The same training, with rows held out: those of its own split, or else a quarter, chosen as its folds are."""
    spec = report.spec
    if spec.split:
        return changed(spec, split=changed(spec.split, refit=False))
    column = spec.cv.column
    split = SplitSpec(test=0.25, group=column) if spec.cv.type == "group" else SplitSpec(test=0.25, time=column)
    return changed(spec, split=split)
