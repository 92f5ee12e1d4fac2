"""What cross-validation and tuning found, as `/cv` and `/path` give it."""

from typing import Any

import numpy as np

from app.compute.arrays import Floats, Ints
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, evaluate, in_order, plain, tunable
from app.features.encoding import Encoding, spell
from app.spec.results import CvReport, FoldReport, Metrics, PathReport
from app.training.cv.final import Refit
from app.training.cv.score import Curve, single_row_metric
from app.training.cv.select import Tuning, candidate_reports, choose, params_of
from app.training.data.folds import MAX_REFITS
from app.training.plan.experiment import Experiment


def pooled_metrics(repeats: list[Scores], options: MetricOptions) -> Metrics:
    """Each repeat is pooled by itself, and then they are averaged, so an interval counts each row once."""
    return _averaged([evaluate(scores, options) for scores in repeats])


def _averaged(values: list[Any]) -> Any:
    first = values[0]
    if all(value == first for value in values):
        return first
    if any(value is None for value in values):
        return None
    if isinstance(first, dict):
        return {key: _averaged([value[key] for value in values]) for key in first}
    if isinstance(first, list):
        return [_averaged(list(items)) for items in zip(*values, strict=True)]
    return sum(values) / len(values)


def cv_report(experiment: Experiment, tuning: Tuning, fitted: Refit, options: MetricOptions) -> CvReport | None:
    if not experiment.reports_cv and not tuning.trials:
        return None
    scheme, metric = experiment.scheme, experiment.plan.metric
    folds: list[FoldReport] = []
    values: list[Floats] = [np.empty(0)]
    weights: list[Floats] = [np.empty(0)]
    for repeat, scores in enumerate(fitted.out_of_fold if experiment.reports_cv else ()):
        fold_of_score = scheme.fold_of_row(repeat)[scores.rows]
        weights.append(np.bincount(fold_of_score, scores.weights, scheme.n_folds).astype(float))
        if scheme.type == "loo" and options.classes is None:
            metrics = _of_single_rows(scores, options)
            values.append(single_row_metric(metric, scores, options))
        else:
            metrics = _of_each_fold(scores, fold_of_score, scheme.n_folds, options)
            values.append(np.array([own.get(metric) for own in metrics], float))
        folds += _fold_reports(experiment, tuning, fitted, repeat, metrics)
    summary = Curve.over_folds(np.concatenate(values)[:, None], np.concatenate(weights), len(scheme.repeats))
    return CvReport(
        type=experiment.plan.spec.cv.type,
        nested=scheme.nested,
        metric=metric,
        n_folds=scheme.n_folds * len(scheme.repeats) * experiment.reports_cv,
        folds=folds,
        mean=plain(summary.mean[0]) if folds else None,
        std_error=plain(summary.std_error[0]) if folds else None,
        candidates=candidate_reports(experiment, tuning),
        selected=params_of(experiment, tuning, tuning.final),
    )


def _of_each_fold(scores: Scores, fold_of_score: Ints, count: int, options: MetricOptions) -> list[Metrics]:
    order = np.argsort(fold_of_score, kind="stable")
    ends = np.cumsum(np.bincount(fold_of_score, minlength=count))
    return [evaluate(scores.take(rows), options) for rows in np.split(order, ends[:-1])]


def _of_single_rows(scores: Scores, options: MetricOptions) -> list[Metrics]:
    """For as many folds as could have been refitted. The identity allows more than anyone would read."""
    scores = scores.take(slice(MAX_REFITS))
    names = list(tunable(None))
    table: Floats = np.array([single_row_metric(name, scores, options) for name in names])
    if scores.weights is not None:
        table[:, scores.weights == 0] = np.nan
    return [in_order({"n": 1, **dict(zip(names, row, strict=True))}, options) for row in table.T.tolist()]


def _fold_reports(
    experiment: Experiment, tuning: Tuning, fitted: Refit, repeat: int, metrics: list[Metrics]
) -> list[FoldReport]:
    scheme, unconverged = experiment.scheme, set(fitted.unconverged)
    assert scheme.folds is not None
    n_train = scheme.folds.training_sizes(scheme.repeats[repeat].tally()[:-1, 0]).tolist()
    reports = []
    for fold, own in enumerate(metrics):
        number = repeat * scheme.n_folds + fold
        reports.append(
            FoldReport(
                repeat=repeat,
                n_train=n_train[fold],
                n_test=own["n"],
                metrics=own,
                selected=params_of(experiment, tuning, tuning.of_fold.get(number, tuning.final)),
                converged=number not in unconverged and number not in fitted.separated,
                separated=number in fitted.separated,
            )
        )
    return reports


def path_report(experiment: Experiment, tuning: Tuning, encoding: Encoding) -> PathReport | None:
    """Of the chosen candidate, if it was tuned over several strengths."""
    trial = tuning.trials[tuning.final.candidate] if tuning.trials else None
    if trial is None or trial.path is None:
        return None
    terms = [name for name, _ in encoding.columns]
    if trial.path.shape[1] > 1:
        terms = [f"{spell(label)}: {term}" for label in experiment.rows.classes or () for term in terms]
    coefficients = trial.path[:, :, 1:].reshape(len(trial.path), -1)
    best, simplest = (
        float(
            trial.strengths.lambdas[
                choose(experiment, tuning.trials, {tuning.final.candidate: trial.curve}, rule).point
            ]
        )
        for rule in ("best", "1se")
    )
    # Not validated, which would copy what may be millions of numbers. Most are one and the same 0.
    return PathReport.model_construct(
        lambdas=trial.strengths.lambdas.tolist(),
        terms=terms,
        coefficients=[_sharing_zeros(row) for row in coefficients],
        intercepts=trial.path[:, :, 0].tolist(),
        n_nonzero=np.count_nonzero(coefficients, axis=1).tolist(),
        metric=experiment.plan.metric,
        cv_mean=plain(trial.curve.mean),
        cv_std_error=plain(trial.curve.std_error),
        lambda_best=best,
        lambda_1se=simplest,
    )


def _sharing_zeros(values: Floats) -> list[float]:
    listed, kept = [0.0] * len(values), np.flatnonzero(values)
    for place, value in zip(kept.tolist(), values[kept].tolist(), strict=True):
        listed[place] = value
    return listed
