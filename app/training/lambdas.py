"""The penalty strengths that one candidate is fitted at."""

import itertools
from dataclasses import dataclass

import numpy as np

from app.compute.arrays import Floats, Ints
from app.errors import Invalid
from app.spec.results import Params
from app.spec.training import PenaltySpec
from app.training.plan.grid import MAX_CANDIDATES


@dataclass(frozen=True)
class Lambdas:
    """From the strongest down, which is the order to solve them in. A position here is called a point."""

    values: Floats
    """(L, 2): the multipliers of sum|b| and of sum(b²) / 2."""
    lambdas: Floats
    params: list[Params]
    """Each point as the spec would name it; empty where there is no choice."""
    listed: Ints
    """The points in the order that the spec gave them."""

    def __len__(self) -> int:
        return len(self.values)

    def l1_ratio(self, point: int, penalty: PenaltySpec) -> float | None:
        if penalty.textbook and self.lambdas[point]:
            return float(self.values[point, 0] / self.lambdas[point])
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


def stated_strengths(penalty: PenaltySpec, loss: str | None) -> Lambdas | None:
    """None if they are a path that the data decide."""
    if penalty.type in ("none", "auto"):
        return along([0.0], 0)
    if penalty.textbook:
        return _textbook(penalty, loss)
    return None if penalty.lambda_ is None else along(_as_list(penalty.lambda_), penalty.l1_ratio or 0)


def along(lambdas: Floats | list[float], l1_ratio: float) -> Lambdas:
    given = np.asarray(lambdas, float)
    params = [{"penalty.lambda": value} for value in given.tolist()]
    return _strongest_first(np.outer(given, [l1_ratio, 1 - l1_ratio]), given, params)


def _textbook(penalty: PenaltySpec, loss: str | None) -> Lambdas:
    """Its squared loss is r² and its ridge term is sum(b²), where ours are half of those."""
    pairs = list(itertools.product(_as_list(penalty.l1), _as_list(penalty.l2)))
    values = np.array(pairs) * ([0.5, 1] if loss == "squared" else [1, 2])
    params = [
        {f"penalty.{name}": value for name, value in (("l1", l1), ("l2", l2)) if getattr(penalty, name) is not None}
        for l1, l2 in pairs
    ]
    return _strongest_first(values, values.sum(axis=1), params)


def _strongest_first(values: Floats, lambdas: Floats, params: list[Params]) -> Lambdas:
    order = np.argsort(-lambdas, kind="stable")
    named = [params[index] for index in order] if len(order) > 1 else [{}]
    return Lambdas(values[order], lambdas[order], named, np.argsort(order))


def _as_list(strength: float | list[float] | None) -> list[float]:
    return strength if isinstance(strength, list) else [strength or 0.0]
