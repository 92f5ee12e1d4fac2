"""Warnings about a trained model: what may be wrong, and what to do about it."""

from collections.abc import Iterator

import numpy as np

from app.errors import Notice
from app.spec.results import Fit, Metrics, MetricSets
from app.training.candidate import Candidate
from app.training.cv.final import Refit
from app.training.plan.experiment import Experiment
from app.training.plan.plan import OWN_METRIC
from app.training.wording import listed

_RARE_ROWS = 10
_IMBALANCED_SHARE = 0.1


def diagnose(experiment: Experiment, fitted: Refit, fit: Fit, metrics: MetricSets) -> list[Notice]:
    candidate = fitted.batch.candidate
    return [
        *_separation(fitted),
        *_convergence(candidate, fitted, fit),
        *_classes(experiment, candidate, fitted),
        *_against_baseline(candidate, metrics),
        *_optimism(experiment),
    ]


def _separation(fitted: Refit) -> Iterator[Notice]:
    remedy = (
        "Add a penalty such as 'ridge'" if not fitted.batch.candidate.penalised else "Give it a penalty factor above 0"
    )
    what = "the classes" if fitted.batch.candidate.spec.task == "classification" else "zeros from the other values"
    if (names := fitted.final.outcome.separated) is not None:
        cause = (
            f"{listed(names)} {'separates' if len(names) == 1 else 'separate'}" if names else "An absent class splits"
        )
        message = (
            f"{cause} {what}, wholly or in part, so the coefficients have no finite best value and no standard "
            f"errors. {remedy}, or leave out a column that gives the target away."
        )
        yield from (Notice(code="separation", message=message, column=name or None) for name in names or [""])
    for name in dict.fromkeys(name for names in fitted.separated.values() for name in names or [""]):
        folds = [fold for fold, names in fitted.separated.items() if name in (names or [""])]
        cause = f"{name!r} helps to separate {what} in" if name else "A class is absent from"
        message = (
            f"{cause} the training rows of fold {listed(sorted(folds))}, whose scores are overconfident. {remedy}."
        )
        yield Notice(code="separation", message=message, column=name or None)


def _convergence(candidate: Candidate, fitted: Refit, fit: Fit) -> Iterator[Notice]:
    failed = []
    if not fit.converged and fitted.final.outcome.separated is None:
        reached = "" if fit.optimality is None else f", at optimality {fit.optimality:.2g}"
        failed.append(f"The final fit stopped short of its tolerance after {fit.iterations:,} iterations{reached}.")
    if fitted.unconverged:
        failed.append(f"The fit did not converge in fold {listed(fitted.unconverged)}.")
    if failed:
        if not candidate.linear:
            remedy = "Try fewer or smaller layers in `model.hidden`"
        elif candidate.spec.solver.type == "auto":
            remedy = "Raise `solver.max_iterations` or `solver.tolerance`, or add a penalty"
        else:
            remedy = "Raise `solver.max_iterations`, or set `solver` to 'auto' for the exact answer"
        yield Notice(code="not_converged", message=f"{' '.join(failed)} {remedy}.")


def _classes(experiment: Experiment, candidate: Candidate, fitted: Refit) -> Iterator[Notice]:
    classes, spec, target = experiment.rows.classes, experiment.plan.spec, experiment.plan.target.column
    if classes is None:
        return
    train = fitted.train.weighted_rows()
    counts = np.bincount(
        train.actual.astype(np.intp), train.weights if spec.weight_type == "frequency" else None, len(classes)
    )
    if rare := [label for label, count in zip(classes, counts, strict=True) if count < _RARE_ROWS]:
        message = (
            f"Fewer than {_RARE_ROWS} training rows have the class {listed(rare)}, so its coefficients and scores "
            "are unreliable, and a fold may lack it. Add rows, or merge it with another class."
        )
        yield Notice(code="rare_class", message=message, column=target)
    share = counts.min() / counts.sum()
    if 0 < share < _IMBALANCED_SHARE * 2 / len(classes):
        remedy = "`threshold` to 'f1'" if len(classes) == 2 else "`class_weight` to 'balanced'"
        message = (
            f"Only {share:.1%} of the training rows have the class {classes[counts.argmin()]!r}, so accuracy flatters. "
            f"Read average precision and recall instead, and consider setting {remedy}."
        )
        yield Notice(code="imbalanced", message=message, column=target)
    if candidate.spec.class_weight:
        message = (
            "With balanced class weights, probabilities are those of a world with equally common classes. "
            "To keep them true, leave out `class_weight` and move `threshold` instead."
        )
        yield Notice(code="probabilities_reweighted", message=message)
    if experiment.reports_cv and experiment.scheme.type == "loo":
        message = (
            "Leaving a row out tilts the fit against that row's class, so an AUC pooled over leave-one-out folds is "
            "biased low. Use stratified folds to judge AUC."
        )
        yield Notice(code="pooled_auc_biased", message=message)


def _against_baseline(candidate: Candidate, metrics: MetricSets) -> Iterator[Notice]:
    scored: Metrics = metrics.test or metrics.cv or metrics.validation or metrics.train
    loss = candidate.spec.model.loss or "squared"
    name = "log_loss" if "log_loss" in scored else OWN_METRIC.get(loss, loss)
    own, baseline = scored.get(name), metrics.baseline.get(name)
    # Chance alone can improve on the baseline by a few parts in n.
    if own is None or not baseline or own < baseline * (1 - min(0.01, 5 / scored["n"])):
        return
    # Overconfident or reweighted probabilities lose on log loss, and may still rank the rows well.
    if (scored.get("auc_ci") or [0])[0] > 0.5:
        return
    constant = "class shares" if name == "log_loss" else "mean"
    message = (
        f"The model's {name} of {own:.4g} is no better than the {baseline:.4g} of always predicting the training "
        f"{constant}. Try other features, a penalty, or a forest to see whether there is any signal."
    )
    yield Notice(code="no_better_than_baseline", message=message)


def _optimism(experiment: Experiment) -> Iterator[Notice]:
    tuned = experiment.tuned and (experiment.has_validation or not experiment.scheme.nested)
    chosen = "The model was tuned" if tuned else "The threshold was chosen"
    if not tuned and not isinstance(experiment.plan.spec.threshold, str):
        return
    if experiment.has_validation:
        message = f"{chosen} on the validation rows, so their scores are optimistic. Judge it by test rows."
        yield Notice(code="cv_optimistic", message=message)
    elif experiment.reports_cv:
        remedy = "Set `cv.nested` to true, or hold" if tuned else "Hold"
        message = f"{chosen} on the folds that score it, so `metrics.cv` is optimistic. {remedy} out test rows."
        yield Notice(code="cv_optimistic", message=message)
