"""The spec that a model keeps: every default filled in, so that posting it again gives the same model."""

from collections.abc import Sequence

from app.spec.training import TrainingSpec
from app.training.candidate import Section, changed
from app.training.cv.final import Fitted


def stored_spec(fitted: Fitted) -> TrainingSpec:
    scheme = fitted.experiment.scheme
    tuning = fitted.tuning.contest
    experiment = tuning.experiment
    # Of `model: auto`, only the option that won is kept.
    option = tuning.winner.candidate.option
    request = option.request if option else experiment.plan.request
    specs = [candidate.spec for candidate in experiment.plan.candidates if candidate.option is option]

    penalty = _agreed(request.penalty, [spec.penalty for spec in specs])
    if len(tuning.trials) == 1 and penalty.l1_ratio and penalty.lambda_ is None and penalty.lambda_min_ratio is None:
        top, *_, bottom = tuning.trials[0].lambdas.values
        penalty = changed(penalty, lambda_min_ratio=float(f"{bottom / top:.6g}") if top else None)
    if fitted.ridged_folds:
        penalty = changed(penalty, type=request.penalty.type)

    cv = changed(request.cv, nested=scheme.nested)
    if cv.type not in ("none", "loo", "column") and scheme.n_folds > 1:
        cv = changed(cv, folds=scheme.n_folds)
    model = _agreed(request.model, [spec.model for spec in specs])
    inference = request.inference
    # With its loss named, a default Poisson model would go back to a fixed dispersion.
    if model.loss == "poisson" and any(spec.quasi and not spec.penalised for spec in specs):
        inference = changed(inference, dispersion=inference.dispersion or "auto")
    return changed(
        request,
        inference=inference,
        preprocess=_agreed(request.preprocess, [changed(spec.preprocess, one_hot=spec.one_hot) for spec in specs]),
        model=model,
        penalty=penalty,
        cv=cv,
        tune=changed(request.tune, metric=experiment.plan.metric),
        positive_class=experiment.observed.positive_class,
        solver=_agreed(request.solver, [spec.solver for spec in specs]),
    )


def _agreed(given: Section, settled: Sequence[Section]) -> Section:
    """Where the candidates of a grid differ, the field stays as it was given."""
    first, *others = map(vars, settled)
    return changed(
        given, **{key: value for key, value in first.items() if all(other[key] == value for other in others)}
    )
