"""The spec that a model keeps: every default filled in, so that posting it again gives the same model."""

from typing import Any

from app.spec.training import TrainingSpec
from app.training.candidate import Candidate, changed
from app.training.cv.select import Tuning
from app.training.plan.experiment import Experiment

_SECTIONS = ("preprocess", "model", "penalty", "solver")


def stored_spec(experiment: Experiment, tuning: Tuning) -> TrainingSpec:
    """Where the candidates of a grid differ, the field stays as it was given."""
    spec, scheme = experiment.plan.spec, experiment.scheme
    filled = [_filled(candidate) for candidate in experiment.plan.candidates]
    sections: dict[str, Any] = {}
    for name in _SECTIONS:
        first, *others = (vars(getattr(candidate, name)) for candidate in filled)
        agreed = {key: value for key, value in first.items() if all(other[key] == value for other in others)}
        sections[name] = changed(getattr(spec, name), **agreed)
    penalty = sections["penalty"]
    if len(tuning.trials) == 1 and penalty.l1_ratio and penalty.lambda_ is None and penalty.lambda_min_ratio is None:
        top, *_, bottom = tuning.trials[0].strengths.lambdas
        sections["penalty"] = changed(penalty, lambda_min_ratio=float(f"{bottom / top:.6g}") if top else None)
    counted = spec.cv.type not in ("none", "loo", "column") and scheme.n_folds > 1
    cv = changed(spec.cv, nested=scheme.nested, folds=scheme.n_folds if counted else spec.cv.folds)
    classes = experiment.rows.classes
    positive = classes[1] if classes and len(classes) == 2 else None
    return changed(spec, **sections, cv=cv, positive_class=positive)


def _filled(candidate: Candidate) -> TrainingSpec:
    spec = candidate.spec
    return changed(spec, preprocess=changed(spec.preprocess, one_hot=candidate.one_hot))
