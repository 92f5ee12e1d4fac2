"""The lambdas that one candidate is fitted at."""

import itertools
from dataclasses import dataclass

import numpy as np

from app.compute.arrays import Floats, Ints
from app.errors import Invalid
from app.spec.results import Params
from app.spec.training import PenaltySpec
from app.training.candidate import MAX_CANDIDATES, SettledSpec

LAMBDA_PATHS = ("penalty.lambda", "penalty.l1", "penalty.l2")


@dataclass(frozen=True)
class Lambdas:
    """From the largest down, which is the order to solve them in. A position here is called a point."""

    values: Floats
    l1_l2: Floats
    """(points, 2): the multipliers of sum|b| and of sum(b²) / 2."""
    params: list[Params]
    """Each point as the spec would name it; empty where there is no choice."""
    as_listed: Ints
    """The points in the order that the spec gave them."""

    def __len__(self) -> int:
        return len(self.values)

    def l1_ratio(self, point: int, penalty: PenaltySpec) -> float | None:
        if penalty.textbook and self.values[point]:
            return float(self.l1_l2[point, 0] / self.values[point])
        return penalty.l1_ratio


def count_points(penalty: PenaltySpec) -> int:
    if penalty.type in ("none", "auto"):
        return 1
    if not penalty.textbook:
        return penalty.n_lambdas if penalty.lambda_ is None else len(_as_list(penalty.lambda_))
    count = len(_as_list(penalty.l1)) * len(_as_list(penalty.l2))
    if count > MAX_CANDIDATES:
        detail = f"`l1` and `l2` make {count:,} pairs; the limit is {MAX_CANDIDATES:,}. List fewer values."
        raise Invalid("invalid_grid", detail, field="penalty")
    return count


def stated_lambdas(spec: SettledSpec) -> Lambdas | None:
    """None if they are a path that the data decide."""
    penalty = spec.penalty
    if penalty.type in ("none", "auto"):
        return UNPENALISED
    if penalty.textbook:
        return _textbook(spec)
    return None if penalty.lambda_ is None else at_ratio(_as_list(penalty.lambda_), penalty.l1_ratio or 0)


def at_ratio(lambdas: Floats | list[float], l1_ratio: float) -> Lambdas:
    values = np.asarray(lambdas, float)
    params = [{"penalty.lambda": value} for value in values.tolist()]
    return _largest_first(values, np.outer(values, [l1_ratio, 1 - l1_ratio]), params)


def _textbook(spec: SettledSpec) -> Lambdas:
    """The textbook's squared loss is r² and its ridge term is sum(b²), where ours are half of those."""
    penalty = spec.penalty
    pairs = list(itertools.product(_as_list(penalty.l1), _as_list(penalty.l2)))
    l1_l2 = np.array(pairs) * ([0.5, 1] if spec.loss and spec.loss.least_squares else [1, 2])
    params = [
        {f"penalty.{name}": value for name, value in (("l1", l1), ("l2", l2)) if getattr(penalty, name) is not None}
        for l1, l2 in pairs
    ]
    return _largest_first(l1_l2.sum(axis=1), l1_l2, params)


def _largest_first(values: Floats, l1_l2: Floats, params: list[Params]) -> Lambdas:
    order = np.argsort(-values, kind="stable")
    named = [params[index] for index in order] if len(order) > 1 else [{}]
    return Lambdas(values[order], l1_l2[order], named, np.argsort(order))


def _as_list(given: float | list[float] | None) -> list[float]:
    return given if isinstance(given, list) else [given or 0.0]


UNPENALISED = at_ratio([0.0], 0)
