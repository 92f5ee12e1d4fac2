"""What cross-validation and tuning found, as `/cv` and `/path` give it."""

from typing import Any

import numpy as np

from app.compute.arrays import Floats, Ints
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, evaluate, in_order, plain, tunable
from app.features.encoding import Encoding, spell
from app.spec.results import CandidateReport, CvReport, FoldReport, Metrics, PathReport
from app.training.cv.final import Fitted
from app.training.cv.score import Curve, single_row_metric
from app.training.cv.select import Pick, Tuning, choose
from app.training.data.folds import MAX_REFITS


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


def cv_report(fitted: Fitted, options: MetricOptions) -> CvReport | None:
    plan = fitted.experiment.plan
    scheme = fitted.experiment.scheme
    contest = fitted.tuning.contest
    if not plan.reports_cv and not contest.trials:
        return None
    report = CvReport(
        type=plan.request.cv.type,
        nested=scheme.nested,
        metric=plan.metric,
        n_folds=0,
        folds=[],
        mean=None,
        std_error=None,
        candidates=_candidate_reports(contest),
        selected=fitted.tuning.selected,
    )
    if not plan.reports_cv:
        return report
    values = []
    weights = []
    for repeat, scores in enumerate(fitted.out_of_fold):
        fold_of_score = scheme.fold_of_row(repeat)[scores.rows]
        weights.append(np.bincount(fold_of_score, scores.weights, scheme.n_folds).astype(float))
        if scheme.type == "loo" and options.classes is None:
            metrics = _of_single_rows(scores, options)
            values.append(single_row_metric(plan.metric, scores, options))
        else:
            metrics = _of_each_fold(scores, fold_of_score, scheme.n_folds, options)
            values.append(np.array([of_fold.get(plan.metric) for of_fold in metrics], float))
        report.folds += _fold_reports(fitted, repeat, metrics)
    summary = Curve.over_folds(np.concatenate(values)[:, None], np.concatenate(weights), len(scheme.repeats))
    report.n_folds = scheme.n_folds * len(scheme.repeats)
    report.mean = plain(summary.mean[0])
    report.std_error = plain(summary.std_error[0])
    return report


def _candidate_reports(tuning: Tuning) -> list[CandidateReport]:
    """One for each point of the grid, at its own best lambda; without a grid, one for each lambda."""
    plan = tuning.experiment.plan
    trials = tuning.trials
    picks = []
    for index, trial in enumerate(trials):
        if len(trials) == 1:
            picks += [Pick(0, point) for point in trial.lambdas.as_listed.tolist() if point in trial.tried]
        elif np.isnan(trial.curve.mean).all():
            picks.append(Pick(index, 0))
        else:
            picks.append(choose(plan, trials, {index: trial.curve}, plan.request.tune.rule))
    return [
        CandidateReport(
            params=tuning.params_of(pick) or {},
            mean=plain(trials[pick.candidate].curve.mean[pick.point]),
            std_error=plain(trials[pick.candidate].curve.std_error[pick.point]),
        )
        for pick in picks
    ]


def _of_each_fold(scores: Scores, fold_of_score: Ints, count: int, options: MetricOptions) -> list[Metrics]:
    # A fold at a time: sorting the rows by fold would take 16 bytes for each.
    return [evaluate(scores.take(np.flatnonzero(fold_of_score == fold)), options) for fold in range(count)]


def _of_single_rows(scores: Scores, options: MetricOptions) -> list[Metrics]:
    """For as many folds as could have been refitted. The identity allows more than anyone would read."""
    scores = scores.take(slice(MAX_REFITS))
    names = list(tunable(None))
    table: Floats = np.array([single_row_metric(name, scores, options) for name in names])
    if scores.weights is not None:
        table[:, scores.weights == 0] = np.nan
    return [in_order({"n": 1, **dict(zip(names, row, strict=True))}, options) for row in table.T.tolist()]


def _fold_reports(fitted: Fitted, repeat: int, metrics: list[Metrics]) -> list[FoldReport]:
    tuning = fitted.tuning
    scheme = fitted.experiment.scheme
    unconverged = set(fitted.unconverged_folds) | (fitted.separated_folds.keys() - fitted.ridged_folds)
    assert scheme.folds is not None
    n_train = scheme.folds.training_sizes(scheme.repeats[repeat].tally()[:-1, 0]).tolist()
    reports = []
    for fold, of_fold in enumerate(metrics):
        number = repeat * scheme.n_folds + fold
        reports.append(
            FoldReport(
                repeat=repeat,
                n_train=n_train[fold],
                n_test=of_fold["n"],
                metrics=of_fold,
                selected=tuning.params_of(tuning.pick_of(number)),
                converged=number not in unconverged,
                separated=number in fitted.separated_folds,
            )
        )
    return reports


def path_report(tuning: Tuning, encoding: Encoding) -> PathReport | None:
    """Of the chosen candidate, if it was tuned over several lambdas."""
    experiment = tuning.experiment
    trial = tuning.trials[tuning.final.candidate] if tuning.trials else None
    if trial is None or trial.path is None:
        return None
    terms = [name for name, _ in encoding.columns]
    if trial.path.shape[1] > 1:
        terms = [f"{spell(label)}: {term}" for label in experiment.observed.classes or () for term in terms]
    coefficients = trial.path[:, :, 1:].reshape(len(trial.path), -1)

    def lambda_by(rule: str) -> float:
        pick = choose(experiment.plan, tuning.trials, {tuning.final.candidate: trial.curve}, rule)
        return float(trial.lambdas.values[pick.point])

    # Not validated, which would copy what may be millions of numbers. Most are one and the same 0.
    return PathReport.model_construct(
        lambdas=trial.lambdas.values[trial.tried].tolist(),
        terms=terms,
        coefficients=[_sharing_zeros(row) for row in coefficients],
        intercepts=trial.path[:, :, 0].tolist(),
        n_nonzero=np.count_nonzero(coefficients, axis=1).tolist(),
        metric=experiment.plan.metric,
        cv_mean=plain(trial.curve.mean[trial.tried]),
        cv_std_error=plain(trial.curve.std_error[trial.tried]),
        lambda_best=lambda_by("best"),
        lambda_1se=lambda_by("1se"),
    )


def _sharing_zeros(values: Floats) -> list[float]:
    listed = [0.0] * len(values)
    kept = np.flatnonzero(values)
    for place, value in zip(kept.tolist(), values[kept].tolist(), strict=True):
        listed[place] = value
    return listed
