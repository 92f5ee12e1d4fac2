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
from app.progress import Tick, ticking
from app.spec.analyses import Axis, BiasVarianceRequest
from app.spec.analysis_results import BiasVariance
from app.training.cv.outputs import Outputs
from app.training.cv.passes import Application, gather
from app.training.data.folds import FitId, Round
from app.training.data.splits import ranks_of

_MOST_SCORED_ROWS = 20_000


def bias_variance(
    variants: Variants, axis: Axis, request: BiasVarianceRequest, source: Source, tick: Tick
) -> BiasVariance:
    experiment = variants.experiment
    values = variants.values(axis)
    training = np.flatnonzero(experiment.split.train)
    response = experiment.observed.response
    cv = experiment.plan.request.cv
    # What is drawn: rows, or whole groups.
    units: Ints = np.arange(len(training))
    if cv.type == "group" and cv.column is not None:
        units = ranks_of(source, cv.column, experiment.split.train, "cv.column", experiment.observed)
    scored = np.sort(np.random.default_rng(request.seed).permutation(training)[:_MOST_SCORED_ROWS])
    n_classes = experiment.observed.n_classes or 0
    truth = np.eye(n_classes)[response.y[scored].astype(int)] if n_classes > 2 else response.y[scored, None]

    counts = np.zeros(len(scored))
    sums, squares = np.zeros((2, len(values), *truth.shape))
    draws = source.spread(partial(_left_out, variants, units, scored, request.seed), range(request.repeats))
    for places, predicted in ticking(draws, request.repeats, tick):
        errors = predicted.reshape(len(values), len(places), truth.shape[1]) - truth[places]
        counts[places] += 1
        sums[:, places] += errors
        squares[:, places] += errors**2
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
    experiment = variants.experiment
    response = experiment.observed.response
    n_units = int(units.max()) + 1
    draw = np.random.default_rng([seed, repeat]).integers(n_units, size=n_units)
    times_drawn = np.zeros(len(response.y))
    times_drawn[experiment.split.train] = np.bincount(draw, minlength=n_units)[units]
    places = np.flatnonzero(times_drawn[scored] == 0)
    weights = times_drawn if response.weights is None else times_drawn * response.weights
    if not len(places) or not weights.any():
        return places[:0], np.empty(0)

    # Cell 0 holds the sample, in which a row counts as often as it was drawn. Cell 1 holds the rows to predict.
    cell_of_row = np.where(times_drawn > 0, 0, -1)
    cell_of_row[scored[places]] = 1
    left_out = np.array([False, True])
    rounds = [Round([FitId(0)], Cells(cell_of_row, 2), [Part(~left_out, left_out)])]
    sample = replace(experiment.observed, response=replace(response, weights=weights))
    resampled = replace(variants, experiment=replace(experiment, observed=sample))
    predicted = []
    for index in range(len(variants.lambdas)):
        [fitter] = resampled.driver(index, source).fit_paths(rounds)
        model = fitter.path_model(0)
        rows, gathered = gather(fitter.shared.design, Application(model, fitter.shared.folds[0].test))
        for z in gathered:
            outputs = Outputs(model.link, rows, z)
            calibration = outputs.calibration(experiment.observed) if fitter.spec.calibrated else None
            predicted.append(outputs.scores(experiment.observed, calibration).predicted)
    return places, np.array(predicted)
