"""Expands `tune.grid` into one spec for each combination of its values."""

import itertools
import math
from copy import deepcopy
from typing import Any

from pydantic import ValidationError

from app.errors import Invalid, suggest
from app.spec.results import ModelReport, Params
from app.spec.training import TrainingSpec
from app.training.candidate import MAX_CANDIDATES, SettledSpec
from app.training.lambdas import LAMBDA_PATHS

# The rest would change the rows or the target, and the candidates' scores could not be compared.
_TUNABLE = ("preprocess", "model", "penalty", "solver", "features", "class_weight")


def expand_grid(spec: TrainingSpec) -> list[tuple[Params, TrainingSpec]]:
    """In grid order: the last path varies fastest. Without a grid, the spec itself."""
    grid = spec.tune.grid
    if not grid:
        return [({}, spec)]
    count = math.prod(map(len, grid.values()))
    if count > MAX_CANDIDATES:
        raise Invalid(
            "invalid_grid",
            f"The grid has {count:,} candidates; the limit is {MAX_CANDIDATES:,}. List fewer values.",
            field="tune.grid",
        )
    base = spec.model_dump(exclude={"tune": {"grid"}})
    for path in grid:
        _check_path(path, base)
    combinations = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    return [(params, _with_params(base, params)) for params in combinations]


def _check_path(path: str, base: dict[str, Any]) -> None:
    sections = [root for root in _TUNABLE if isinstance(base[root], dict)]
    paths = [*_TUNABLE, *(f"{root}.{key}" for root in sections for key in base[root])]
    if path not in paths:
        raise Invalid(
            "invalid_grid",
            f"The grid cannot vary {path!r}; it takes paths under {', '.join(_TUNABLE)}.{suggest(path, paths)}",
            field="tune.grid",
        )


def winning_spec(report: ModelReport) -> SettledSpec:
    """A stored spec holds the whole grid, so what tuning chose is written into it.

    A default on which the candidates differed, such as the loss in a grid of kinds, stays open.
    """
    return SettledSpec.of(_with_params(report.spec.model_dump(exclude={"tune": {"grid"}}), report.selected or {}))


def _with_params(base: dict[str, Any], params: Params) -> TrainingSpec:
    fields = deepcopy(base)
    # Whole sections first, so that `model` cannot undo `model.loss`.
    for path in sorted(params, key=lambda path: "." in path):
        root, _, key = path.partition(".")
        value = params[path]
        if not isinstance(base[root], dict):
            fields[root] = value
        elif key:
            fields[root][key] = value
        else:
            fields[root].update(value if isinstance(value, dict) else {"type": value})
    try:
        return TrainingSpec.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        detail = f"The grid's candidate {params} is not a valid spec: {first['msg']}"
        raise Invalid("invalid_grid", detail, field="tune.grid") from None


def complexity(params: Params, grid: dict[str, list[Any]]) -> tuple[float, ...]:
    """Orders candidates from simple to complex: by value where that is known, else as the grid lists them."""
    directions = {"preprocess.degree": 1, "model.max_depth": 1, "model.min_leaf_rows": -1}
    ranks = []
    for path, value in params.items():
        if path == "model.pairs":
            count = len(value) if isinstance(value, list) else value
            ranks.append(count if isinstance(count, int) else math.inf)
        elif path in directions:
            ranks.append(directions[path] * float(value) if value is not None else math.inf)
        elif path in grid and path not in LAMBDA_PATHS:
            ranks.append(grid[path].index(value))
    return tuple(ranks)
