"""Warnings about a trained model: what may be wrong, and what to do about it."""

from collections.abc import Iterator

import numpy as np

from app.compute.metrics.scores import Scores
from app.errors import Notice, Severity
from app.features.frame import Source
from app.spec.results import Metrics, MetricSets, ScoredRows
from app.training.cv.experiment import Experiment
from app.training.cv.final import Fitted
from app.training.cv.select import Tuning
from app.training.data.copies import copied_rows
from app.training.data.splits import moved_by_ties, unlogged_groups
from app.training.lambdas import LAMBDA_PATHS
from app.training.models.fitter import Description
from app.training.plan.plan import Plan
from app.training.report.choice import model_chosen, pointing_to_auto
from app.training.report.inputs import input_notices
from app.training.report.leakage import leakage_notices
from app.training.report.model import Built
from app.training.report.nonlinearity import nonlinearity
from app.training.report.offsets import raw_offset
from app.training.report.totals import miscalibrated
from app.wording import listed, quoted

_RARE_ROWS = 10
_IMBALANCED_SHARE = 0.1
_MANY_SCORED_ROWS = 1000
_NO_COLUMN = [None]
"""Where a class is simply absent, no column is to blame."""


def diagnose(
    judged: Fitted, served: Built, scores: dict[ScoredRows, Scores], metrics: MetricSets, source: Source
) -> list[Notice]:
    """The gravest first, and one for each code and column. `judged` has not seen the held-out rows."""
    tuning = judged.tuning
    experiment = tuning.experiment
    fitted = served.fitted
    description = served.description
    classifies = experiment.observed.classes is not None
    option = tuning.winner.candidate.option
    curves_lost = option and any(
        each.spec.model.type == "additive" for each in tuning.contest.experiment.plan.candidates
    )
    on_counts = list(_folds_of_counts(experiment))
    notices = [
        *leakage_notices(fitted.sample, fitted.fitter.shared, experiment.plan.target),
        *_offset(experiment, fitted),
        *_separation(fitted, classifies=classifies),
        *_convergence(fitted, description),
        *_classes(experiment, fitted),
        *_wild_rows(experiment.unscored or tuning.contest.experiment.unscored, fitted.fitter.spec.preprocess.clip),
        *([] if on_counts and not metrics.test else _against_baseline(experiment, fitted, metrics)),
        *_held_out_totals(judged, scores),
        *on_counts,
        *_optimism(tuning.contest),
        *model_chosen(tuning.contest, description.fit),
        *description.notices,
        *([] if curves_lost else nonlinearity(fitted, description.fit, experiment.observed.n_classes)),
        *input_notices(fitted.experiment, served.model, source, tested=description.tests is not None),
        *experiment.plan.rulings,
        *(option.rulings if option else ()),
        *copied_rows(experiment.observed.copies, experiment.observed.usable),
        *moved_by_ties(experiment.plan.request.split, experiment.split),
        *unlogged_groups(experiment.plan.request, experiment.observed),
        *_lambda_at_edge(experiment.plan, tuning),
        *experiment.observed.notices,
        *experiment.plan.notices,
    ]
    first: dict[tuple[str, str | None], Notice] = {}
    for notice in notices:
        first.setdefault((notice.code, notice.column), notice)
    return pointing_to_auto(list(first.values()), experiment.plan)


def _held_out_totals(fitted: Fitted, scores: dict[ScoredRows, Scores]) -> list[Notice]:
    """The first of `scores` is the one to judge by."""
    experiment = fitted.experiment
    on, held_out = next(iter(scores.items()))
    if on == "train":
        return []
    groups = experiment.observed.groups
    return miscalibrated(
        held_out,
        fitted.fitter.spec,
        experiment.observed.classes,
        rows="the held-out folds" if on == "cv" else f"the {on} rows",
        logged=experiment.plan.target.log,
        groups=groups.of_row[held_out.rows] + 1 if groups else None,
        train=fitted.train,
    )


def _offset(experiment: Experiment, fitted: Fitted) -> Iterator[Notice]:
    offset = experiment.observed.response.offset
    if offset is not None:
        train = fitted.train
        yield from raw_offset(
            experiment.plan, fitted.fitter.spec.loss, offset[train.rows], train.actual, train.weights_or_ones
        )


def _folds_of_counts(experiment: Experiment) -> Iterator[Notice]:
    plan = experiment.plan
    weights = experiment.observed.response.weights
    if plan.reports_cv and plan.request.weight_type == "frequency" and weights is not None and weights.max() > 1:
        message = (
            "A fold holds out a counted row with all the cases that it stands for, so `metrics.cv` is pessimistic. "
            "For a fair figure, upload a row for each case."
        )
        yield Notice(code="cv_on_counts", message=message, column=plan.request.weight)


def _separation(fitted: Fitted, *, classifies: bool) -> Iterator[Notice]:
    remedy = "Give it a penalty factor above 0" if fitted.fitter.spec.penalised else "Add a penalty such as 'ridge'"
    what = "the classes" if classifies else "zeros from the other values"
    if (loss := fitted.fitter.spec.loss) and loss.separation == "zeros_and_ones":
        what = "shares of 0 or 1 from the others"
    names = fitted.final.separated
    if names is not None:
        verb = "separates" if len(names) == 1 else "separate"
        cause = f"{listed(names)} {verb}" if names else "An absent class splits"
        message = (
            f"{cause} {what}, wholly or in part, so the coefficients have no finite best value and no standard "
            f"errors. {remedy}, or leave out a column that gives the target away."
        )
        yield from (Notice(code="separation", message=message, column=name) for name in names or _NO_COLUMN)
    folds_of: dict[str | None, list[int]] = {}
    for fold, of_fold in fitted.separated_folds.items():
        for name in of_fold or _NO_COLUMN:
            folds_of.setdefault(name, []).append(fold)
    for name, folds in folds_of.items():
        cause = f"{name!r} helps to separate {what} in" if name else "A class is absent from"
        if set(folds) <= set(fitted.ridged_folds):
            effect = "which got a ridge penalty of its own. The final model is not separated, and has none"
        else:
            effect = f"whose scores are overconfident. {remedy}"
        message = f"{cause} the training rows of fold {listed(sorted(folds))}, {effect}."
        yield Notice(code="separation", message=message, column=name)


def _convergence(fitted: Fitted, description: Description) -> Iterator[Notice]:
    fit = description.fit
    failed = []
    if not fit.converged and fitted.final.separated is None:
        reached = "" if fit.optimality is None else f", at optimality {fit.optimality:.2g}"
        failed.append(f"The final fit stopped short of its tolerance after {fit.iterations:,} iterations{reached}.")
    if fitted.unconverged_folds:
        failed.append(f"The fit did not converge in fold {listed(fitted.unconverged_folds)}.")
    if failed:
        yield Notice(code="not_converged", message=f"{' '.join(failed)} {description.convergence_advice}.")


def _classes(experiment: Experiment, fitted: Fitted) -> Iterator[Notice]:
    classes = experiment.observed.classes
    if classes is None:
        return
    spec = fitted.fitter.spec
    target = experiment.plan.target.column
    train = fitted.train.weighted_rows()
    frequencies = train.weights if spec.weight_type == "frequency" else None
    counts = np.bincount(train.actual.astype(np.intp), frequencies, len(classes))
    if rare := [label for label, count in zip(classes, counts, strict=True) if count < _RARE_ROWS]:
        message = (
            f"Fewer than {_RARE_ROWS} training rows have the class {listed(rare)}, so its coefficients and scores "
            "are unreliable, and a fold may lack it. Add rows, or merge it with another class."
        )
        yield Notice(code="rare_class", message=message, column=target)
    share = counts.min() / counts.sum()
    if 0 < share < _IMBALANCED_SHARE * 2 / len(classes):
        rarest = quoted(classes[counts.argmin()])
        if len(classes) > 2:
            advice = "Read that class's own precision and recall"
            if not spec.class_weight:
                advice += ", and consider setting `class_weight` to 'balanced'"
        elif counts.argmin() == 1:
            advice = "Read average precision and recall instead"
            if experiment.plan.request.threshold == 0.5:
                advice += ", and consider setting `threshold` to 'f1'"
        else:
            advice = (
                f"So do precision, recall and F1, which are those of the common class {quoted(classes[1])}. "
                f"To have them speak of the rare one, set `positive_class` to {rarest}"
            )
        message = f"Only {share:.1%} of the training rows have the class {rarest}, so accuracy flatters. {advice}."
        yield Notice(code="imbalanced", message=message, column=target)
    if spec.class_weight:
        message = (
            "With balanced class weights, probabilities are those of a world with equally common classes. "
            "To keep them true, leave out `class_weight` and move `threshold` instead."
        )
        yield Notice(code="probabilities_reweighted", message=message)
    if experiment.scheme.type == "loo":
        message = (
            "Leaving a row out tilts the fit against that row's class, so an AUC pooled over leave-one-out folds is "
            "biased low. Use stratified folds to judge AUC."
        )
        yield Notice(code="pooled_auc_biased", message=message)


def _against_baseline(experiment: Experiment, fitted: Fitted, metrics: MetricSets) -> Iterator[Notice]:
    spec = fitted.fitter.spec
    scored: Metrics = metrics.test or metrics.cv or metrics.validation or metrics.train
    regression_metric = spec.loss.metric if spec.loss else "mse"
    name = "log_loss" if "log_loss" in scored else regression_metric
    loss = scored.get(name)
    baseline = metrics.baseline.get(name)
    # Chance alone can improve on the baseline by a few parts in n.
    if loss is None or not baseline or loss < baseline * (1 - min(0.01, 5 / scored["n"])):
        return
    # Overconfident or reweighted probabilities lose on log loss, and may still rank the rows well.
    if scored.get("auc_ci") and scored["auc_ci"][0] > (metrics.baseline.get("auc") or 0.5):
        return
    guess = f"always predicting the training {'class shares' if name == 'log_loss' else 'mean'}"
    if experiment.plan.offset:
        guess = "predicting from the offset alone"
    message = (
        f"The model's {name} of {loss:.4g} is no better than the {baseline:.4g} of {guess}. Try other features, a "
        "penalty, or a forest to see whether there is any signal."
    )
    yield Notice(code="no_better_than_baseline", message=message)


def _optimism(tuning: Tuning) -> Iterator[Notice]:
    experiment = tuning.experiment
    tuned = experiment.plan.tuned and (experiment.has_validation or not tuning.of_fold)
    chosen = "The model was tuned" if tuned else "The threshold was chosen"
    if not tuned and not experiment.plan.chooses_threshold:
        return
    # One number, chosen on many rows, flatters their score by next to nothing.
    scored = experiment.split.validation if experiment.has_validation else experiment.split.train
    slight = len(experiment.plan.candidates) == 1 and scored.sum() >= _MANY_SCORED_ROWS
    severity: Severity = "note" if slight else "warning"
    if experiment.has_validation:
        message = f"{chosen} on the validation rows, so their scores are optimistic. Judge it by test rows."
        yield Notice(code="cv_optimistic", severity=severity, message=message)
    elif experiment.plan.reports_cv:
        remedy = "Set `cv.nested` to true, or hold" if tuned and experiment.observed.common is None else "Hold"
        message = f"{chosen} on the folds that score it, so `metrics.cv` is optimistic. {remedy} out test rows."
        yield Notice(code="cv_optimistic", severity=severity, message=message)


def _wild_rows(rows: tuple[int, ...], clip: float | None) -> Iterator[Notice]:
    if rows:
        message = (
            f"The held-out error in {'row' if len(rows) == 1 else 'rows'} {listed(rows)} is so large that it alone "
            "would have decided the tuning, which therefore went by the other rows. It still counts in the scores. "
            "Look there for a mistyped value."
        )
        if clip is None:
            message += " For wild inputs, `preprocess.clip` also helps."
        yield Notice(code="wild_row", message=message, rows=list(rows))


def _lambda_at_edge(plan: Plan, tuning: Tuning) -> Iterator[Notice]:
    """A lambda chosen at the end of its range might be bettered beyond it."""
    selected = tuning.params_of(tuning.final) or {}
    for path in LAMBDA_PATHS:
        value = selected.get(path)
        if not isinstance(value, int | float):
            continue
        on_path = [params[path] for params in tuning.trials[tuning.final.candidate].lambdas.params if path in params]
        tried = on_path or [item for item in plan.request.tune.grid[path] if isinstance(item, int | float)]
        if min(tried) < max(tried) and value in (min(tried), max(tried)) and value > 0:
            meaning = (
                "largest tried. The features may carry little signal; else try larger values"
                if value == max(tried)
                else "smallest tried. The data may need little or no penalty; else try smaller values"
            )
            message = f"Tuning chose {path} = {value:.3g}, the {meaning} in `{path}`."
            yield Notice(code="lambda_at_edge", message=message)
