"""A request's prediction intervals: which method gives them, and how an input that is not known widens them."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.special import ndtri

from app.compute.arrays import Bools, Floats, Ints
from app.compute.links import moved
from app.errors import Invalid, Notice
from app.features.encoder import Encoded
from app.features.encoding import Variable
from app.features.kinds.compact import CompactTerm
from app.features.variables import UNSEEN, Variables
from app.scoring.distributions import NumberDistribution
from app.scoring.model import Model
from app.scoring.predictors.base import MarginFunction
from app.scoring.scorer import Scorer
from app.spec.prediction import IntervalMethod

DRAWS = 64
"""Of each input that a row lacks."""
_ROWS_AT_ONCE = 16
"""At least, however small the batch."""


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
        if self._model.distributions:
            lacking = np.flatnonzero(self._unknown_numbers(given).any(axis=0) | self._unknown_labels(given).any(axis=0))
            step = max(len(predicted) // DRAWS, _ROWS_AT_ONCE)
            for start in range(0, len(lacking), step):
                rows = lacking[start : start + step]
                ends[rows] = self._widened(given, offset, rows, predicted[rows])
        if self._model.conformal and self.method == "conformal":
            ends = self._model.conformal.within_bounds(ends)
        return holding(ends, predicted)

    def _as_filled(self, encoded: Encoded, predicted: Floats) -> Floats:
        """The intervals that the rows would have if every filled value were true."""
        terms = [term for term in self._model.predictor.compact_terms if not self._is_harmless_text(term)]
        variances = sum(term.variances(encoded.variables.frame, of_known=self.method == "exact") for term in terms)
        if not np.any(variances):
            return self._of_noise(encoded, predicted)
        # A level's effect is uncertain too. Where noise grows with the prediction, it is taken halfway to each end.
        shifts = np.outer(ndtri((1 + self._level) / 2) * np.sqrt(variances), (-1, 1))
        link = self._scorer.link
        assert link is not None
        ends = np.empty_like(shifts)
        for side, shift in enumerate(shifts.T):
            halfway, end = (moved(link, predicted, share * shift) for share in (0.5, 1))
            noise = self._of_noise(encoded, halfway)[:, side] - halfway
            ends[:, side] = predicted + (2 * side - 1) * np.hypot(end - predicted, noise)
        return ends

    def _is_harmless_text(self, term: CompactTerm) -> bool:
        return any(text.column in self._model.harmless_gaps for text in term.texts)

    def _of_noise(self, encoded: Encoded, predicted: Floats) -> Floats:
        if self._margins:
            return predicted[:, None] + np.outer(self._margins(encoded, self._level), (-1, 1))
        assert self._model.conformal
        return self._model.conformal.intervals(predicted, self._level)

    def _widened(self, given: Variables, offset: Floats | None, rows: Ints, predicted: Floats) -> Floats:
        """Multiple imputation: a row is scored many times, with what it lacks drawn from the training rows' values."""
        repeated = np.repeat(rows, DRAWS)
        drawn = given.take(repeated)
        self._draw(drawn)
        encoded = self._scorer.encoder.encode(drawn)
        outcomes = self._scorer.score(encoded, None if offset is None else offset[repeated]).predicted
        ends = self._as_filled(encoded, outcomes).reshape(-1, DRAWS, 2)
        outcomes = outcomes.reshape(-1, DRAWS)

        # A draw for which the model has no value says nothing either way.
        undefined = ~np.isfinite(ends.sum(axis=2))
        outcomes = np.where(undefined, predicted[:, None], outcomes)
        noise = np.where(undefined[:, :, None], 0, ends - outcomes[:, :, None])
        tail = math.floor((DRAWS + 1) * (1 - self._level) / 2)
        extremes = np.argsort(outcomes, axis=1)[:, [max(tail - 1, 0), -max(tail, 1)]]
        row = np.arange(len(rows))[:, None]
        # The inputs' part and the noise are independent, so on each side their reaches add in quadrature.
        reach = np.hypot(outcomes[row, extremes] - predicted[:, None], noise[row, extremes, [0, 1]])
        return predicted[:, None] + reach * (-1, 1)

    def _draw(self, variables: Variables) -> None:
        """Fills the gaps of each run of `DRAWS` copies of a row with a Latin hypercube, the same for every row."""
        encoding = self._model.encoding
        n_runs = variables.n_rows // DRAWS

        def shares(seed: int) -> Floats:
            return np.tile((np.random.default_rng(seed).permutation(DRAWS) + 0.5) / DRAWS, n_runs)

        missing = self._unknown_numbers(variables)
        for index in np.flatnonzero(missing.any(axis=1)).tolist():
            variable = encoding.numbers[index]
            distribution = self._model.distributions.get(variable.name)
            if variable.range and isinstance(distribution, NumberDistribution) and distribution.deciles:
                values = _quantiles(distribution.deciles, variable.range, shares(index))
                np.copyto(variables.numbers[1 + index], values, where=missing[index])
        unknown = self._unknown_labels(variables)
        for index in np.flatnonzero(unknown.any(axis=1)).tolist():
            slots = np.searchsorted(np.cumsum(encoding.labels[index].shares)[:-1], shares(len(missing) + index))
            variables.slots[index, unknown[index]] = slots[unknown[index]]

    def _unknown_numbers(self, variables: Variables) -> Bools:
        return np.isnan(variables.numbers[1:]) & self._gaps_matter(self._model.encoding.numbers)

    def _unknown_labels(self, variables: Variables) -> Bools:
        """Where a label is new or missing, even if that is a level of its own."""
        missing_slots = np.array([slot_map.missing for slot_map in self._scorer.encoder.slot_maps], np.int32)
        missing = variables.slots == missing_slots[:, None]
        return (variables.slots == UNSEEN) | (missing & self._gaps_matter(self._model.encoding.labels))

    def _gaps_matter(self, variables: Sequence[Variable]) -> Bools:
        """(variables, 1)."""
        harmless = set(self._model.harmless_gaps)
        return np.array([variable.column not in harmless for variable in variables], bool)[:, None]


def _quantiles(deciles: list[float], extremes: tuple[float, float], shares: Floats) -> Floats:
    """Linear between the deciles. Towards the extremes, which may be wild, the tails are no longer than exponential."""
    values = np.interp(shares, np.linspace(0, 1, 11), [extremes[0], *deciles, extremes[1]])
    # From the second decile to the first the tail's share halves, and each further halving takes as long.
    low_step, high_step = deciles[1] - deciles[0], deciles[-1] - deciles[-2]
    lowest = deciles[0] - low_step * np.log2(0.1 / shares).clip(0) if low_step else -np.inf
    highest = deciles[-1] + high_step * np.log2(0.1 / (1 - shares)).clip(0) if high_step else np.inf
    return np.clip(values, lowest, highest)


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
