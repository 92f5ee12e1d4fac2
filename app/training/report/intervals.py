"""Calibrates a regression's intervals on its held-out errors, and checks what exact intervals assume."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from app.compute.arrays import Floats, Ints
from app.compute.metrics.scores import Scores, pool
from app.features.frame import Source, is_missing
from app.scoring.conformal import Conformal, ErrorBand, Zeros
from app.scoring.model import Model
from app.spec.results import ScoredRows
from app.training.plan.plan import Plan
from app.training.report.error_scale import fit_scale

_MOST_ROWS = 50_000
_ENOUGH_COMPLETE_ROWS = 200
_ROWS_FOR_A_GAP = 30
_HARMLESS = 1.1
"""The errors of the rows that lack an input, over those of the others."""
_BAND_ROWS = 400
_MOST_BANDS = 12
_ROWS_FOR_A_SHARE = 50
_MOST_SHARES = 40
_UNEQUAL_SPREAD_P = 0.01
_TOLERATED_MISS = 0.04
"""By which exact intervals may cover more or less than their level."""


@dataclass(frozen=True)
class _HeldOut:
    """In ascending order of prediction."""

    predicted: Floats
    actual: Floats
    counts: Floats
    """How many cases each row stands for."""
    harmless_gaps: list[str]

    @property
    def errors(self) -> Floats:
        return self.actual - self.predicted


def with_intervals(
    model: Model, scores: Mapping[ScoredRows, Scores], breusch_pagan_p: float | None, plan: Plan, source: Source
) -> Model:
    if model.classes is not None:
        return model
    held_out = _held_out(model, scores, plan, source)
    never_negative = model.smearing is None and all(each.actual.min() >= 0 for each in scores.values())
    conformal = None if held_out is None else _calibrate(model, held_out, plan, never_negative=never_negative)

    doubted = breusch_pagan_p is not None and breusch_pagan_p < _UNEQUAL_SPREAD_P
    # Other weights declare errors of unequal sizes, which only Breusch and Pagan's test allows for.
    one_size = plan.request.weight is None or plan.request.weight_type == "frequency"
    if held_out is not None and one_size and (error := model.predictor.typical_error):
        doubted = doubted or _normal_intervals_miss(held_out.errors / error)
    harmless_gaps = [] if held_out is None else held_out.harmless_gaps
    return model.model_copy(update={"conformal": conformal, "exact_in_doubt": doubted, "harmless_gaps": harmless_gaps})


def _held_out(model: Model, scores: Mapping[ScoredRows, Scores], plan: Plan, source: Source) -> _HeldOut | None:
    request = plan.request
    # After a time split, only the later rows show how errors grow once the training period is over.
    unused = {"train", "cv"} if request.split and request.split.time else {"train"}
    parts = [part for on, part in scores.items() if on not in unused]
    if not parts:
        return None
    share = _MOST_ROWS / sum(len(part.actual) for part in parts)
    rows = pool([_sampled(part, share) for part in parts]).weighted_rows()
    rows, harmless_gaps = _without_costly_gaps(rows.take(np.isfinite(rows.predicted)), model, plan, source)
    if not len(rows.actual):
        return None
    rows = rows.take(np.argsort(rows.predicted))
    counts = rows.weights_or_ones if request.weight_type == "frequency" else np.ones(len(rows.actual))
    return _HeldOut(rows.predicted, rows.actual, counts, harmless_gaps)


def _sampled(scores: Scores, share: float) -> Scores:
    """Before they are pooled: a streamed job has no room for a copy of all its scores."""
    n_rows = len(scores.actual)
    if share >= 1:
        return scores
    return scores.take(np.random.default_rng(0).choice(n_rows, round(share * n_rows), replace=False, shuffle=False))


def _without_costly_gaps(rows: Scores, model: Model, plan: Plan, source: Source) -> tuple[Scores, list[str]]:
    """A row that lacks an input gets a wider interval of its own, so its error should not widen the others'.

    Also gives the columns whose gaps were seen to cost nothing, as where a blank means "none".
    """
    sizes = np.abs(rows.actual - rows.predicted)
    kept = np.ones(len(sizes), bool)
    harmless = []
    texts = [text for term in model.predictor.compact_terms for text in term.texts]
    variables = [*model.encoding.numbers, *model.encoding.labels, *texts]
    for name in dict.fromkeys(variable.column for variable in variables):
        if not plan.profiles[name].n_missing:
            continue
        missing = is_missing(source.column(name))[rows.rows]
        without, others = sizes[missing], sizes[~missing]
        if len(without) >= _ROWS_FOR_A_GAP and (not len(others) or without.mean() <= _HARMLESS * others.mean()):
            harmless.append(name)
        else:
            kept &= ~missing
    enough = np.count_nonzero(kept) >= min(_ENOUGH_COMPLETE_ROWS, len(kept) / 2)
    return rows.take(kept) if enough else rows, harmless


@np.errstate(all="ignore")
def _calibrate(model: Model, held_out: _HeldOut, plan: Plan, *, never_negative: bool) -> Conformal:
    predicted = held_out.predicted
    link = model.predictor.output_link(None)
    ratios = link == "log"
    errors = np.nan_to_num(held_out.errors / predicted) if ratios else held_out.errors
    scale = fit_scale(predicted, errors, relative=ratios)
    scaled = np.nan_to_num(errors / scale.at(predicted))
    # A refit has learned what the first fit missed in the later rows. How far off that was tells, but not which way.
    split = plan.request.split
    either_way = bool(split and split.time and split.refit)

    def band(errors: Floats, counts: Floats) -> ErrorBand:
        if either_way:
            errors, counts = np.concatenate([errors, -errors]), np.tile(counts / 2, 2)
        return ErrorBand.of(1 + errors if ratios else errors, counts)

    starts = _band_starts(predicted)
    edges = predicted[starts - 1] / 2 + predicted[starts] / 2
    middles = np.array([np.median(part) for part in np.split(predicted, starts)])
    return Conformal(
        ratios=ratios,
        scale=scale,
        edges=edges.tolist(),
        ramps=np.minimum(edges - middles[:-1], middles[1:] - edges).tolist(),
        bands=list(map(band, np.split(scaled, starts), np.split(held_out.counts, starts))),
        least=0 if never_negative else None,
        most=1 if link == "logit" else None,
        zeros=_zeros(held_out) if never_negative and not held_out.actual.all() else None,
    )


def _band_starts(predicted: Floats) -> Ints:
    """Of each band but the first. Equal predictions share one, and one that they leave too small joins a neighbour."""
    size = len(predicted)
    n_bands = min(size // _BAND_ROWS, _MOST_BANDS)
    starts = [0]
    for index in range(1, n_bands):
        start = int(np.searchsorted(predicted, predicted[index * size // n_bands - 1], "right"))
        if min(start - starts[-1], size - start) >= 0.75 * _BAND_ROWS:
            starts.append(start)
    return np.array(starts[1:], int)


def _zeros(held_out: _HeldOut) -> Zeros:
    n_rows = len(held_out.actual)
    groups = np.array_split(np.arange(n_rows), np.clip(n_rows // _ROWS_FOR_A_SHARE, 1, _MOST_SHARES))
    return Zeros(
        predictions=[np.median(held_out.predicted[rows]) for rows in groups],
        shares=[np.average(held_out.actual[rows] == 0, weights=held_out.counts[rows]) for rows in groups],
    )


def _normal_intervals_miss(standardised: Floats) -> bool:
    """Whether they miss their level, beyond chance, over all the held-out rows or a third of their predictions."""
    for errors in filter(len, [standardised, *np.array_split(standardised, 3)]):
        for level in (0.8, 0.95):
            covered = np.mean(np.abs(errors) <= ndtri((1 + level) / 2))
            by_chance = 4 * np.sqrt(level * (1 - level) / len(errors)) + 1 / len(errors)
            if abs(covered - level) > max(_TOLERATED_MISS, by_chance):
                return True
    return False
