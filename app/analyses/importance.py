"""Permutation importance: how much worse the stored model scores when one input is shuffled."""

from dataclasses import replace

import numpy as np

from app.compute.arrays import Floats, Ints
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, measure, plain, tunable
from app.features.variables import Variables
from app.progress import Tick, ticking
from app.scoring.what_if import WhatIf
from app.spec.analyses import ImportanceRequest
from app.spec.analysis_results import InputImportance
from app.spec.results import ModelReport

_PARTS = 20
_OVERFIT = 0.8
"""The training loss over the held-out loss."""


def overfits(report: ModelReport) -> bool:
    """Whether it has learned enough noise that, on its training rows, a useless input would seem to matter."""
    metrics = report.metrics
    held_out = metrics.test or metrics.cv or metrics.validation
    name = "mse" if report.classes is None else "log_loss"
    if held_out is None or held_out.get(name) is None or metrics.train.get(name) is None:
        return False
    return metrics.train[name] < _OVERFIT * held_out[name]


def importances(
    rows: WhatIf,
    truth: Scores,
    groups: Ints | None,
    metric: str,
    options: MetricOptions,
    request: ImportanceRequest,
    tick: Tick,
) -> tuple[float, list[InputImportance]]:
    """The metric as it is, and each input's harm, the greatest first. Every term made from an input moves with it.

    The error is the jackknife's: the harm is measured again without each part of the rows, or of their `groups`.
    """
    random = np.random.default_rng(request.seed)
    n_rows = len(truth.actual)
    orders = [random.permutation(n_rows) for _ in range(request.repeats)]
    units = np.arange(n_rows) if groups is None else groups
    part_of_row = random.permutation(units.max() + 1)[units] % _PARTS
    samples = [slice(None), *(part_of_row != part for part in np.unique(part_of_row))]

    def score(variables: Variables) -> Floats:
        """On all rows, and then without each part."""
        _, predicted = rows.score(variables)
        scores = replace(truth, predicted=predicted.predicted, log_odds=predicted.log_odds)
        return np.array([measure(metric, scores.take(sample), options) for sample in samples])

    model = rows.scorer.model
    intact = score(rows.unchanged())
    sign = -1 if tunable(model.n_classes)[metric] else 1
    found = []
    for name in ticking(model.features, len(model.features), tick):
        harms = [score(rows.changed(name, rows.frame[name][order])) - intact for order in orders]
        harm, *without_a_part = sign * np.mean(harms, axis=0)
        std_error = np.sqrt((len(without_a_part) - 1) * np.var(without_a_part))
        # Adding 0 turns a -0 into 0.
        found.append(InputImportance(name=name, mean=plain(harm + 0.0), std_error=plain(std_error)))
    return float(intact[0]), sorted(found, key=lambda item: -(item.mean or 0))
