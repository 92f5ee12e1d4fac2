"""Which of two models does better on the rows that both have scored."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.metrics.comparison import Contender, compare
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, plain
from app.errors import Invalid, Notice
from app.services.context import Context, table_limits
from app.services.datasets import datasets, names
from app.services.datasets.datasets import ReadyDataset
from app.services.evaluation.dataset_scores import score_dataset
from app.services.evaluation.scored_model import ScoredModel
from app.services.evaluation.seen_rows import with_seen
from app.services.evaluation.shared_metric import shared_metric
from app.services.evaluation.spec_rows import declared_groups
from app.services.evaluation.stored_model import Storage, StoredModel, stored_model
from app.services.models.scores import locate_scores, read_scores
from app.spec.metrics import CompareRequest, Comparison
from app.spec.results import ScoredRows


@dataclass(frozen=True)
class _Side:
    """One of the two models, and the rows that it is judged on."""

    subject: StoredModel
    options: MetricOptions
    on: str
    dataset: ReadyDataset | None
    """That holds the rows, unless it has been deleted."""
    scores_file: str | None
    """Without one, the dataset is scored."""

    @property
    def on_own_rows(self) -> bool:
        return self.on in get_args(ScoredRows)


@dataclass(frozen=True)
class _Question:
    sides: tuple[_Side, _Side]
    on: str | list[str]
    metric: str
    confidence: float
    warnings: list[Notice]


def prepare_comparison(context: Context, request: CompareRequest, scratch: Path) -> Callable[[], Comparison]:
    """Checks the request, and gives the call that answers it. That needs no database, and can be pickled."""
    first, second = (ScoredModel(context, ref) for ref in request.models)
    metric, options, warnings = shared_metric(request.metric, first.report, second.report)
    if request.dataset is not None and request.on is not None:
        raise Invalid("option_not_applicable", "`on` and `dataset` both name the rows. Give one of them.", field="on")
    given = None if request.dataset is None else datasets.find_ready(context, names.find_id(context, request.dataset))
    on = given.id if given else request.on or _shared_rows(first, second)

    def side(one: ScoredModel, rows: str) -> _Side:
        is_dataset = rows.startswith("ds_")
        dataset, file = (
            (datasets.find_ready(context, rows).id, None) if is_dataset else locate_scores(context, one.model, rows)
        )
        subject = stored_model(context, one.model, one.report)
        own_options = replace(options, threshold=one.options.threshold)
        return _Side(subject, own_options, rows, datasets.find_if_kept(context, dataset), file)

    a, b = map(side, (first, second), [on, on] if isinstance(on, str) else on)
    question = _Question((a, b), on, metric, request.confidence, warnings)
    return partial(_answer, question, Storage(context.files, scratch, table_limits(context.settings)))


def _answer(question: _Question, storage: Storage) -> Comparison:
    first, second = question.sides
    (a, of_first), (b, of_second) = (_scores(side, storage) for side in question.sides)
    if not (first.on_own_rows and second.on_own_rows) and first.dataset and first.dataset == second.dataset:
        # Each model has its own `where`, and its own rows that it cannot score.
        a, b = _common_rows(a, b)
    _require_same_rows(a, b, first.on)

    unchecked = [side.subject.id for side, scores in ((first, a), (second, b)) if scores.seen is None]
    seen = np.any([np.zeros(len(a.rows), bool) if each.seen is None else each.seen for each in (a, b)], axis=0)
    on_train = "train" in (first.on, second.on)
    if not on_train:
        a, b = a.take(~seen), b.take(~seen)
    contenders = Contender(a, first.options), Contender(b, second.options)
    groups = _groups(question, a.rows, storage)
    result = compare(question.metric, *contenders, question.confidence, groups)
    better = None if on_train or result.winner is None else question.sides[result.winner].subject.id
    # How well a model extrapolates is part of what is compared.
    of_rows = {(each.code, each.column): each for each in [*of_second, *of_first] if each.code != "extrapolation"}
    return Comparison(
        models=[first.subject.id, second.subject.id],
        metric=question.metric,
        on=question.on,
        n=len(a.rows),
        n_seen=None if unchecked else int(seen.sum()),
        values=plain(list(result.values)),
        difference=plain(result.difference),
        std_error=plain(result.std_error),
        ci=result.ci if result.defined else None,
        p_value=result.p_value if result.defined else None,
        method=result.method,
        better=better,
        warnings=[*_seen_notices(seen, unchecked), *_one_group(groups), *question.warnings, *of_rows.values()],
    )


def _scores(side: _Side, storage: Storage) -> tuple[Scores, list[Notice]]:
    """With `seen`, where that can be known."""
    if side.scores_file is None:
        assert side.dataset is not None
        scored = score_dataset(side.subject, side.dataset, storage)
        return scored.scores, scored.warnings
    scores = read_scores(storage.files, side.scores_file)
    if side.on_own_rows:
        # Held-out scores come from fits that had not seen those rows, even if the model was refitted afterwards.
        return replace(scores, seen=np.full(len(scores.rows), side.on == "train")), []
    if scores.seen is None:
        scores = with_seen(side.subject, scores, side.dataset, storage)
    return scores, []


def _common_rows(a: Scores, b: Scores) -> tuple[Scores, Scores]:
    _, in_a, in_b = np.intersect1d(a.rows, b.rows, assume_unique=True, return_indices=True)
    return (a.take(in_a), b.take(in_b)) if len(in_a) else (a, b)


def _groups(question: _Question, rows: Ints, storage: Storage) -> Ints | None:
    """The groups that either model declares."""
    found = (
        declared_groups(side.subject.report.spec, storage.rows(side.dataset), rows)
        for side in question.sides
        if side.dataset
    )
    return next((groups for groups in found if groups is not None), None)


def _one_group(groups: Ints | None) -> Iterator[Notice]:
    if groups is not None and len(np.unique(groups)) == 1:
        message = (
            "There is no test: these rows are all of one declared group, which cannot show how the difference varies "
            "between groups. Compare on rows of several."
        )
        yield Notice(code="few_clusters", message=message)


def _seen_notices(seen: Bools, unchecked: list[str]) -> Iterator[Notice]:
    if seen.all():
        message = (
            "No winner is named: one model or both were fitted to all of these rows, which favours the one that "
            "overfits more. Train both with the same `cv` or `split`, or give a `dataset` of new rows."
        )
        yield Notice(code="training_rows", message=message)
        return
    if seen.any():
        message = f"{seen.sum():,} of the {len(seen):,} rows are left out, since one model or both were fitted to them."
        yield Notice(code="rows_left_out", message=message)
    if unchecked:
        message = (
            f"The training rows of {' and '.join(unchecked)} are not on this server, so they could not be left out. "
            "Trust this comparison only if you know that these rows are new."
        )
        yield Notice(code="training_rows_unknown", message=message)


def _shared_rows(first: ScoredModel, second: ScoredModel) -> str:
    """The first set of rows that both have scored. Without one, loading the scores raises the error."""
    return next((on for on in get_args(ScoredRows) if on in first.model.scored and on in second.model.scored), "")


def _require_same_rows(a: Scores, b: Scores, on: str) -> None:
    """Judged by row numbers and targets, so that two uploads of one file count as the same rows."""
    if not a.weights_or_ones.any() or not b.weights_or_ones.any():
        raise Invalid("no_scores", f"Every row of {on!r} has a weight of 0. Choose other rows.", field="on")
    if not np.array_equal(a.rows, b.rows):
        shared = len(np.intersect1d(a.rows, b.rows, assume_unique=True))
        cause = f"scored different rows: {len(a.rows):,} and {len(b.rows):,}, with {shared:,} in common"
    elif not np.array_equal(a.actual, b.actual):
        cause = f"have different targets, first at row {a.rows[np.argmax(a.actual != b.actual)]}"
    elif not np.allclose(_relative_weights(a), _relative_weights(b)):
        cause = "weight the rows differently"
    else:
        return
    way_out = "Train both with the same dataset, target, weight, split and seed, or give a `dataset`."
    raise Invalid("rows_differ", f"On {on!r} the models {cause}. {way_out}", field="models")


def _relative_weights(scores: Scores) -> Floats | float:
    return 1.0 if scores.weights is None else scores.weights / scores.weights.mean()
