"""Scores one candidate, at every lambda, on held-out rows."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from app.compute.arrays import Floats, Ints
from app.compute.design.blocks import in_batches
from app.compute.metrics.per_row import row_metrics
from app.compute.metrics.scores import Scores, pool
from app.compute.metrics.summary import PROBABILITY_METRICS, MetricOptions, measure, row_losses
from app.progress import Tick, no_tick
from app.training.candidate import SettledSpec
from app.training.cv.driver import FoldDriver
from app.training.cv.experiment import Experiment
from app.training.cv.leave_one_out import identity_holds, left_out_predictions
from app.training.cv.outputs import Outputs
from app.training.cv.passes import Application, gather, summed_losses
from app.training.data.folds import DEFAULT_FOLDS, FINAL, FitId
from app.training.lambdas import Lambdas, count_points
from app.training.models.fitter import Fitter

_GATHERED_NUMBERS = 1 << 23


@dataclass(frozen=True)
class Curve:
    """A metric at each point; NaN where no fold defines it."""

    mean: Floats
    std_error: Floats
    folds: Floats
    """(folds, points): the scores that they sum up, of the folds that have weight."""

    @classmethod
    @np.errstate(all="ignore")
    def over_folds(cls, scores: Floats, weights: Floats, repeats: int = 1) -> "Curve":
        """`scores` is (folds, points). Repeats reuse the same rows, so they do not narrow the error."""
        defined = ~np.isnan(scores) & (weights > 0)[:, None]
        folds = scores[weights > 0]
        scores = np.where(defined, scores, 0)
        shares = defined * weights[:, None]
        shares = shares / shares.sum(axis=0)
        mean = (shares * scores).sum(axis=0)
        variance = (shares * (scores - mean) ** 2).sum(axis=0)
        df = defined.sum(axis=0) / repeats - 1
        return cls(mean, np.sqrt(variance / np.where(df > 0, df, np.nan)), folds)


@dataclass(frozen=True)
class Trial:
    lambdas: Lambdas
    curve: Curve
    """On the validation rows if there are any, else over the outer folds."""
    inner: dict[int, Curve]
    """When nested, for each outer fold."""
    path: Floats | None
    """(points, outputs, columns): the final fit's coefficients, where there are several points."""
    tried: Ints
    """The points that were fitted, ascending. `path` has these alone."""


def try_points(driver: FoldDriver, tick: Tick = no_tick, points: Ints | None = None) -> Trial:
    """By default all of them. Otherwise the curves have only those."""
    experiment = driver.experiment
    scheme = experiment.scheme
    if identity_holds(experiment, driver.candidate) and not experiment.has_validation:
        return _try_leaving_out(driver)
    has_path = count_points(driver.candidate.spec.penalty) > 1
    wanted = [] if experiment.has_validation else scheme.outer_fits
    if scheme.nested:
        wanted += [FitId(fit.fold, inner=True) for fit in scheme.outer_fits]
    # Options keep their fits, and the final one is cheapest beside the others.
    if experiment.has_validation or has_path or experiment.plan.n_options > 1:
        wanted.append(FINAL)

    curve = path = None
    # Each fit's scores and the weight of its held-out rows.
    outer: list[tuple[Floats, float]] = []
    inner: dict[int, list[tuple[Floats, float]]] = defaultdict(list)
    for fitter in driver.fit_paths(scheme.rounds(wanted), tick, len(wanted), points):
        shared = fitter.shared
        for index, scores in enumerate(_fold_scores(experiment, fitter)):
            fit = shared.fits[index]
            group = inner[fit.fold] if fit.inner else outer
            group.append((scores, shared.test_weight(index)))
        if shared.final is not None and has_path:
            path = fitter.final_path()
        if shared.final is not None and experiment.has_validation:
            curve = _validation_curve(experiment, fitter, shared.final)
    curve = curve or curve_of(outer, len(scheme.repeats))
    tried = np.arange(len(driver.lambdas)) if points is None else points
    return Trial(driver.lambdas, curve, {fold: curve_of(inner[fold]) for fold in sorted(inner)}, path, tried)


def curve_of(folds: list[tuple[Floats, float]], repeats: int = 1) -> Curve:
    """From each fold's scores and weight."""
    scores, weights = zip(*folds, strict=True)
    return Curve.over_folds(np.array(scores), np.array(weights), repeats)


def _fold_scores(experiment: Experiment, fitter: Fitter) -> Floats:
    """(fits but the final one, points), by the cheapest route that the metric allows."""
    shared = fitter.shared
    metric = experiment.plan.metric
    options = experiment.tuning_options
    indices = [index for index, fit in enumerate(shared.fits) if fit != FINAL]
    if not indices:
        return np.empty(0)
    # The design's own sums have every row, at the weight that it is fitted with.
    by_sums = not shared.precisions and not experiment.unscored
    if by_sums and metric in ("mse", "rmse") and (errors := fitter.held_out_mse()) is not None:
        return errors[indices] if metric == "mse" else np.sqrt(errors[indices])

    def along_path(index: int) -> Application:
        return Application(fitter.path_model(index), shared.folds[index].test)

    if by_sums and metric in row_metrics(options) and not _needs_calibration(fitter.spec, metric):
        totals = np.array([shared.test_weight(index) for index in indices])
        # A wide path is large, and is copied for each fold in a pass, and once more on the way.
        size = 2 * math.prod(along_path(indices[0]).model.shape) * shared.design.width
        sums = [
            shared.design.blocks.total(summed_losses, list(map(along_path, indices[batch])), metric, options)
            for batch in in_batches(len(indices), size)
        ]
        return np.vstack(sums) / np.where(totals > 0, totals, np.nan)[:, None]
    return np.array([measure_each_point(experiment, fitter, along_path(index))[:, 0] for index in indices])


def _validation_curve(experiment: Experiment, fitter: Fitter, final: int) -> Curve:
    """The score on all validation rows, with the standard error that five slices of them give."""
    application = Application(fitter.path_model(final), fitter.shared.folds[final].test)
    measured = measure_each_point(experiment, fitter, application, DEFAULT_FOLDS)
    return replace(Curve.over_folds(measured[:, 1:].T, np.ones(DEFAULT_FOLDS)), mean=measured[:, 0])


def _needs_calibration(spec: SettledSpec, metric: str) -> bool:
    """A margin loss is tuned on its raw scores, unless the metric takes them for probabilities."""
    return spec.loss is not None and spec.calibrated and metric in PROBABILITY_METRICS and metric != spec.loss.metric


def measure_each_point(experiment: Experiment, fitter: Fitter, application: Application, slices: int = 0) -> Floats:
    """(points, 1 + slices): the metric on all the rows, then on each interleaved slice of them."""
    design = fitter.shared.design
    observed = experiment.observed
    metric = experiment.plan.metric
    model = application.model
    n_points, n_outputs = model.shape
    n_rows = int(design.cell_rows[application.cells].sum())
    if not n_rows:
        return np.full((n_points, 1 + slices), np.nan)
    step = max(1, _GATHERED_NUMBERS // (n_outputs * n_rows))
    subsets = [slice(None), *(slice(start, None, slices) for start in range(slices))]
    measured = []
    for start in range(0, n_points, step):
        rows, gathered = gather(design, Application(model.at(slice(start, start + step)), application.cells))
        if experiment.unscored:
            scored = ~np.isin(rows, experiment.unscored)
            rows, gathered = rows[scored], gathered[..., scored]
        for z in gathered:
            outputs = Outputs(model.link, rows, z)
            calibration = outputs.calibration(observed) if _needs_calibration(fitter.spec, metric) else None
            scores = outputs.scores(observed, calibration)
            measured.append([measure(metric, scores.take(subset), experiment.tuning_options) for subset in subsets])
    return np.array(measured)


def held_out_scores(driver: FoldDriver, point: int) -> Scores:
    """At one point: of the validation rows if there are any, else of the first repeat's folds."""
    experiment = driver.experiment
    scheme = experiment.scheme
    if identity_holds(experiment, driver.candidate) and not experiment.has_validation:
        fitter = next(driver.fitters_for([FINAL]))
        fitter.fit_final(0, no_tick)
        outputs = Outputs.among("identity", left_out_predictions(driver, fitter), experiment.split.train)
        return outputs.scores(experiment.observed)
    wanted = [FINAL] if experiment.has_validation else scheme.outer_fits[: scheme.n_folds]
    of_folds = []
    for fitter in driver.fit_paths(scheme.rounds(wanted), points=np.array([point])):
        for index, fold in enumerate(fitter.shared.folds):
            if fitter.shared.test_weight(index):
                model = fitter.path_model(index)
                rows, [z] = gather(fitter.shared.design, Application(model, fold.test))
                of_folds.append(Outputs(model.link, rows, z).scores(experiment.observed))
    return pool(of_folds)


def _try_leaving_out(driver: FoldDriver) -> Trial:
    experiment = driver.experiment
    scores = held_out_scores(driver, 0)
    values = single_row_metric(experiment.plan.metric, scores, experiment.tuning_options)
    weights = np.ones(len(values)) if scores.weights is None else scores.weights
    weights = np.where(np.isin(scores.rows, experiment.unscored), 0, weights)
    return Trial(driver.lambdas, Curve.over_folds(values[:, None], weights), {}, None, np.arange(1))


def single_row_metric(metric: str, scores: Scores, options: MetricOptions) -> Floats:
    """A regression metric of each row by itself; NaN for those that need more rows."""
    values = row_losses("mae" if metric == "rmse" else metric, scores.actual, scores.predicted, None, options)
    return np.full(len(scores.actual), np.nan) if values is None else values
