"""Where the steps of a number begin and end.

Curves are fitted first, so that each input is judged beside the others. Dynamic programming then finds the steps
that lie nearest to its curve and the residuals, where each edge has a price, and a round one is cheaper.
The candidates for an edge part an input's rows into cells, and a step is a run of cells.
"""

from collections.abc import Collection, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.optimize import isotonic_regression

from app.compute.additive.axes import InputFacts
from app.compute.additive.copies import without_copies
from app.compute.additive.fit import AdditiveFit
from app.compute.additive.grids import shape_of
from app.compute.additive.lookup import EffectTable, Lookup
from app.compute.additive.monotone import Directions
from app.compute.additive.rows import AdditiveRows, Derivatives
from app.compute.arrays import TINY, Floats, Ints
from app.compute.losses import Loss
from app.compute.steps.numbering import Edges, as_held
from app.compute.steps.round_numbers import round_date, round_number

_LEAST_SHARE = 0.002
_LEAST_ROWS = 20
_FEWEST_STEPS = 4
"""A step has that share of the rows that have a value, and that many rows, unless that leaves no room for these."""
_SMALL_SHARE = 0.05
"""A step with less than this share of the rows is small."""
_WINDOWS = (4, 8, 16, 32, 64, 128, 256)
"""The rows are parted into this many windows of equal count, and each offers its roundest number as an edge."""
_MOST_ROOM = 0.01
"""Of the rows. A value that more of them share would leave few windows to the other values."""
_RESIDUALS = 0.75
"""Their weight beside the curve. A curve blurs a jump, and the residuals alone would put edges in noise."""
_PRICE = 5.0
"""Of an edge, in squared standard errors. Noise gains more with more classes, about as the root of their number."""
_PRICE_OF_A_SMALL_STEP = 1.0
"""Beyond that of its edges."""
_DEARER = 0.15
_DEARER_BY_SIGNAL = 3e-4
"""For each halving of the windows: as a share of an edge's price, and of all that the input's steps could explain."""

_Followed = tuple[Floats, Floats]
"""Each row's weight and value, of something that an input's steps should lie near."""


def choose_edges(
    sample: AdditiveRows,
    facts: Sequence[InputFacts],
    curves: AdditiveFit,
    monotone: Directions,
    dates: Collection[int],
    shifts: Floats,
    most_steps: int,
) -> Edges:
    """For every number and date. One that shows no effect has none. `shifts` are as in `as_held`."""
    rows = without_copies(sample, classifies=curves.loss.classifies).with_weights_capped()
    tables = curves.tables(with_trend=[])
    z = curves.base[:, None] + Lookup(list(tables.values()), len(curves.base)).total(rows.x) + rows.offset
    fitted = Derivatives.at(rows, curves.loss, z)
    edges: dict[int, Floats] = {index: np.empty(0) for index, each in enumerate(facts) if each.shares is None}
    for index in edges:
        known = np.flatnonzero(~np.isnan(rows.x[index]))
        if (index,) not in tables or not len(known):
            continue
        x, cases = rows.x[index, known], rows.cases[known]
        candidates, halvings = _candidates(x, cases, shifts[index], dated=index in dates)
        cells = as_held(candidates, shifts[index]).searchsorted(x)
        followed = _working_responses(rows, curves.loss, z, fitted, tables[index,])
        for pair in (table for inputs, table in tables.items() if len(inputs) == 2 and index in inputs):
            followed += _lines_along(pair, index, rows.x[index], fitted.curvature)
        weights, sums = _by_cell(followed, known, cells)
        if index in monotone:
            sums[0] = _isotonic_sums(weights[0], sums[0], rising=bool(monotone[index] > 0))
        gains = _gains(weights, sums)
        # What a step for every cell would explain, beyond a single step.
        signal = (sums**2 / weights).sum() - gains[0, -1]
        noise = _noise(curves, index)
        gains -= noise * _prices_of_sizes(np.bincount(cells, cases).astype(float))
        prices = _prices_of_edges(halvings, noise, signal, n_outputs=len(z))
        edges[index] = candidates[_best_edges(gains, prices, most_steps)]
    return edges


def _candidates(x: Floats, cases: Floats, shift: float, *, dated: bool) -> tuple[Floats, Ints]:
    """Rising, with rows between any two, and for each the number of halvings that first offered it."""
    values, places = np.unique(x, return_inverse=True)
    room = np.minimum(np.bincount(places, cases), _MOST_ROOM * cases.sum())
    share_below = np.cumsum(room) / room.sum()
    # A value that was itself round may be held a little above that.
    lowered = values - 2 * np.spacing(np.abs(values) + abs(shift))
    rounded = partial(round_date, whole_days=np.allclose(values, values.round(), 0, 1e-9)) if dated else round_number
    found: dict[int, tuple[float, int]] = {}
    for halvings, count in enumerate(_WINDOWS):
        ends = np.unique([*share_below.searchsorted(np.arange(count) / count), len(values) - 1])
        for low, high in pairwise(lowered[ends].tolist()):
            edge = rounded(low, high)
            found.setdefault(int(values.searchsorted(as_held(edge, shift), "right")), (edge, halvings))
    rising = [found[place] for place in sorted(found) if 0 < place < len(values)]
    return np.array([edge for edge, _ in rising]), np.array([halvings for _, halvings in rising])


def _working_responses(
    rows: AdditiveRows, loss: Loss, z: Floats, fitted: Derivatives, curve: EffectTable
) -> list[_Followed]:
    """For each output: the curve plus some of the residuals."""
    effect = Lookup([curve], len(z)).total(rows.x)
    effect -= np.average(effect, axis=1, weights=fitted.curvature)[:, None]
    # Rows that the curve makes all but certain have no curvature there, and yet much to lose from a poor step.
    curvature = np.maximum(fitted.curvature, Derivatives.at(rows, loss, z - effect / 2).curvature)
    return list(zip(curvature, effect - _RESIDUALS * fitted.gradient / curvature, strict=True))


def _lines_along(pair: EffectTable, index: int, x: Floats, curvature: Floats) -> list[_Followed]:
    """The pair along one input, for each output and each node of the other."""
    side = [ruler.input for ruler in pair.grid].index(index)
    knots = pair.grid[side].knots
    followed = []
    for effect, weight in zip(pair.effect, curvature, strict=True):
        lines = np.moveaxis(effect.reshape(shape_of(pair.grid)), side, -1)
        shared = weight / len(lines)
        followed += [(shared, np.interp(x, knots, line[:-1])) for line in lines]
    return followed


def _by_cell(followed: Sequence[_Followed], known: Ints, cells: Ints) -> tuple[Floats, Floats]:
    """The weights and the weighted sums, each as (followed, cells). `cells` are those of the `known` rows."""
    weights = [np.bincount(cells, weight[known]) for weight, _ in followed]
    sums = [np.bincount(cells, (weight * values)[known]) for weight, values in followed]
    return np.maximum(weights, TINY), np.array(sums, float)


def _isotonic_sums(weights: Floats, sums: Floats, *, rising: bool) -> Floats:
    """The nearest sums whose means go one way."""
    return weights * isotonic_regression(sums / weights, weights=weights, increasing=rising).x


def _noise(curves: AdditiveFit, index: int) -> float:
    """What a needless edge of this input would gain on average, which is more where rows come in groups."""
    components = curves.centring.components.all
    return curves.dispersion * max(each.design_effect for each in components if index in each.inputs)


def _of_steps(values: Floats) -> Floats:
    """[i, j] is the sum over a step of the cells from i up to j."""
    running = np.append(0, np.cumsum(values))
    return running - running[:, None]


def _gains(weights: Floats, sums: Floats) -> Floats:
    """The sum of squares that each possible step explains."""
    gains = np.zeros((weights.shape[1] + 1,) * 2)
    for weight, summed in zip(weights, sums, strict=True):
        gains += _of_steps(summed) ** 2 / np.maximum(_of_steps(weight), 1e-12 * weight.sum())
    return gains


def _prices_of_sizes(counts: Floats) -> Floats:
    """Infinite for a step of too few rows."""
    sizes, total = _of_steps(counts), counts.sum()
    least = max(_LEAST_SHARE * total, min(_LEAST_ROWS, total / _FEWEST_STEPS))
    return np.select([sizes < least, sizes < _SMALL_SHARE * total], [np.inf, _PRICE_OF_A_SMALL_STEP], 0)


def _prices_of_edges(halvings: Ints, noise: float, signal: float, *, n_outputs: int) -> Floats:
    of_roundest = noise * _PRICE * np.sqrt(n_outputs)
    return of_roundest + halvings * (_DEARER * of_roundest + _DEARER_BY_SIGNAL * signal)


def _best_edges(gains: Floats, prices: Floats, most_steps: int) -> Ints:
    """Their places among the candidates. Candidate i lies between cells i and i + 1."""
    net = gains - np.concatenate([[0], prices, [0]])[:, None]
    # The best gain up to each cell with at most so many steps, and where the last of those steps starts.
    best = np.append(0, np.full(len(net) - 1, -np.inf))
    starts = []
    for _ in range(most_steps):
        totals = best[:, None] + net
        starts.append(totals.argmax(axis=0))
        best = np.append(0, totals.max(axis=0)[1:])
    chosen, end = [], len(net) - 1
    while end := starts.pop()[end]:
        chosen.append(end - 1)
    return np.array(chosen[::-1], np.intp)
