"""Learning and complexity curves: each fold's score on its training rows and on its held-out rows."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from app.analyses.variants import Variants
from app.compute.arrays import Bools, Floats
from app.compute.metrics.summary import plain
from app.compute.resampling import Cells, Part
from app.features.frame import Source
from app.spec.analyses import Axis, LearningCurveRequest
from app.spec.analysis_results import Band, ComplexityCurve, LearningCurve
from app.training.cv.driver import fitters_of_round
from app.training.cv.score import Curve, measure_each_point
from app.training.data.folds import Round
from app.training.models.fold_model import Application
from app.training.outcome import Tick, no_tick

_LEAST_ROWS = 10
Measured = tuple[Curve, Curve, int]
"""On training rows, on held-out rows, and the mean number of training rows."""


def complexity_curve(variants: Variants, axis: Axis, source: Source, tick: Tick) -> ComplexityCurve:
    count = len(variants.strengths)
    train, held_out, _ = _gathered(source.spread(partial(_of_candidate, variants), range(count)), count, tick)
    metric = variants.experiment.plan.metric
    return ComplexityCurve(metric=metric, axis=axis, values=variants.values(axis), train=train, held_out=held_out)


def learning_curve(variants: Variants, request: LearningCurveRequest, source: Source, tick: Tick) -> LearningCurve:
    least = min(1, _LEAST_ROWS / int(variants.experiment.split.train.sum()))
    fractions = sorted({max(fraction, least) for fraction in request.fractions})
    measured = source.spread(partial(_of_fraction, variants, request.seed), fractions)
    train, held_out, sizes = _gathered(measured, len(fractions), tick)
    return LearningCurve(metric=variants.experiment.plan.metric, sizes=sizes, train=train, held_out=held_out)


def _gathered(results: Iterable[Measured], count: int, tick: Tick) -> tuple[Band, Band, list[int]]:
    points = []
    for result in results:
        points.append(result)
        tick(len(points) / count)
    train, held_out, sizes = zip(*points, strict=True)
    return _band(train), _band(held_out), list(sizes)


def _band(curves: Iterable[Curve]) -> Band:
    mean, std_error = np.hstack([[curve.mean, curve.std_error] for curve in curves])
    return Band(mean=plain(mean), std_error=plain(std_error))


def _of_candidate(variants: Variants, source: Source, index: int) -> Measured:
    scheme = variants.experiment.scheme
    return _measure(variants, index, scheme.rounds(scheme.outer_roles), source)


def _of_fraction(variants: Variants, seed: int, source: Source, fraction: float) -> Measured:
    scheme, rows = variants.experiment.scheme, variants.experiment.rows
    strata = np.zeros(len(rows.usable)) if rows.classes is None else np.nan_to_num(rows.response.y)
    rounds = scheme.rounds(scheme.outer_roles)
    return _measure(
        variants, 0, (_thinned(fits, _sample(fits.cells, strata, fraction, seed)) for fits in rounds), source
    )


def _sample(cells: Cells, strata: Floats, fraction: float, seed: int) -> Bools:
    """That share of each class in each cell, and at least one row. A larger share holds every smaller one."""
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    keys = cells.of_row * (strata.max() + 1) + strata
    order = shuffled[np.argsort(keys[shuffled], kind="stable")]
    _, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    chosen = np.empty(len(strata), bool)
    chosen[order] = np.arange(len(order)) < np.repeat(starts + np.maximum(np.round(fraction * counts), 1), counts)
    return chosen


def _thinned(fits: Round, chosen: Bools) -> Round:
    """Each cell splits in two. Folds train on the chosen half, and are tested on both."""
    of_row = np.where(fits.cells.of_row < 0, -1, 2 * fits.cells.of_row + ~chosen)
    parts = [Part(np.outer(part.train, [True, False]).ravel(), part.test.repeat(2)) for part in fits.parts]
    return Round(Cells(of_row, 2 * fits.cells.count), fits.roles, parts)


def _measure(variants: Variants, index: int, rounds: Iterable[Round], source: Source) -> Measured:
    experiment = variants.experiment
    scores, weights, sizes = [], [], []
    for fits in rounds:
        for fitter in fitters_of_round(experiment.plan.candidates[index], fits, experiment.rows, source):
            fitter.fit_all(variants.strengths[index], no_tick)
            for number, fold in enumerate(fitter.batch.folds):
                applied = [Application(fitter.predictor(number), cells) for cells in (fold.train, fold.test)]
                scores.append([measure_each_point(experiment, fitter, each, 0)[:, 0] for each in applied])
                weights.append(fold.test @ fitter.batch.cell_weights)
                sizes.append(fold.train @ fitter.batch.design.cell_rows)
    train, held_out = (Curve.over_folds(table, np.array(weights)) for table in np.array(scores).swapaxes(0, 1))
    return train, held_out, round(np.mean(sizes))
