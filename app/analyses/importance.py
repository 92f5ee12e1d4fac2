"""Permutation importance: how much worse the stored model scores when one input is shuffled."""

from dataclasses import replace

import numpy as np

from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, measure, plain, tunable
from app.features.encoder import Variables
from app.progress import Tick, ticking
from app.scoring.what_if import WhatIf
from app.spec.analysis_results import InputImportance


def importances(
    rows: WhatIf, truth: Scores, metric: str, options: MetricOptions, repeats: int, seed: int, tick: Tick
) -> tuple[float, list[InputImportance]]:
    """The metric as it is, and each input's harm, the greatest first. Every term made from an input moves with it."""

    def score(variables: Variables) -> float:
        _, predicted = rows.score(variables)
        return measure(metric, replace(truth, predicted=predicted.predicted, log_odds=predicted.log_odds), options)

    model = rows.scorer.model
    random = np.random.default_rng(seed)
    intact = score(rows.unchanged())
    sign = -1 if tunable(model.n_classes)[metric] else 1
    orders = [random.permutation(len(truth.actual)) for _ in range(repeats)]
    found = []
    for name in ticking(model.features, len(model.features), tick):
        harm = sign * (np.array([score(rows.changed(name, rows.frame[name][order])) for order in orders]) - intact)
        std_error = harm.std(ddof=1) / np.sqrt(repeats)
        # Adding 0 turns a -0 into 0.
        found.append(InputImportance(name=name, mean=plain(harm.mean() + 0.0), std_error=plain(std_error)))
    return intact, sorted(found, key=lambda item: -(item.mean or 0))
