"""Learning and complexity curves: each fold's score on its training rows and on its held-out rows."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from app.analyses.variants import Variants
from app.compute.arrays import Bools, Floats
from app.compute.metrics.summary import plain
from app.compute.resampling import Cells, Part
from app.features.frame import Source
from app.progress import Tick, ticking
from app.spec.analyses import Axis, LearningCurveRequest
from app.spec.analysis_results import Band, ComplexityCurve, LearningCurve
from app.training.cv.driver import FoldDriver
from app.training.cv.passes import Application
from app.training.cv.score import Curve, curve_of, measure_each_point
from app.training.data.folds import Round

_LEAST_ROWS = 10
Measured = tuple[Curve, Curve, int]
"""On training rows, on held-out rows, and the mean number of training rows."""


def complexity_curve(variants: Variants, axis: Axis, source: Source, tick: Tick) -> ComplexityCurve:
    count = len(variants.lambdas)
    measured = source.spread(partial(_of_candidate, variants), range(count))
    train, held_out, _ = zip(*ticking(measured, count, tick), strict=True)
    metric = variants.experiment.plan.metric
    values = variants.values(axis)
    return ComplexityCurve(metric=metric, axis=axis, values=values, train=_band(train), held_out=_band(held_out))


def learning_curve(variants: Variants, request: LearningCurveRequest, source: Source, tick: Tick) -> LearningCurve:
    least = min(1, _LEAST_ROWS / int(variants.experiment.split.train.sum()))
    fractions = sorted({max(fraction, least) for fraction in request.fractions})
    measured = source.spread(partial(_of_fraction, variants, request.seed), fractions)
    train, held_out, sizes = zip(*ticking(measured, len(fractions), tick), strict=True)
    metric = variants.experiment.plan.metric
    return LearningCurve(metric=metric, sizes=list(sizes), train=_band(train), held_out=_band(held_out))


def _band(curves: Iterable[Curve]) -> Band:
    mean, std_error = np.hstack([[curve.mean, curve.std_error] for curve in curves])
    return Band(mean=plain(mean), std_error=plain(std_error))


def _of_candidate(variants: Variants, source: Source, index: int) -> Measured:
    scheme = variants.experiment.scheme
    return _measure(variants.driver(index, source), scheme.rounds(scheme.outer_fits))


def _of_fraction(variants: Variants, seed: int, source: Source, fraction: float) -> Measured:
    scheme = variants.experiment.scheme
    observed = variants.experiment.observed
    strata = np.zeros(len(observed.usable)) if observed.classes is None else np.nan_to_num(observed.response.y)
    rounds = (_thinned(each, _sample(each.cells, strata, fraction, seed)) for each in scheme.rounds(scheme.outer_fits))
    return _measure(variants.driver(0, source), rounds)


def _sample(cells: Cells, strata: Floats, fraction: float, seed: int) -> Bools:
    """That share of each class in each cell, and at least one row. A larger share holds every smaller one."""
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    keys = cells.of_row * (strata.max() + 1) + strata
    order = shuffled[np.argsort(keys[shuffled], kind="stable")]
    _, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    chosen = np.empty(len(strata), bool)
    chosen[order] = np.arange(len(order)) < np.repeat(starts + np.maximum(np.round(fraction * counts), 1), counts)
    return chosen


def _thinned(whole: Round, chosen: Bools) -> Round:
    """Each cell splits in two. Folds train on the chosen half, and are tested on both."""
    cells = whole.cells
    of_row = np.where(cells.of_row < 0, -1, 2 * cells.of_row + ~chosen)
    parts = [Part(np.outer(part.train, [True, False]).ravel(), part.test.repeat(2)) for part in whole.parts]
    return Round(whole.fits, Cells(of_row, 2 * cells.count), parts)


def _measure(driver: FoldDriver, rounds: Iterable[Round]) -> Measured:
    train: list[tuple[Floats, float]] = []
    held_out: list[tuple[Floats, float]] = []
    sizes = []
    for fitter in driver.fit_paths(rounds):
        for index, fold in enumerate(fitter.shared.folds):
            for folds, cells in ((train, fold.train), (held_out, fold.test)):
                scores = measure_each_point(driver.experiment, fitter, Application(fitter.path_model(index), cells))
                folds.append((scores[:, 0], fitter.shared.test_weight(index)))
            sizes.append(fitter.shared.n_train(index))
    return curve_of(train), curve_of(held_out), round(np.mean(sizes))
