"""Chooses a model's link and its parts: curves first, then pairs and finer grids for as long as they help."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import logsumexp

from app.compute.additive.axes import InputAxis
from app.compute.additive.components import Component, Family, Inputs, LocalPart
from app.compute.additive.monotone import Directions
from app.compute.additive.priors import intercept, main_effect, smooth_pair
from app.compute.additive.rows import InputRows
from app.compute.additive.screening import PairScreen, finer_parts
from app.compute.additive.smoothing import Smoothed, measure, smooth
from app.compute.arrays import Floats
from app.compute.links import respond
from app.compute.losses import Loss
from app.compute.quantiles import weighted_median

_ROUNDS = 3
_PAIRS_A_ROUND = 16
_FIRST_STEPS = 12
_LATER_STEPS = 4
_STANDARD_ERRORS = 1.5
_WINSORISED = 3
_LEAST_EDF = 0.3
_FLATTENED = 0.02
# These are in log marginal likelihood.
_TO_TRY_A_PAIR = 0.2
_TO_KEEP_A_PAIR = 2.5
_TO_KEEP_A_FAMILY = 2.0
_TO_REFINE = 2.0
_TO_FIND_ANY = 3.0
"""Beyond the log of the number of candidates, so that noise seldom yields even one."""


@dataclass(frozen=True)
class Wishes:
    losses: Sequence[Loss]
    """Of a regression, several may compete on held-out error."""
    pairs: int | Sequence[Inputs]
    """The most to look for, or the very ones."""
    monotone: Directions
    """These inputs get no local parts, since only smooth ones can be constrained."""


def search(rows: InputRows, axes: Sequence[InputAxis], wishes: Wishes) -> Smoothed:
    loss, *rivals = wishes.losses
    fit = fit_curves(rows, axes, loss, wishes.monotone)
    for rival in rivals:
        other = fit_curves(rows, axes, rival, wishes.monotone)
        if _gain(_left_out_errors(fit), _left_out_errors(other), rows)[0] > 0:
            loss, fit = rival, other
    screen = None
    if not isinstance(wishes.pairs, int):
        given = [smooth_pair([axes[index] for index in pair], _spread(fit), noise=0) for pair in wishes.pairs]
        fit = smooth(
            rows, loss, [*fit.parts.components, *(each for each in given if each.width)], _FIRST_STEPS, fit.gram
        )
    elif wishes.pairs:
        screen = PairScreen(fit, axes)
    for _ in range(_ROUNDS):
        grown = _grown(fit, axes, loss, wishes, screen)
        if grown is None:
            break
        before, after = (grown.loss.value(rows.y, each.left_out) for each in (fit, grown))
        gain, error = _gain(before, after, rows)
        if not gain > _STANDARD_ERRORS * error:
            break
        fit = grown
    return _without_chance_effects(fit, loss)


def _gain(before: Floats, after: Floats, rows: InputRows) -> tuple[float, float]:
    """The mean fall in the rows' held-out losses, and its standard error.

    The few largest changes are winsorised: they come from outliers, for which one Newton step is also a poor guess.
    """
    fall = np.nan_to_num(before - after)
    count = min(_WINSORISED, len(fall) // 20)
    fall = np.clip(fall, *np.sort(fall)[[count, -1 - count]])
    mean = float(np.average(fall, weights=rows.weights))
    return mean, float(np.linalg.norm((fall - mean) * rows.weights / np.sqrt(rows.cases)) / rows.weights.sum())


def fit_curves(rows: InputRows, axes: Sequence[InputAxis], loss: Loss, monotone: Collection[int] = ()) -> Smoothed:
    constant = intercept(_null_scores(rows, loss))
    _, derivatives, dispersion = measure(rows, loss, constant.coefficients + rows.offset, edf=1)
    variance = min(dispersion / derivatives.curvature.mean(), np.inf if loss.link == "identity" else 10)
    components: list[Component] = [constant]
    for index, axis in enumerate(axes):
        components += main_effect(axis, len(axes), variance, monotone=index in monotone)
    fit = smooth(rows, loss, components, _FIRST_STEPS)
    if finer := _refinements(fit, axes, monotone):
        return smooth(rows, loss, [*fit.parts.components, *finer], _LATER_STEPS, fit.gram)
    return fit


def _null_scores(rows: InputRows, loss: Loss) -> Floats:
    if loss.robust:
        return np.array([weighted_median(rows.y - rows.offset[0], rows.weights)])
    mean = np.average(loss.response(rows.y), axis=1, weights=rows.weights)
    # A class that the rows lack starts as if half a row had it.
    least = 0.5 / len(rows.y)
    guess = loss.guess_intercept(np.clip(mean, least, 1 - least) if loss.classifies else mean)
    if loss.link == "log":
        return guess - logsumexp(rows.offset, axis=1, b=rows.weights / rows.weights.sum())
    return guess - np.average(rows.offset, axis=1, weights=rows.weights)


def _spread(fit: Smoothed) -> float:
    return fit.dispersion / float(fit.derivatives.curvature.mean())


def _left_out_errors(fit: Smoothed) -> Floats:
    """Absolute, since the largest few would decide by squares."""
    return np.abs(respond(fit.loss.link, fit.left_out) - fit.rows.y)


def _refinements(fit: Smoothed, axes: Sequence[InputAxis], monotone: Collection[int]) -> list[LocalPart]:
    effects = dict.fromkeys(each.inputs for each in fit.parts.components[1:])
    free = [inputs for inputs in effects if not any(index in monotone for index in inputs)]
    # The best of many candidates looks good by chance, which matters less once the inputs have shown some effect.
    explains = sum(each.edf for each in fit.parts.components[1:]) > len(axes)
    least_gain = _TO_REFINE if explains else np.log(3 * len(axes)) + _TO_FIND_ANY
    return [part for inputs in free for part in finer_parts(fit, axes, inputs, least_gain)]


def _grown(
    fit: Smoothed, axes: Sequence[InputAxis], loss: Loss, wishes: Wishes, screen: PairScreen | None
) -> Smoothed | None:
    """With the parts that the residuals call for and that then prove their worth. None if there are none."""
    new: list[Component] = [*_refinements(fit, axes, wishes.monotone)]
    present = {each.inputs for each in fit.parts.components if len(each.inputs) == 2}
    most = wishes.pairs if isinstance(wishes.pairs, int) else 0
    if screen and screen.n_pairs and len(present) < most:
        promises = screen.promises(fit)
        hopeful = [pair for pair, own in promises.items() if own.gain > _TO_TRY_A_PAIR and pair not in present]
        for pair in sorted(hopeful, key=lambda pair: -promises[pair].gain)[:_PAIRS_A_ROUND]:
            new.append(
                smooth_pair([axes[index] for index in pair], promises[pair].variance, _spread(fit) / len(fit.rows.y))
            )
    if not new:
        return None
    grown = smooth(fit.rows, loss, [*fit.parts.components, *new], _LATER_STEPS, fit.gram)
    unproven = _unproven(grown, screen.n_pairs, most) if screen else set()
    kept = [
        each
        for each in grown.parts.components
        if each.inputs not in unproven and not (isinstance(each, LocalPart) and each.edf < _LEAST_EDF)
    ]
    if {each.key for each in kept} == {each.key for each in fit.parts.components}:
        return None
    return grown if len(kept) == len(grown.parts.components) else smooth(fit.rows, loss, kept, 1, grown.gram)


def _unproven(fit: Smoothed, n_candidates: int, most: int) -> set[Inputs]:
    """The prior odds on a pair are the number that are in over the number that are out, so the first needs most."""
    pairs = [each.inputs for each in fit.parts.smooth if len(each.inputs) == 2]
    evidence = {pair: fit.evidence(partial(_is_of, pair)) for pair in pairs}
    ranked = sorted(evidence, key=lambda pair: -evidence[pair])
    if not ranked or evidence[ranked[0]] < np.log(n_candidates) + _TO_FIND_ANY:
        return set(ranked)
    count = min(len(ranked), most)
    while count > 1 and evidence[ranked[count - 1]] < max(
        np.log((n_candidates - count + 1) / count) - 1, _TO_KEEP_A_PAIR
    ):
        count -= 1
    return set(ranked[count:])


def _is_of(inputs: Inputs, part: Component) -> bool:
    return part.inputs == inputs


def _is_in(family: Family, part: Component) -> bool:
    return part.family == family


def _without_chance_effects(fit: Smoothed, loss: Loss) -> Smoothed:
    """REML finds a little variance in half of all noise. Where it is no more than that, a family is all but flat."""
    families = sorted({each.family for each in fit.parts.smooth if each.family})
    while families:
        # One at a time, since lines and curves can each stand in for the other.
        evidence, weakest = min((fit.evidence(partial(_is_in, family)), family) for family in families)
        if evidence >= _TO_KEEP_A_FAMILY:
            break
        families.remove(weakest)
        flattened = [
            replace(each, variance=each.variance * _FLATTENED) if each.family == weakest else each
            for each in fit.parts.components
        ]
        fit = smooth(fit.rows, loss, flattened, 1, fit.gram)
    return fit
