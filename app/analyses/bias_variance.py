"""Splits the squared error by the bootstrap. A row is predicted only by the samples that left it out.

For classes the error is that of the probabilities: the Brier score.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from app.analyses.variants import Variants
from app.compute.arrays import Floats, Ints
from app.compute.metrics.summary import plain
from app.compute.resampling import Cells, Part
from app.errors import Invalid
from app.features.frame import Source
from app.spec.analyses import Axis, BiasVarianceRequest
from app.spec.analysis_results import BiasVariance
from app.training.cv.driver import fitters_of_round
from app.training.cv.outputs import Outputs
from app.training.data.folds import FitId, Round
from app.training.data.splits import ranks_of
from app.training.models.fold_model import Application, gather
from app.training.outcome import Tick, no_tick

_MOST_SCORED_ROWS = 20_000


def bias_variance(
    variants: Variants, axis: Axis, request: BiasVarianceRequest, source: Source, tick: Tick
) -> BiasVariance:
    experiment, values = variants.experiment, variants.values(axis)
    training, response, cv = np.flatnonzero(experiment.split.train), experiment.rows.response, experiment.plan.spec.cv
    units: Ints = np.arange(len(training))
    if cv.type == "group" and cv.column is not None:
        units = ranks_of(source, cv.column, experiment.split.train, "cv.column")
    scored = np.sort(np.random.default_rng(request.seed).permutation(training)[:_MOST_SCORED_ROWS])
    n_classes = experiment.rows.n_classes or 0
    truth = np.eye(n_classes)[response.y[scored].astype(int)] if n_classes > 2 else response.y[scored, None]

    counts, (sums, squares) = np.zeros(len(scored)), np.zeros((2, len(values), *truth.shape))
    draws = source.spread(partial(_left_out, variants, units, scored, request.seed), range(request.repeats))
    for done, (places, predicted) in enumerate(draws, 1):
        errors = predicted.reshape(len(values), len(places), truth.shape[1]) - truth[places]
        counts[places] += 1
        sums[:, places] += errors
        squares[:, places] += errors**2
        tick(done / request.repeats)
    weights = (counts > 1) * (1 if response.weights is None else response.weights[scored])
    if not weights.any():
        raise Invalid(
            "too_few_rows", "No row was left out of two samples. Use more rows or `repeats`.", field="repeats"
        )
    counts = np.maximum(counts, 2)[:, None]
    error = np.average((squares / counts).sum(axis=2), axis=1, weights=weights)
    variance = np.average(((squares - sums**2 / counts) / (counts - 1)).sum(axis=2), axis=1, weights=weights)
    variance = np.clip(variance, 0, error)
    parts = {"bias_squared_plus_noise": error - variance, "variance": variance, "error": error}
    return BiasVariance(axis=axis, values=values, **plain(parts))


def _left_out(
    variants: Variants, units: Ints, scored: Ints, seed: int, source: Source, repeat: int
) -> tuple[Ints, Floats]:
    """The places in `scored` of the rows that one sample leaves out, and their predictions at each point."""
    experiment, rows, n_units = variants.experiment, variants.experiment.rows, int(units.max()) + 1
    drawn = np.zeros(len(rows.usable))
    draw = np.random.default_rng([seed, repeat]).integers(n_units, size=n_units)
    drawn[experiment.split.train] = np.bincount(draw, minlength=n_units)[units]
    places = np.flatnonzero(drawn[scored] == 0)
    cells = np.where(drawn > 0, 0, -1)
    cells[scored[places]] = 1
    weights = drawn if rows.response.weights is None else drawn * rows.response.weights
    if not len(places) or not weights.any():
        return places[:0], np.empty(0)
    sample = replace(rows, response=replace(rows.response, weights=weights))
    left_out = np.array([False, True])
    fits, predicted = Round(Cells(cells, 2), [FitId(0)], [Part(~left_out, left_out)]), []
    for candidate, strengths in zip(experiment.plan.candidates, variants.strengths, strict=True):
        [fitter] = fitters_of_round(candidate, fits, sample, source)
        fitter.fit_all(strengths, no_tick)
        predictor = fitter.predictor(0)
        numbers, gathered = gather(fitter.batch.design, Application(predictor, fitter.batch.folds[0].test))
        for outputs in (Outputs(predictor.link, numbers, z) for z in gathered):
            calibration = outputs.calibration(rows.response) if candidate.calibrated else None
            predicted.append(outputs.scores(rows.response, calibration).predicted)
    return places, np.array(predicted)
