"""Warnings about what was done to the inputs on their way into the model."""

from collections.abc import Iterator

import numpy as np

from app.errors import Notice, severity_of_share
from app.features.encoding import Encoding
from app.features.frame import Source, is_missing
from app.scoring.model import Model
from app.spec.training import UTC
from app.training.cv.experiment import Experiment
from app.wording import for_each_column


def input_notices(experiment: Experiment, model: Model, source: Source, *, tested: bool) -> list[Notice]:
    """`tested` says whether the coefficients have standard errors."""
    encoding = model.encoding
    return [
        *_pooled(encoding),
        *_imputed(experiment, model, source, tested=tested),
        *_calendar(experiment, encoding),
    ]


def _pooled(encoding: Encoding) -> list[Notice]:
    effect = "That can bias the other coefficients. Raise `preprocess.max_levels` to keep them apart."
    messages = {}
    severities = {}
    for variable in encoding.labels:
        if variable.pooled:
            share = variable.shares[len(variable.levels)]
            severities[variable.column] = severity_of_share(share)
            n_levels = len(variable.levels) + len(variable.pooled)
            messages[variable.column] = (
                f"{len(variable.pooled):,} of the {n_levels:,} levels of {variable.name!r}, with "
                f"{share:.1%} of the training rows, were pooled as (other). {effect}"
            )
    return for_each_column("levels_pooled", messages, f"had their rarer levels pooled as (other). {effect}", severities)


def _imputed(experiment: Experiment, model: Model, source: Source, *, tested: bool) -> list[Notice]:
    """A missing value that has an effect of its own is not filled in."""
    encoding = model.encoding
    unfilled = model.predictor.unfilled(encoding)
    filled = (variable for index, variable in enumerate(encoding.numbers) if index not in unfilled)
    fills = {variable.column: f"the training {encoding.missing}" for variable in filled}
    fills |= {each.column: "the average effect of its levels" for each in encoding.labels if not each.missing_level}
    effect = "Standard errors treat them as known, and so are too small. " if tested else ""
    effect += "`preprocess.missing: drop` leaves such rows out."
    n_rows = int(experiment.split.train.sum())
    messages = {}
    severities = {}
    for name, fill in fills.items():
        if not experiment.plan.profiles[name].n_missing:
            continue
        if count := int(np.count_nonzero(is_missing(source.column(name)) & experiment.split.train)):
            messages[name] = f"{name!r} is missing in {count:,} of {n_rows:,} training rows, which got {fill}. {effect}"
            severities[name] = severity_of_share(count / n_rows)
    return for_each_column("imputed", messages, f"had missing values, which were filled in. {effect}", severities)


def _calendar(experiment: Experiment, encoding: Encoding) -> Iterator[Notice]:
    if experiment.plan.request.timezone != UTC:
        return
    plan = experiment.plan
    dated = [variable.column for variable in [*encoding.numbers, *encoding.labels] if variable.part]
    dated += [name for expression in plan.expressions.values() for name in expression.dated]
    for name in dated:
        if plan.profiles[name].spelling.zone == "offset":
            message = (
                f"Parts of the dates in {name!r} are taken in UTC, but its times were written with another offset, so "
                "they fall in another hour and perhaps day. Set `timezone`, such as to 'America/New_York'."
            )
            yield Notice(code="utc_calendar", message=message, column=name)
