"""Sets a new version against the champion, on new rows that neither has seen. It runs in the training job's child.

The new version is fitted to every row, so a trial fit without the latest rows stands in for it.
"""

from dataclasses import dataclass, replace

import numpy as np

from app.compute.arrays import Bools, Ints
from app.compute.metrics.comparison import Contender, compare
from app.compute.metrics.scores import Scores, pool
from app.compute.metrics.summary import plain
from app.errors import Invalid, Notice
from app.features.encoding import Variable
from app.features.frame import Source
from app.features.variables import numbers_of
from app.jobs.kinds import Attempt
from app.scoring.requests.prediction import LoadedModel
from app.services.context import table_limits
from app.services.datasets.datasets import ReadyDataset
from app.services.evaluation.dataset_scores import score_dataset
from app.services.evaluation.labelled_rows import LabelledRows
from app.services.evaluation.seen_rows import copies_of, in_its_dataset
from app.services.evaluation.shared_metric import shared_metric
from app.services.evaluation.spec_rows import declared_groups
from app.services.evaluation.stored_model import Storage, StoredModel
from app.services.training.job import planned
from app.spec.retraining import Challenge, RetrainRequest
from app.spec.training import TrainingSpec
from app.training.plan.metric import reported_options
from app.training.plan.plan import Plan
from app.training.plan.resampling import time_order

_ENOUGH_ROWS = 100
"""Where there are twice as many new rows, the test has at least these."""


@dataclass(frozen=True)
class Champion:
    subject: StoredModel
    shared_rows: int
    """So many leading rows of the dataset are known to be those of the champion's own."""
    earlier_tests: list[int]
    """The `n_new` of each challenge that it has met."""


def no_new_rows(champion: str) -> Invalid:
    detail = f"The dataset has no labelled row that is new to {champion}. Append new rows to it first."
    return Invalid("no_new_rows", detail, field="dataset")


def run_challenge(
    spec: TrainingSpec, request: RetrainRequest, champion: Champion, dataset: ReadyDataset, attempt: Attempt
) -> tuple[Challenge, list[Notice]]:
    """What keeps the two from being compared, such as a new class, is no reason to refuse the new version."""
    subject = champion.subject
    metric = request.metric or subject.report.spec.tune.metric or ""
    challenge = Challenge(champion=subject.id, metric=metric)
    with planned(spec, dataset, attempt) as (plan, source):
        try:
            return _Trial(plan, source, champion, dataset, attempt).judge(challenge, request.confidence)
        except Invalid as error:
            if error.code == "no_new_rows":
                raise
            return challenge, [_untested(error.detail)]


def _untested(cause: str) -> Notice:
    message = f"This version could not be tested against the champion, so no alias was moved. {cause}"
    return Notice(code="not_tested", message=message)


class _Trial:
    def __init__(self, plan: Plan, source: Source, champion: Champion, dataset: ReadyDataset, attempt: Attempt) -> None:
        self._plan = plan
        self._source = source
        self._champion = champion
        self._dataset = dataset
        self._attempt = attempt
        self._storage = Storage(attempt.files, attempt.scratch, table_limits(attempt.settings))
        self._rows = self._storage.rows(dataset)

    def judge(self, challenge: Challenge, confidence: float) -> tuple[Challenge, list[Notice]]:
        subject = self._champion.subject
        new, notices = self._new_rows()
        of_champion = new.take(self._latest(new.rows))
        held_out = np.zeros(self._dataset.n_rows, bool)
        held_out[of_champion.rows] = True

        trial = self._fit_without(held_out)
        metric, options, differing = shared_metric(challenge.metric, subject.report, trial.report)
        batches = LabelledRows(LoadedModel(trial.id, trial.model), self._rows).batches(held_out)
        of_trial = pool([batch.scores for batch in batches])
        # Either may fail on a row, as on a level that it refuses.
        of_champion = of_champion.take(np.isin(of_champion.rows, of_trial.rows))

        contenders = [
            Contender(scores, replace(options, threshold=reported_options(each.report).threshold))
            for each, scores in ((subject, of_champion), (trial, of_trial))
        ]
        groups = declared_groups(trial.report.spec, self._rows, of_trial.rows)
        result = compare(metric, contenders[0], contenders[1], confidence, groups)
        if not result.defined:
            notices.append(_untested(f"{len(of_trial.rows):,} held-out rows are too few, or too alike, for a test."))
        found = {
            "n_new": len(new.rows),
            "n": len(of_trial.rows),
            "values": plain(list(result.values)),
            "difference": plain(result.difference),
            "ci": result.ci if result.defined else None,
            "better": None if result.winner is None else (subject.id, trial.id)[result.winner],
        }
        return challenge.model_copy(update=found), [*notices, *differing]

    def _new_rows(self) -> tuple[Scores, list[Notice]]:
        """With the champion's scores."""
        subject = self._champion.subject
        scores = score_dataset(subject, self._dataset, self._storage).scores.weighted_rows()
        old = scores.rows < self._champion.shared_rows
        notices = []
        if (matched := in_its_dataset(subject, scores, self._dataset, self._storage)) is not None:
            old |= matched
        elif not self._champion.shared_rows:
            message = (
                f"The training rows of {subject.id} are not on this server, so all rows were taken to be new to it. "
                "If they are not, the test favours it."
            )
            notices.append(Notice(code="training_rows_unknown", message=message))
        if self._plan.kept is not None:
            old |= ~self._plan.kept[scores.rows]
        if old.all():
            raise no_new_rows(subject.id)
        return scores.take(~old), notices

    def _latest(self, new: Ints) -> Ints:
        """Places in `new`: the later half of the rows that have come since the champion was last challenged.

        Half of all its new rows would keep a recent change from the trial fit for as long as the champion has stood.
        """
        n_tested = max((count for count in self._champion.earlier_tests if count < len(new)), default=0)
        size = min(max((len(new) - n_tested) // 2, _ENOUGH_ROWS), (len(new) + 1) // 2)
        order = np.arange(len(new))
        if time := time_order(self._plan.request):
            order = np.argsort(numbers_of(Variable(column=time), self._source.column(time))[new], kind="stable")
        return np.sort(order[-size:])

    def _fit_without(self, held_out: Bools) -> StoredModel:
        from app.training.train import train

        # A file that was appended twice would otherwise show the trial fit the rows that it is tested on.
        kept = ~held_out & ~copies_of(held_out, self._champion.subject.model, self._rows)
        if self._plan.kept is not None:
            kept &= self._plan.kept
        trained = train(replace(self._plan, kept=kept), self._source, self._attempt.progress)
        return StoredModel(
            self._attempt.resource, trained.model, trained.report, self._dataset, scores={}, covariance=None
        )
