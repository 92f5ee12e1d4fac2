"""One version's logged rows, judged a stretch of time at a time. It needs no database, and runs in a child."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.analyses.drift import drift_of, tallies
from app.compute.arrays import Bools, Floats
from app.compute.metrics.degradation import chance_of_worse
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, measure, plain, row_losses
from app.features.expressions.evaluation import evaluate
from app.features.expressions.source import with_computed
from app.features.frame import Frame, from_arrow, take_rows
from app.scoring.model import Model
from app.scoring.requests.prediction import LoadedModel
from app.services.evaluation.labelled_rows import exposures
from app.services.evaluation.stored_model import Storage, StoredModel
from app.services.evaluation.training_sample import evenly
from app.services.logs.reading import LoggedRows
from app.services.models.scores import read_scores
from app.spec.analysis_results import InputDrift
from app.spec.performance import ScoreShift
from app.training.plan.grid import winning_spec
from app.training.plan.metric import reported_options, settle_metric

_FALSE_ALARMS = 0.05
"""At most the chance that any stretch of a report is called degraded when none is. It is usually a tenth of this."""
_WORSE = 1.05
"""Rows of one day or one customer are seldom quite independent, so a smaller rise is not put to the test."""
_HELD_OUT_ROWS = 20_000
"""More would slow the test, and add little to its power."""
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Verdict:
    metric: str
    loss: float | None
    held_out_loss: float | None
    degraded: bool | None


class LoggedVersion:
    """`subject` is None once the model has been deleted. Its predictions can still be scored."""

    def __init__(self, rows: LoggedRows, subject: StoredModel | None, storage: Storage) -> None:
        self.rows = rows
        self.times = rows.facts["time"].to_numpy()
        self._subject = subject
        self._storage = storage
        self.options = MetricOptions(rows.model.classes)
        self._metric = "mse" if rows.model.classes is None else "log_loss"
        if subject:
            self.options = reported_options(subject.report)
            self._metric = settle_metric(None, [winning_spec(subject.report)], self.options.n_classes)

    def labelled(self, span: slice) -> Scores:
        scores = self._scores.take(span)
        return scores.take(~np.isnan(scores.actual) & self._kept[span])

    @cached_property
    def _kept(self) -> Bools:
        """As in an evaluation: the rows that the model's `where` keeps, and those that came without its columns."""
        model, columns = self.rows.model, self.rows.columns
        if model.where is None:
            return np.ones(len(columns), bool)
        where = model.where.expression
        truth = evaluate(where, {name: from_arrow(columns[name]) for name in where.inputs}).values
        lacking = np.any([columns[name].is_null().to_numpy() for name in model.only_in_where], axis=0)
        return (truth == 1) | (np.isnan(truth) & lacking)

    @cached_property
    def _scores(self) -> Scores:
        facts = self.rows.facts
        weights = facts["weight"].fill_null(1).to_numpy() if self.rows.model.weight else None
        actual = facts["actual"].to_numpy()
        exposure = exposures(self._subject.model, self._inputs) if self._subject else None
        return Scores(np.arange(len(facts)), actual, self.rows.predicted, weights, self.rows.log_odds, exposure)

    def verdict(self, labelled: Scores, n_looks: int) -> Verdict:
        """`n_looks` stretches share the chance of a false alarm."""
        loss = measure(self._metric, labelled, self.options)
        degraded = None
        if self._held_out is not None and not np.isnan(loss):
            degraded = loss > _WORSE * self._held_out_loss and self._chance(labelled) < _FALSE_ALARMS / n_looks
        return Verdict(self._metric, plain(loss), plain(self._held_out_loss), degraded)

    def _chance(self, labelled: Scores) -> float:
        assert self._held_out is not None
        earlier = self._held_out.take(evenly(len(self._held_out.rows), _HELD_OUT_ROWS))
        later = labelled.weighted_rows()
        weights = earlier.weights_or_ones, later.weights_or_ones
        return chance_of_worse(self._losses(earlier), self._losses(later), *weights)

    def _losses(self, scores: Scores) -> Floats:
        losses = row_losses(self._metric, scores.actual, scores.predicted, scores.log_odds, self.options)
        assert losses is not None
        return losses

    @cached_property
    def _held_out(self) -> Scores | None:
        files = [file for on, file in self._subject.scores.items() if on != "train"] if self._subject else []
        return read_scores(self._storage.files, files[0]).weighted_rows() if files else None

    @cached_property
    def _held_out_loss(self) -> float:
        return np.nan if self._held_out is None else measure(self._metric, self._held_out, self.options)

    @cached_property
    def _inputs(self) -> Frame:
        return {column.name: from_arrow(self.rows.columns[column.name]) for column in self.rows.model.inputs}

    @cached_property
    def _with_distributions(self) -> Model | None:
        return self._subject.with_distributions(self._storage) if self._subject else None

    def drift(self, span: slice, n_looks: int) -> list[InputDrift] | None:
        kept = self._kept[span]
        if (model := self._with_distributions) is None or not kept.any():
            return None
        by_input = tallies(model)
        for name, tally in by_input.items():
            tally.add(self._inputs[name][span][kept])
        found = drift_of(list(by_input.values()), n_looks)
        # Time passes, so a live model's dates are always beyond those that it was trained on.
        dates = {column.name for column in model.inputs if column.type == "datetime"}
        return [each.model_copy(update={"shifted": False}) if each.name in dates else each for each in found]

    @cached_property
    def _loaded(self) -> LoadedModel | None:
        if self._subject is None or self._subject.report.kind not in ("linear", "additive"):
            return None
        return LoadedModel(self._subject.id, self._subject.model)

    def score_shifts(self, span: slice) -> list[ScoreShift] | None:
        """An explanation's contributions are from the training mean, so their means are the shifts."""
        if self._loaded is None or (explainer := self._loaded.explainer) is None:
            return None
        scorer = self._loaded.scorer
        n_outputs = self.rows.predicted.shape[1] if self.options.multiclass else 1
        totals = np.zeros((len(explainer.inputs), n_outputs))
        for start in range(span.start, span.stop, _ROWS_AT_ONCE):
            n_rows = min(_ROWS_AT_ONCE, span.stop - start)
            frame = with_computed(take_rows(self._inputs, slice(start, start + n_rows)), scorer.model.expressions)
            encoded = scorer.encoder.encode(scorer.read(frame, n_rows)[0])
            for output in range(n_outputs):
                totals[:, output] += explainer.explain(encoded, None, np.full(n_rows, output))[1].sum(axis=1)
        means = totals / (span.stop - span.start)
        return [
            ScoreShift(name=explainer.inputs[place], shift=plain(means[place].squeeze()))
            for place in np.argsort(-np.abs(means).max(axis=1), kind="stable")
        ]
