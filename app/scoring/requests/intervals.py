"""A request's prediction intervals: which method gives them, and how an input that is not known widens them."""

import math
from typing import Literal

import numpy as np

from app.compute.arrays import Floats
from app.errors import Invalid, Notice
from app.features.encoder import Encoded, Variables
from app.scoring.model import Model
from app.scoring.predictors.base import MarginFunction
from app.scoring.scorer import Scorer
from app.spec.prediction import IntervalMethod


class Intervals:
    def __init__(self, scorer: Scorer, margins: MarginFunction | None, level: float, method: IntervalMethod) -> None:
        self._scorer = scorer
        self._model = scorer.model
        self._level = level
        self.method = _choose(self._model, level, method, has_exact=margins is not None)
        self._margins = margins if self.method == "exact" else None

    def notices(self) -> list[Notice]:
        if self.method == "conformal" or not self._model.exact_in_doubt:
            return []
        message = (
            "Exact intervals assume normal errors of one size, and this model's are not, so some rows' intervals are "
            "too narrow and others' too wide. Conformal ones allow for that, given enough held-out rows (`cv`)."
        )
        return [Notice(code="unequal_spread", message=message)]

    @np.errstate(all="ignore")
    def of(self, given: Variables, offset: Floats | None, encoded: Encoded, predicted: Floats) -> Floats:
        """(n, 2). `given` still has the missing values that `encoded` has had filled."""
        ends = self._as_filled(encoded, predicted)
        if self._model.conformal and self.method == "conformal":
            ends = self._model.conformal.within_bounds(ends)
        return holding(ends, predicted)

    def _as_filled(self, encoded: Encoded, predicted: Floats) -> Floats:
        """The intervals that the rows would have if every filled value were true."""
        if self._margins:
            return predicted[:, None] + np.outer(self._margins(encoded, self._level), (-1, 1))
        assert self._model.conformal
        return self._model.conformal.intervals(predicted, self._level)


def holding(ends: Floats, predicted: Floats) -> Floats:
    """Stretches each interval to its own prediction, which it misses where the errors lean one way."""
    return np.column_stack([np.minimum(ends[:, 0], predicted), np.maximum(ends[:, 1], predicted)])


def _choose(model: Model, level: float, asked: IntervalMethod, *, has_exact: bool) -> Literal["exact", "conformal"]:
    has_conformal = model.conformal is not None and model.conformal.supports(level)
    if has_exact and asked == "exact":
        return "exact"
    if has_exact and asked == "auto":
        return "conformal" if model.exact_in_doubt and has_conformal else "exact"
    if has_conformal and asked != "exact":
        return "conformal"

    field = "interval"
    if model.classes is not None:
        detail = "`interval` is for regressions. A classifier gives probabilities."
    elif asked == "exact":
        field = "interval_method"
        detail = "Only least squares without a penalty has exact intervals. Leave `interval_method` out."
    elif model.conformal is None:
        detail = "Conformal intervals need held-out errors, and this model has none. Train it with a `cv` or a `split`."
    else:
        most = max(math.floor(model.conformal.highest_level * 10_000) / 10_000, 0)
        detail = f"The held-out rows are too few for a level of {level:g}. They support up to {most:g}."
    raise Invalid("option_not_applicable", detail, field=field)
