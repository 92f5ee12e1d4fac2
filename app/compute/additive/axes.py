"""One input's knots, and the shapes that a curve along it is expected to have."""

import heapq
from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np

from app.compute.additive.grids import Ruler, corners_on, refinement
from app.compute.arrays import Floats, Ints

MOST_KNOTS = 257
_TIE_POWER = 0.3
"""A value that many rows share takes little more room than any other, or a column of zeros would be all one step."""
_SHARE_BY_VALUE = 0.05
"""Of an input's length, the rest going by rank. It puts some knots in a long tail."""
_SPREAD_OF_LEVELS = 0.5
_SPREAD_OF_CURVES = 1.5
"""With these, a label and a number are expected to matter about equally."""
_LINE_IN_A_PAIR = 0.3
_EFFECT_IN_A_PAIR = 0.5
"""With these variances, a pair can hold a plain product of its inputs, or of their effects."""
_ROWS_AT_AN_EDGE = 30
"""A pair is level over this many rows at each end of a number, or over a tenth of them if that is fewer."""
_DIGITS = 13
_SPARE_KNOTS = 1.5
"""An input with up to this many times as many values as knots were asked for gets a knot at each."""
_FENCE = 1.5
"""A tail begins at least this many interquartile ranges beyond a quartile."""
_TAIL = 0.02
"""The most that a tail holds of the rows."""
_TAIL_SCALE = 0.02
"""Of the distance between the two fences."""


@dataclass(frozen=True)
class InputFacts:
    """What all the training rows say of an input, of which the fit may see only a sample."""

    shares: Floats | None = None
    """Of a label's levels."""
    ends: tuple[float, float] | None = None
    """A number's least and greatest value."""


@dataclass(frozen=True)
class PriorShapes:
    """Functions on a ruler's nodes that are uncorrelated over the rows, with mean 0 and variance 1."""

    basis: Floats
    """(nodes, shapes), the smoothest first."""
    variances: Floats
    """How much of each the prior has."""

    @classmethod
    def of(cls, covariance: Floats, mass: Floats) -> "PriorShapes":
        """A prior's Karhunen-Loève basis: for its covariance C and the nodes' mass M, the eigenvectors of CM."""
        # By way of the symmetric √M C √M. Multiplying by C again also reaches the nodes that have no mass.
        root = np.sqrt(mass)
        variances, vectors = np.linalg.eigh(root[:, None] * covariance * root)
        kept = np.flatnonzero(variances > 1e-10)[::-1]
        return cls(covariance @ (root[:, None] * vectors[:, kept]) / variances[kept], variances[kept])


class InputAxis:
    def __init__(self, index: int, values: Floats, weights: Floats, facts: InputFacts) -> None:
        self.labelled = facts.shares is not None
        self._index = index
        self._values = values
        self._weights = weights
        self._shares = facts.shares
        self._rulers: dict[int, Ruler] = {}
        self._masses: dict[Ruler, Floats] = {}
        self._shapes: dict[tuple[Ruler, bool], PriorShapes] = {}
        self.effect: list[tuple[Ruler, Floats]] = []
        """What was fitted of its curve before any pair: each component's values, as (outputs, nodes)."""
        if facts.shares is None:
            distinct, totals = _distinct(values, weights, facts.ends)
            self._knots, self._positions = _choose_knots(distinct, totals)
            self._fences = _fences(distinct, totals)
        else:
            self._knots = self._positions = np.arange(len(facts.shares), dtype=float)
        has_missing = not self.labelled and bool(np.isnan(values).any())
        self.n_values = len(self._knots) + has_missing
        """How many values it can tell apart."""

    def ruler(self, resolution: int) -> Ruler:
        """With about that many knots, which include those of any lower resolution."""
        count = len(self._knots)
        if not self.labelled and count > _SPARE_KNOTS * resolution:
            count = resolution
        if count not in self._rulers:
            self._rulers[count] = Ruler(self._index, np.sort(self._knots[:count]), self.labelled)
        return self._rulers[count]

    def line(self, ruler: Ruler, *, tamed: bool) -> Floats:
        """The input itself, standardised. A missing value is 0. If `tamed`, a long tail rises only as a logarithm."""
        mass = self.mass(ruler)[:-1]
        knots = _tamed(ruler.knots, *self._fences) if tamed else ruler.knots
        line = (knots - knots[0]) / (np.ptp(knots) or 1)
        if mass.any():
            line -= np.average(line, weights=mass)
        return np.append(line / (np.sqrt(mass @ line**2) or 1), 0)

    def shapes(self, ruler: Ruler, *, in_pair: bool = False) -> PriorShapes:
        if (ruler, in_pair) not in self._shapes:
            mass = self.mass(ruler)
            covariance = self._covariance(ruler, mass)
            if in_pair:
                covariance += self._likely_in_a_pair(ruler, mass)
                levelling = self._levelling(ruler)
                covariance = levelling @ covariance @ levelling.T
            self._shapes[ruler, in_pair] = PriorShapes.of(_centred(covariance, mass), mass)
        return self._shapes[ruler, in_pair]

    def bends(self, ruler: Ruler) -> Floats:
        """The covariance of a cubic smoothing spline, less its line. It is in the input's own units, with tamed tails.

        A random walk by rank expects little change where rows are sparse. Under this prior a slope goes on there.
        """
        mass = self.mass(ruler)[:-1]
        line = self.line(ruler, tamed=True)[:-1]
        without_line = np.eye(len(line)) - mass / (mass.sum() or 1) - np.outer(line, line * mass)
        covariance = without_line @ np.abs(line[:, None] - line) ** 3 @ without_line.T
        return np.pad(covariance, (0, 1))

    def _covariance(self, ruler: Ruler, mass: Floats) -> Floats:
        """Levels, and the missing value, are independent. Along a number the prior is a random walk."""
        covariance = _SPREAD_OF_LEVELS * np.eye(ruler.size)
        if not self.labelled and mass[:-1].any():
            positions = np.sort(self._positions[: len(ruler.knots)])
            # Once centred, a random walk's covariance is minus the distance, wherever the walk began.
            walk = -_SPREAD_OF_CURVES * np.abs(positions[:, None] - positions)
            covariance[:-1, :-1] = _centred(walk, mass[:-1] / mass[:-1].sum())
        return covariance

    def _likely_in_a_pair(self, ruler: Ruler, mass: Floats) -> Floats:
        """One input often scales what another does, so a pair is likely to have the shapes of their own effects."""
        covariance = np.zeros((ruler.size, ruler.size))
        if not self.labelled:
            line = self.line(ruler, tamed=True)
            covariance += _LINE_IN_A_PAIR * np.outer(line, line)
        if self.effect:
            effect = np.sum([values @ refinement(fitted_on, ruler).T for fitted_on, values in self.effect], axis=0)
            effect -= effect @ mass[:, None]
            covariance += _EFFECT_IN_A_PAIR * effect.T @ effect / ((effect**2 @ mass).sum() or 1)
        return covariance

    def _levelling(self, ruler: Ruler) -> Floats:
        """The matrix that holds a function of the nodes level at the edges.

        Two long tails would multiply in a pair's corner, where too few rows are to correct them.
        """
        values = np.sort(self._values[~np.isnan(self._values)])
        if self.labelled or not len(values):
            return np.eye(ruler.size)
        edge = min(_ROWS_AT_AN_EDGE, len(values) // 10)
        low, high = values[edge], values[-1 - edge]
        if low == high:
            return np.eye(ruler.size)
        return refinement(ruler, replace(ruler, knots=np.clip(ruler.knots, low, high)))

    def mass(self, ruler: Ruler) -> Floats:
        """Each node's share of the rows' weight."""
        if self._shares is not None:
            return np.append(self._shares, 0)
        if ruler not in self._masses:
            nodes, weights = corners_on(ruler, self._values)
            totals = np.bincount(nodes.ravel(), (weights * self._weights).ravel(), ruler.size)
            self._masses[ruler] = totals / self._weights.sum()
        return self._masses[ruler]


def _fences(values: Floats, weights: Floats) -> tuple[float, float]:
    """Where the two tails begin."""
    shares = [_TAIL, 0.25, 0.75, 1 - _TAIL]
    low, first, third, high = np.quantile(values, shares, weights=weights, method="inverted_cdf")
    return min(low, first - _FENCE * (third - first)), max(high, third + _FENCE * (third - first))


def _tamed(values: Floats, low: float, high: float) -> Floats:
    """A distance d beyond a fence becomes  s log(1 + d / s),  which leaves the fence with a slope of 1."""
    if low == high:
        return values
    within = np.clip(values, low, high)
    scale = _TAIL_SCALE * (high - low)
    return within + np.sign(values - within) * scale * np.log1p(np.abs(values - within) / scale)


def _centred(covariance: Floats, mass: Floats) -> Floats:
    centring = np.eye(len(mass)) - mass
    return centring @ covariance @ centring.T


def _distinct(values: Floats, weights: Floats, ends: tuple[float, float] | None) -> tuple[Floats, Floats]:
    """The values that occur, and the weight of each."""
    known = ~np.isnan(values)
    values = np.append(values[known], ends or [])
    if not len(values):
        return np.zeros(1), np.ones(1)
    weights = np.append(weights[known], [0, 0] if ends else [])
    # Blocks hold values less a shift, and adding it back leaves 0.30000000000000004 for 0.3.
    largest = np.abs(values).max()
    if 1e-200 < largest < 10**_DIGITS:
        values = values.round(_DIGITS - int(np.log10(largest)))
    distinct, places = np.unique(values + 0.0, return_inverse=True)
    totals = np.bincount(places, weights)
    return distinct, np.maximum(totals, weights.max() * 1e-6 or 1)


def _choose_knots(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The knots in the order in which finer rulers add them, and where each lies along the input, from 0 to 1."""
    if len(values) == 1:
        return values, np.zeros(1)
    usual = weights.sum() / min(len(values), MOST_KNOTS)
    room = np.where(weights > usual, usual * (weights / usual) ** _TIE_POWER, weights)
    by_rank = room[1:] + room[:-1]
    by_value = np.diff(values)
    steps = (1 - _SHARE_BY_VALUE) * by_rank / by_rank.sum() + _SHARE_BY_VALUE * by_value / by_value.sum()
    positions = np.append(0, np.cumsum(steps))
    chosen = _by_halving(positions.tolist())
    return values[chosen], positions[chosen]


def _by_halving(positions: list[float]) -> Ints:
    """The two ends, and then again and again the position nearest the middle of the widest gap."""
    chosen = [0, len(positions) - 1]
    gaps = [(-1.0, 0, len(positions) - 1)]  # Minus the width comes first, so that the heap gives the widest.
    while gaps and len(chosen) < MOST_KNOTS:
        _, first, last = heapq.heappop(gaps)
        if last - first < 2:
            continue
        middle = (positions[first] + positions[last]) / 2
        above = bisect_left(positions, middle, first, last)
        nearest = above - 1 if middle - positions[above - 1] < positions[above] - middle else above
        nearest = min(max(nearest, first + 1), last - 1)
        chosen.append(nearest)
        heapq.heappush(gaps, (positions[first] - positions[nearest], first, nearest))
        heapq.heappush(gaps, (positions[nearest] - positions[last], nearest, last))
    return np.array(chosen)
