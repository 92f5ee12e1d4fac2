"""Permutation importance: how much worse the stored model scores when one input is shuffled."""

from dataclasses import replace

import numpy as np

from app.compute.arrays import Floats, Ints
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, measure, plain, tunable
from app.features.encoder import Variables
from app.progress import Tick, ticking
from app.scoring.scorer import Scorer
from app.spec.analysis_results import InputImportance


class Shuffler:
    """`variables` and `offset` hold the rows of `truth`."""

    def __init__(self, scorer: Scorer, variables: Variables, offset: Floats | None, truth: Scores) -> None:
        self._scorer = scorer
        self._variables = variables
        self._offset = offset
        self._truth = truth

    def scores(self, column: str | None = None, order: Ints | None = None) -> Scores:
        """With `column` in that order. Every term made from it moves together."""
        encoding = self._scorer.model.encoding
        numbers = self._variables.numbers.copy()
        slots = self._variables.slots.copy()
        for rows, variables in ((numbers[1:], encoding.numbers), (slots, encoding.labels)):
            for row, variable in zip(rows, variables, strict=True):
                if variable.column == column:
                    row[:] = row[order]
        predicted = self._scorer.score(self._scorer.encoder.encode(Variables(numbers, slots)), self._offset)
        return replace(self._truth, predicted=predicted.predicted, log_odds=predicted.log_odds)

    def importances(
        self, metric: str, options: MetricOptions, repeats: int, seed: int, tick: Tick
    ) -> tuple[float, list[InputImportance]]:
        """The metric as it is, and each input's harm, the greatest first."""
        model = self._scorer.model
        random = np.random.default_rng(seed)
        intact = measure(metric, self.scores(), options)
        sign = -1 if tunable(model.n_classes)[metric] else 1
        orders = [random.permutation(len(self._truth.actual)) for _ in range(repeats)]
        names = [column.name for column in model.inputs if column.name != model.offset]
        found = []
        for name in ticking(names, len(names), tick):
            harm = sign * (np.array([measure(metric, self.scores(name, order), options) for order in orders]) - intact)
            std_error = harm.std(ddof=1) / np.sqrt(repeats)
            # Adding 0 turns a -0 into 0.
            found.append(InputImportance(name=name, mean=plain(harm.mean() + 0.0), std_error=plain(std_error)))
        return intact, sorted(found, key=lambda item: -(item.mean or 0))
