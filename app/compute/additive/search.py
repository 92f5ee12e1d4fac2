"""Chooses a model's link and its components: curves first, then pairs and finer grids for as long as they help.

A new component passes three tests. The residuals must call for it (`screening`). Once fitted, it must raise the
marginal likelihood. And the round that brought it must lower the leave-one-out loss. At the end, a whole family of
lines, curves or labels that shows no more than noise would is flattened, and so is a lone curve of many bends.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from app.compute.additive.axes import InputAxis
from app.compute.additive.components import Component, Family, Inputs, LocalComponent, SmoothComponent
from app.compute.additive.evidence import Posterior
from app.compute.additive.monotone import Directions
from app.compute.additive.priors import intercept, main_effect, smooth_pair
from app.compute.additive.reml import RemlFit, fit_reml
from app.compute.additive.rows import AdditiveRows, measure
from app.compute.additive.screening import PairScreen, finer_components
from app.compute.arrays import Floats
from app.compute.links import respond
from app.compute.losses import Loss
from app.compute.quantiles import weighted_median

_ROUNDS = 3
_PAIRS_A_ROUND = 16
_FIRST_STEPS, _LATER_STEPS = 12, 4
"""Of REML: from nothing, and from an earlier fit."""
# These are standard errors, by which a change must lower the leave-one-out loss.
_FOR_THE_FIRST_PAIRS = 1.0
"""That loss flatters the best of many."""
_FOR_THE_FIRST_PAIRS_UNDER_A_CHOSEN_LINK = 2.0
"""Pairs multiply under a log link, so false ones cost most on the few largest rows."""
_TO_GO_ON = 2.5
"""For another round to be worth its time."""
_TO_CHANGE_THE_LINK = 1.0

_BENT = 2
"""The edf of a curve that is screened again in each round."""
_WINSORISED_ROWS = 3
_LEAST_LOCAL_EDF = 0.3
_LEAST_EDF = 0.5
"""Of an effect whose shape is worth trying in a pair."""
_FLATTENED = 0.02
"""Multiplies the variances of a family that shows no more than noise would."""
_WIGGLY = 3
"""The edf beyond which a curve needs evidence of its own, and not only its family's."""
_MOST_LOOSENING = 6
"""Of a local component's variance."""
# These are in log marginal likelihood.
_TO_TRY_A_PAIR = 0.2
_TO_KEEP_A_PAIR = 2.5
_TO_FIND_A_PAIR = 1.0
"""Beyond the prior odds against it, for a model to have any."""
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
    """These inputs get no local components, since only smooth ones can be constrained."""


def search(rows: AdditiveRows, axes: Sequence[InputAxis], wishes: Wishes) -> RemlFit:
    fit = fit_curves(rows, axes, wishes.losses[0], wishes.monotone)
    for loss in wishes.losses[1:]:
        rival = fit_curves(rows, axes, loss, wishes.monotone)
        fall, error = _mean_fall(_left_out_errors(fit), _left_out_errors(rival), rows)
        if fall > _TO_CHANGE_THE_LINK * error:
            fit = rival

    _tell_effects(fit, axes)
    screen = None
    if not isinstance(wishes.pairs, int):
        listed = [smooth_pair(axes[first], axes[second], fit.row_noise, noise=0) for first, second in wishes.pairs]
        fit = fit.refit([*fit.components.all, *(pair for pair in listed if pair.width)], _FIRST_STEPS)
    elif wishes.pairs:
        screen = PairScreen(fit, axes, most_pairs=wishes.pairs)

    for _ in range(_ROUNDS):
        grown = _grown(fit, axes, wishes.monotone, screen)
        if grown is None:
            break
        if fit.stated_loss is wishes.losses[0]:
            fall, error = _fall_in_loss(fit, grown)
            bar = _FOR_THE_FIRST_PAIRS * error
        else:
            # A loss that was chosen here only stands in for the first, by which the model is scored.
            fall, error = _fall_in_squares(fit, grown)
            bar = _FOR_THE_FIRST_PAIRS_UNDER_A_CHOSEN_LINK * error
        brings_first_pairs = grown.components.pairs and not fit.components.pairs
        if fall > (bar if brings_first_pairs else 0):
            fit = grown
        if not fall > _TO_GO_ON * error:
            break
    return _with_final_variances(_without_chance_effects(fit))


def fit_curves(rows: AdditiveRows, axes: Sequence[InputAxis], loss: Loss, monotone: Collection[int] = ()) -> RemlFit:
    """An effect for each input, and no pairs."""
    constant = intercept(_starting_scores(rows, loss))
    _, derivatives, dispersion = measure(rows, loss, constant.coefficients + rows.offset, edf=1)
    # What the intercept leaves unexplained, on the scale of the scores. A rare event would make it huge on a log scale.
    variance = dispersion / derivatives.curvature.mean()
    if loss.link != "identity":
        variance = min(variance, 10)
    components: list[Component] = [constant]
    for index, axis in enumerate(axes):
        # An exponential would make a wild prediction of a line's far end.
        components += main_effect(axis, len(axes), variance, monotone=index in monotone, tamed=loss.link == "log")
    fit = fit_reml(rows, loss, components, _FIRST_STEPS)
    finer = _refinements(fit, axes, monotone, least_edf=0)
    if not finer:
        return fit
    refined = fit.refit([*fit.components.all, *finer], _LATER_STEPS)
    fall, _ = _fall_in_loss(fit, refined)
    return refined if fall > 0 else fit


def _fall_in_loss(fit: RemlFit, grown: RemlFit) -> tuple[float, float]:
    y = fit.rows.y
    return _mean_fall(grown.loss.value(y, fit.left_out), grown.loss.value(y, grown.left_out), fit.rows)


def _fall_in_squares(fit: RemlFit, grown: RemlFit) -> tuple[float, float]:
    return _mean_fall(_left_out_errors(fit) ** 2, _left_out_errors(grown) ** 2, fit.rows)


def _tell_effects(fit: RemlFit, axes: Sequence[InputAxis]) -> None:
    of_input: defaultdict[int, list[Component]] = defaultdict(list)
    for component in fit.components.all[1:]:
        of_input[component.inputs[0]].append(component)
    for index, components in of_input.items():
        if sum(each.edf for each in components) > _LEAST_EDF * fit.loss.outputs:
            axes[index].effect = [(each.grid[0], each.to_nodes(each.coefficients)) for each in components]


def _starting_scores(rows: AdditiveRows, loss: Loss) -> Floats:
    if loss.robust:
        return np.array([weighted_median(rows.y - rows.offset[0], rows.weights)])
    mean = np.average(loss.response(rows.y), axis=1, weights=rows.weights)
    # A class that the rows lack starts as if half a row had it.
    least = 0.5 / len(rows.y)
    guess = loss.guess_intercept(np.clip(mean, least, 1 - least) if loss.classifies else mean)
    if loss.link == "log":
        return guess - logsumexp(rows.offset, axis=1, b=rows.weights / rows.weights.sum())
    return guess - np.average(rows.offset, axis=1, weights=rows.weights)


def _left_out_errors(fit: RemlFit) -> Floats:
    """Absolute, since the largest few would decide by squares."""
    return np.abs(respond(fit.loss.link, fit.left_out) - fit.rows.y)


def _mean_fall(before: Floats, after: Floats, rows: AdditiveRows) -> tuple[float, float]:
    """Of the rows' held-out losses, with its standard error.

    The few largest changes are winsorised: they come from outliers, for which one Newton step is also a poor guess.
    """
    fall = np.nan_to_num(before - after)
    n_cases = rows.cases.sum()
    tail = (min(_WINSORISED_ROWS, n_cases // 20) + 0.5) / max(n_cases, 1)
    fall = np.clip(fall, *np.quantile(fall, [tail, 1 - tail], weights=rows.cases, method="inverted_cdf"))
    mean = float(np.average(fall, weights=rows.weights))
    deviations = (fall - mean) * rows.weights
    independent = deviations / np.sqrt(rows.cases) if rows.groups is None else rows.groups.members @ deviations
    return mean, float(np.linalg.norm(independent) / rows.weights.sum())


def _grown(
    fit: RemlFit, axes: Sequence[InputAxis], monotone: Collection[int], screen: PairScreen | None
) -> RemlFit | None:
    """With the components that the residuals call for and that then prove their worth. None if there are none."""
    new = [*_refinements(fit, axes, monotone, _BENT), *(_likely_pairs(fit, axes, screen) if screen else [])]
    if not new:
        return None
    grown = fit.refit([*fit.components.all, *new], _LATER_STEPS)
    unproven = _unproven_pairs(grown, screen) if screen else []
    idle = [each for each in grown.components.local if each.edf < _LEAST_LOCAL_EDF]
    kept = [each for each in grown.components.all if each.inputs not in unproven and each not in idle]
    if {each.key for each in kept} == {each.key for each in fit.components.all}:
        return None
    return grown.refit(kept, most_steps=1) if unproven or idle else grown


def _edf_of_effects(fit: RemlFit) -> dict[Inputs, float]:
    edf: defaultdict[Inputs, float] = defaultdict(float)
    for component in fit.components.all[1:]:
        edf[component.inputs] += component.edf
    return edf


def _refinements(
    fit: RemlFit, axes: Sequence[InputAxis], monotone: Collection[int], least_edf: float
) -> list[LocalComponent]:
    edf = _edf_of_effects(fit)
    effects = [inputs for inputs in edf if edf[inputs] >= least_edf and set(inputs).isdisjoint(monotone)]
    # The best of many candidates looks good by chance, which matters less once the inputs have shown some effect.
    shows_effects = sum(edf.values()) > len(axes)
    least_gain = _TO_REFINE if shows_effects else np.log(3 * max(len(axes), 1)) + _TO_FIND_ANY
    return [finer for inputs in effects for finer in finer_components(fit, axes, inputs, least_gain)]


def _likely_pairs(fit: RemlFit, axes: Sequence[InputAxis], screen: PairScreen) -> list[SmoothComponent]:
    present = fit.components.pairs
    if not screen.n_candidates or len(present) >= screen.most_pairs:
        return []
    prospects = screen.prospects(fit)
    likely = [pair for pair in prospects if prospects[pair].gain > _TO_TRY_A_PAIR and pair not in present]
    likely.sort(key=lambda pair: screen.log_odds_against(pair) - prospects[pair].gain)
    noise = fit.row_noise / len(fit.rows.y)
    return [
        smooth_pair(axes[first], axes[second], prospects[first, second].variance, noise)
        for first, second in likely[:_PAIRS_A_ROUND]
    ]


def _unproven_pairs(fit: RemlFit, screen: PairScreen) -> list[Inputs]:
    """The weakest is dropped until the rest are proven: one at a time, since two can stand in for each other."""
    members = {pair: [each for each in fit.components.all if each.inputs == pair] for pair in fit.components.pairs}
    posterior = Posterior(fit, [each for of_pair in members.values() for each in of_pair])
    while members:
        evidence = {pair: posterior.evidence(of_pair) for pair, of_pair in members.items()}
        # The more pairs are in, the likelier is each. A doubtful one is shrunk, and so gets the benefit of the doubt.
        allowance = np.log(len(members)) + 1
        needed = {pair: max(screen.log_odds_against(pair) - allowance, _TO_KEEP_A_PAIR) for pair in members}
        weakest = min(members, key=lambda pair: evidence[pair] - needed[pair])
        if evidence[weakest] >= needed[weakest] and len(members) <= screen.most_pairs:
            break
        posterior.drop(members.pop(weakest))
    # One of many candidates often gets this far by chance. So the best must beat its odds.
    surplus = [posterior.evidence(of_pair) - screen.log_odds_against(pair) for pair, of_pair in members.items()]
    if max(surplus, default=0) < _TO_FIND_A_PAIR:
        return fit.components.pairs
    return [pair for pair in fit.components.pairs if pair not in members]


def _without_chance_effects(fit: RemlFit) -> RemlFit:
    """REML finds a little variance in half of all noise. Where it is no more than that, a family is all but flat."""
    families: set[Family] = {each.family for each in fit.components.smooth if each.family}
    while families:
        # One at a time, since lines and curves can each stand in for the other.
        members = {family: [each for each in fit.components.all if each.family == family] for family in families}
        evidence, weakest = min((Posterior(fit, found).evidence(found), family) for family, found in members.items())
        if evidence >= _TO_KEEP_A_FAMILY:
            break
        families.remove(weakest)
        flattened = [
            replace(each, variance=each.variance * _FLATTENED) if each.family == weakest else each
            for each in fit.components.all
        ]
        fit = fit.refit(flattened, most_steps=1)
    return fit


def _with_final_variances(fit: RemlFit) -> RemlFit:
    factors = _flattening_of_lone_curves(fit) | _loosening_of_local_components(fit)
    if not factors:
        return fit
    changed = [replace(each, variance=each.variance * factors.get(each, 1)) for each in fit.components.all]
    return fit.refit(changed, most_steps=1)


def _flattening_of_lone_curves(fit: RemlFit) -> dict[Component, float]:
    """Factors for variances. Where curves are few, a strong one raises the others' variances, and they follow noise."""
    wiggly = [each for each in fit.components.smooth if each.family == "curves" and each.edf > _WIGGLY]
    posterior = Posterior(fit, wiggly)
    return {each: _FLATTENED for each in wiggly if posterior.evidence([each]) < 0}


def _loosening_of_local_components(fit: RemlFit) -> dict[Component, float]:
    """Factors for variances. The Hessian leaves out how a local component overlaps the rest of its effect.

    That overrates its edf, and so underrates its variance: the more, the smaller its share of the effect.
    """
    edf = _edf_of_effects(fit)
    factors: dict[Component, float] = {}
    for each in fit.components.local:
        overlap = (edf[each.inputs] / each.edf) ** 2
        # Beyond this the rows would set over a third of its coefficients, and it would follow their noise.
        room = (each.coefficients.size - each.edf) / (2 * each.edf)
        if (factor := min(overlap, room, _MOST_LOOSENING)) > 1:
            factors[each] = factor
    return factors
