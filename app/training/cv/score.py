"""Scores one candidate, at every strength, on held-out rows."""

from dataclasses import dataclass

import numpy as np

from app.compute.arrays import Bools, Floats
from app.compute.metrics.per_row import row_metrics
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import PROBABILITY_METRICS, MetricOptions, measure, row_losses
from app.features.frame import Source
from app.training.candidate import Candidate
from app.training.cv.driver import fitters, leaves_out_by_identity, left_out_predictions, part_of
from app.training.cv.outputs import Outputs
from app.training.data.folds import DEFAULT_FOLDS, FINAL, FitId
from app.training.lambdas import Lambdas, count_points
from app.training.models.fitter import Fitter
from app.training.models.fold_model import Application, gather, summed_losses
from app.training.outcome import Tick, no_tick
from app.training.plan.experiment import Experiment

_GATHERED_NUMBERS = 1 << 23


@dataclass(frozen=True)
class Curve:
    """A metric at each point; NaN where no fold defines it."""

    mean: Floats
    std_error: Floats

    @classmethod
    @np.errstate(all="ignore")
    def over_folds(cls, scores: Floats, weights: Floats, repeats: int = 1) -> "Curve":
        """`scores` is (folds, points). Repeats reuse the same rows, so they do not narrow the error."""
        defined = ~np.isnan(scores) & (weights > 0)[:, None]
        scores, shares = np.where(defined, scores, 0), defined * weights[:, None]
        shares = shares / shares.sum(axis=0)
        mean = (shares * scores).sum(axis=0)
        variance = (shares * (scores - mean) ** 2).sum(axis=0)
        freedom = defined.sum(axis=0) / repeats - 1
        return cls(mean, np.sqrt(variance / np.where(freedom > 0, freedom, np.nan)))


@dataclass(frozen=True)
class Trial:
    strengths: Lambdas
    curve: Curve
    """On the validation rows if there are any, else over the outer folds."""
    inner: dict[int, Curve]
    """When nested, for each outer fold."""
    path: Floats | None
    """(points, outputs, columns): the final fit's coefficients, where there are several points."""


def try_candidate(experiment: Experiment, source: Source, index: int) -> Trial:
    return try_and_keep(experiment, source, index, no_tick)[0]


def try_and_keep(experiment: Experiment, source: Source, index: int, tick: Tick) -> tuple[Trial, Fitter | None]:
    """Also returns the fitter, if a single one made every fit, so that nothing need be read or solved again."""
    candidate, scheme = experiment.plan.candidates[index], experiment.scheme
    if leaves_out_by_identity(experiment, candidate) and not experiment.has_validation:
        return _try_leaving_out(experiment, candidate, source), None
    roles = [] if experiment.has_validation else scheme.outer_roles
    if scheme.nested:
        roles += [FitId(role.fold, inner=True) for role in scheme.outer_roles]
    if experiment.has_validation or count_points(candidate.spec.penalty) > 1:
        roles.append(FINAL)

    strengths = curve = path = kept = None
    seen: list[FitId] = []
    scores, weights, done = [], [], 0.0
    for fitter in fitters(experiment, candidate, roles, source):
        batch, strengths = fitter.batch, strengths or fitter.strengths()
        share = min(len(set(batch.roles)) / len(roles), 1 - done)
        fitter.fit_all(strengths, part_of(tick, done, share))
        folds = [fold for fold, role in enumerate(batch.roles) if role != FINAL]
        scores.append(_fold_scores(experiment, fitter, folds, len(strengths)))
        weights += [batch.folds[fold].test @ batch.cell_weights for fold in folds]
        if batch.final is not None:
            path = fitter.final_path() if len(strengths) > 1 else None
            curve = _validation_curve(experiment, fitter, batch.final) if experiment.has_validation else None
        kept, done = None if done else fitter, done + share
        seen += [batch.roles[fold] for fold in folds]

    assert strengths is not None
    numbers, is_inner = np.array(seen, int).reshape(-1, 2).T
    table, sizes = np.concatenate(scores), np.array(weights)

    def over(chosen: Bools, repeats: int = 1) -> Curve:
        return Curve.over_folds(table[chosen], sizes[chosen], repeats)

    inner = {fold: over((numbers == fold) & (is_inner == 1)) for fold in np.unique(numbers[is_inner == 1]).tolist()}
    return Trial(strengths, curve or over(is_inner == 0, len(scheme.repeats)), inner, path), kept


def _fold_scores(experiment: Experiment, fitter: Fitter, folds: list[int], n_points: int) -> Floats:
    """(folds, points), by the cheapest route that the metric allows."""
    batch, metric, options = fitter.batch, experiment.plan.metric, experiment.tuning_options
    if not folds:
        return np.empty((0, n_points))
    if metric in ("mse", "rmse") and (errors := fitter.squared_errors()) is not None:
        return errors[folds] if metric == "mse" else np.sqrt(errors[folds])
    applications = [Application(fitter.predictor(fold), batch.folds[fold].test) for fold in folds]
    if metric in row_metrics(options) and not _needs_calibration(experiment, batch.candidate):
        totals = np.array([application.cells @ batch.cell_weights for application in applications])
        sums = batch.design.blocks.total(summed_losses, applications, metric, options)
        return sums / np.where(totals > 0, totals, np.nan)[:, None]
    return np.array([measure_each_point(experiment, fitter, application, 0)[:, 0] for application in applications])


def _validation_curve(experiment: Experiment, fitter: Fitter, final: int) -> Curve:
    """The score on all validation rows, with the standard error that five slices of them give."""
    application = Application(fitter.predictor(final), fitter.batch.folds[final].test)
    measured = measure_each_point(experiment, fitter, application, DEFAULT_FOLDS)
    return Curve(measured[:, 0], Curve.over_folds(measured[:, 1:].T, np.ones(DEFAULT_FOLDS)).std_error)


def _needs_calibration(experiment: Experiment, candidate: Candidate) -> bool:
    """A margin loss is tuned on its raw scores, unless the metric takes them for probabilities."""
    metric = experiment.plan.metric
    return candidate.calibrated and metric in PROBABILITY_METRICS and metric != candidate.spec.model.loss


def measure_each_point(experiment: Experiment, fitter: Fitter, application: Application, slices: int) -> Floats:
    """(points, 1 + slices): the metric on all the rows, then on each interleaved slice of them."""
    design, predictor, response = fitter.batch.design, application.predictor, experiment.rows.response
    n_points, n_outputs = predictor.shape
    step = max(1, _GATHERED_NUMBERS // (n_outputs * int(design.cell_rows[application.cells].sum())))
    parts = [slice(None), *(slice(start, None, slices) for start in range(slices))]
    calibrated, measured = _needs_calibration(experiment, fitter.batch.candidate), []
    for start in range(0, n_points, step):
        rows, gathered = gather(design, Application(predictor.at(slice(start, start + step)), application.cells))
        for z in gathered:
            outputs = Outputs(predictor.link, rows, z)
            scores = outputs.scores(response, outputs.calibration(response) if calibrated else None)
            measured.append([measure(experiment.plan.metric, scores.take(p), experiment.tuning_options) for p in parts])
    return np.array(measured)


def _try_leaving_out(experiment: Experiment, candidate: Candidate, source: Source) -> Trial:
    [fitter] = fitters(experiment, candidate, [FINAL], source)
    strengths = fitter.strengths()
    z = left_out_predictions(experiment, fitter, fitter.fit_final(strengths, 0, no_tick), source)
    scores = Outputs.among("identity", z, experiment.split.train).scores(experiment.rows.response)
    values = single_row_metric(experiment.plan.metric, scores, experiment.tuning_options)
    weights = np.ones(len(values)) if scores.weights is None else scores.weights
    return Trial(strengths, Curve.over_folds(values[:, None], weights), {}, None)


def single_row_metric(metric: str, scores: Scores, options: MetricOptions) -> Floats:
    """A regression metric of each row by itself; NaN for those that need more rows."""
    values = row_losses("mae" if metric == "rmse" else metric, scores.actual, scores.predicted, None, options)
    return np.full(len(scores.actual), np.nan) if values is None else values
