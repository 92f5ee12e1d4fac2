"""Puts the stored model together from the final fit."""

import numpy as np

from app.compute.metrics.curves import best_threshold
from app.compute.metrics.scores import Scores
from app.features.encoding import Encoding
from app.features.frame import Source
from app.features.learning import Learner
from app.scoring.model import Model
from app.scoring.predictors.linear import Linear
from app.spec.columns import ColumnSchema
from app.spec.results import Input
from app.training.cv.final import Refit
from app.training.models.fitter import Description
from app.training.plan.experiment import Experiment


def final_encoding(experiment: Experiment, fitted: Refit, source: Source) -> Encoding:
    batch = fitted.batch
    learner = Learner(source, batch.candidate.spec.preprocess, batch.cells, experiment.rows.response.weights)
    return learner.encoding(batch.candidate.layout, batch.learned[-1], batch.folds[-1].train, experiment.plan.profiles)


def assemble(experiment: Experiment, fitted: Refit, encoding: Encoding, description: Description) -> Model:
    plan, spec, predictor = experiment.plan, experiment.plan.spec, description.predictor
    if isinstance(predictor, Linear):
        predictor = predictor.model_copy(update={"calibration": fitted.calibration})

    def schema(name: str) -> ColumnSchema:
        profile = plan.profiles[name]
        return ColumnSchema(name=name, type=profile.type, spelling=profile.spelling)

    features = [name for name in fitted.batch.candidate.layout.columns if name != spec.offset]
    return Model(
        task=plan.target.task,
        target=schema(plan.target.column),
        smearing=_smearing(fitted.train) if plan.target.log else None,
        classes=experiment.rows.classes,
        threshold=_threshold(experiment, fitted) if experiment.rows.n_classes == 2 else None,
        inputs=[schema(name) for name in [*features, *filter(None, [spec.offset])]],
        offset=spec.offset,
        weight=None if spec.weight is None else schema(spec.weight),
        encoding=encoding,
        predictor=predictor,
    )


def inputs_of(model: Model) -> list[Input]:
    """What a caller must send, with the levels or the range that training saw."""
    levels = {v.column: [*v.levels, *v.pooled] for v in model.encoding.labels if v.part is None}
    ranges = {v.column: v.range for v in model.encoding.numbers if v.part is None}
    inputs = []
    for column in model.inputs:
        low, high = (column.type == "numeric" and ranges.get(column.name)) or (None, None)
        own = levels.get(column.name)
        kind = "categorical" if own is not None and column.type != "boolean" else column.type
        inputs.append(Input(name=column.name, type=kind, levels=own and sorted(own), min=low, max=high))
    return inputs


def _smearing(train: Scores) -> float:
    """Duan's: the mean of the exponentials of the residuals."""
    return float(np.average(np.exp(np.minimum(train.actual - train.predicted, 700)), weights=train.weights))


def _threshold(experiment: Experiment, fitted: Refit) -> float:
    rule = experiment.plan.spec.threshold
    return best_threshold(fitted.validation or fitted.out_of_fold[0], rule) if isinstance(rule, str) else rule
