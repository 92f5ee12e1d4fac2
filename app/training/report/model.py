"""Puts the stored model together from the final fit."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from app.compute.metrics.curves import best_threshold
from app.features.encoding import Encoding
from app.features.expressions.parser import parse
from app.features.expressions.source import inputs_behind
from app.features.frame import Source
from app.features.learning import Learner
from app.scoring.model import Model, Where
from app.spec.columns import ColumnSchema, Profiles, loosely
from app.spec.results import Input
from app.spec.training import Costs
from app.training.cv.experiment import Experiment
from app.training.cv.final import Fitted
from app.training.data.designs import SharedDesign
from app.training.models.fitter import Description
from app.training.report.baseline import null_intercept


@dataclass(frozen=True)
class Built:
    """A final fit, made into a model."""

    fitted: Fitted
    description: Description
    model: Model


def build(fitted: Fitted, source: Source) -> Built:
    encoding = final_encoding(fitted.experiment, fitted.fitter.shared, source)
    description = fitted.fitter.describe(fitted.final, encoding, fitted.calibration)
    return Built(fitted, description, _assemble(fitted, encoding, description))


def final_encoding(experiment: Experiment, shared: SharedDesign, source: Source) -> Encoding:
    learner = Learner(source, shared.candidate.spec.preprocess, shared.cells, experiment.observed.response.weights)
    return learner.encoding(
        shared.candidate.layout, shared.learned[-1], shared.folds[-1].train, experiment.plan.profiles
    )


def _assemble(fitted: Fitted, encoding: Encoding, description: Description) -> Model:
    experiment = fitted.experiment
    plan = experiment.plan
    spec = plan.request
    loss = fitted.fitter.spec.loss_of(description.fit)
    train = fitted.train
    offset = experiment.observed.response.offset
    loose = {name: loosely(name) for name in plan.profiles}
    namesakes = Counter(loose[name] for name in plan.profiles if name not in plan.expressions)

    def schema(name: str) -> ColumnSchema:
        profile = plan.profiles[name]
        column = ColumnSchema(name=name, type=profile.type, spelling=profile.spelling)
        return column.respelled(exact_name=True) if namesakes[loose[name]] > 1 else column

    features = fitted.fitter.shared.candidate.layout.columns
    added = [name for name in (spec.exposure, plan.offset) if name]
    used = [*(name for name in features if name not in added), *dict.fromkeys(added)]
    outcomes = [name for name in (plan.target.column, spec.weight) if name]
    others = inputs_behind(outcomes, plan.expressions) if plan.expressions.keys() & outcomes else []
    where = None
    if spec.where is not None:
        own = {name: profile for name, profile in plan.profiles.items() if name not in plan.expressions}
        where = Where(text=spec.where, columns=list(map(schema, parse(spec.where, own, "where").inputs)))
    baseline_intercept = None
    if loss and offset is not None:
        baseline_intercept = null_intercept(loss, train, offset[train.rows], fitted.fitter.spec.exposure_power)
    return Model(
        task=plan.target.task,
        target=schema(plan.target.column),
        smearing=_smearing(fitted) if plan.target.log else None,
        classes=experiment.observed.classes,
        threshold=_threshold(experiment, fitted) if experiment.observed.n_classes == 2 else None,
        inputs=[schema(name) for name in inputs_behind(used, plan.expressions)],
        computed=[name for name in used if name in plan.expressions],
        offset=plan.offset,
        exposure=spec.exposure,
        null_intercept=baseline_intercept,
        weight=None if spec.weight is None else schema(spec.weight),
        other_columns=[schema(name) for name in others],
        where=where,
        encoding=encoding,
        predictor=description.predictor,
    )


def inputs_of(model: Model, profiles: Profiles) -> list[Input]:
    """What a caller must send, with the levels or the range that training saw."""
    levels = {v.column: [*v.levels, *v.pooled] for v in model.encoding.labels if v.part is None}
    ranges = {v.column: v.range for v in model.encoding.numbers if v.part is None}
    in_expressions = model.inputs_behind(model.computed)
    inputs = []
    for column in model.inputs:
        item = Input(name=column.name, type=column.type)
        if column.name in levels:
            item.levels = column.in_order(levels[column.name])
            item.type = "boolean" if column.type == "boolean" else "categorical"
        if column.type == "numeric" and (seen := ranges.get(column.name)):
            item.min, item.max = seen
        elif column.type == "numeric" and not item.levels and column.name in in_expressions:
            item.min, item.max = (float(end or 0) for end in (profiles[column.name].min, profiles[column.name].max))
        inputs.append(item)
    return inputs


def _smearing(fitted: Fitted) -> float:
    """Duan's: the mean of the exponentials of the residuals. A quantile of the log is the log of the quantile."""
    loss = fitted.fitter.spec.loss
    if loss and loss.estimates_quantile:
        return 1.0
    train = fitted.train
    return float(np.average(np.exp(np.minimum(train.actual - train.predicted, 700)), weights=train.weights))


def _threshold(experiment: Experiment, fitted: Fitted) -> float:
    rule = experiment.plan.request.threshold
    if isinstance(rule, float):
        return rule
    scores = fitted.validation or fitted.out_of_fold[0]
    return best_threshold(scores, (rule.cost_fp, rule.cost_fn) if isinstance(rule, Costs) else rule)
