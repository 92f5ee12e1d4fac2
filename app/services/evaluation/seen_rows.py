"""Which rows of a dataset a model was fitted to."""

from dataclasses import replace

import numpy as np

from app.analyses.row_matching import UNMATCHED, Fingerprints, fingerprints, match_rows
from app.compute.arrays import Bools
from app.compute.metrics.scores import Scores, pool
from app.scoring.model import Model
from app.services.datasets.datasets import ReadyDataset
from app.services.evaluation.stored_model import Storage, StoredModel
from app.services.models.scores import read_scores
from app.services.predictions.inputs import StoredDataset

_DISTINCT_SHARE = 0.98
"""Of the training rows' scores, for a score to stand for its row."""


def with_seen(subject: StoredModel, scores: Scores, dataset: ReadyDataset | None, storage: Storage) -> Scores:
    """Sets `seen`, where that can be known. `scores` are of rows of `dataset`, which is None once it is deleted.

    A row is known by its inputs and its target. Without the datasets, its prediction has to stand for its inputs.
    """
    if (train := subject.train_scores(storage)) is None:
        return scores
    return replace(scores, seen=_among(train.weighted_rows(), subject, scores, dataset, storage))


def in_its_dataset(subject: StoredModel, scores: Scores, dataset: ReadyDataset, storage: Storage) -> Bools | None:
    """Which of the scored rows the model was fitted to or held out, where that can be known."""
    sets = ("train",) if subject.report.fit.refitted else ("train", "validation", "test")
    own = [read_scores(storage.files, subject.scores[on]) for on in sets if on in subject.scores]
    return _among(pool(own), subject, scores, dataset, storage) if own else None


def copies_of(chosen: Bools, model: Model, rows: StoredDataset) -> Bools:
    """The other rows of a dataset that are the chosen ones over again."""
    every = _of_dataset(model, rows)
    originals, others = (replace(every, hashes=every.hashes[mask]) for mask in (chosen, ~chosen))
    copies = np.zeros_like(chosen)
    copies[~chosen] = match_rows(originals, others) != UNMATCHED
    return copies


def _among(
    own: Scores, subject: StoredModel, scores: Scores, dataset: ReadyDataset | None, storage: Storage
) -> Bools | None:
    """`own` are of rows of the model's own dataset."""
    if subject.training is None or dataset is None:
        return _by_scores(own, scores)
    rows = scores.rows
    if dataset.id != subject.training.id:
        # Held-out rows take part in the matching, so that none is taken for a training row that it equals.
        old, new = (_of_dataset(subject.model, storage.rows(each)) for each in (subject.training, dataset))
        rows = match_rows(old, new)[rows]
    return np.isin(rows, own.rows)


def _of_dataset(model: Model, rows: StoredDataset) -> Fingerprints:
    _, target_columns = model.reading_of(model.target)
    columns = list({column.name: column for column in [*model.inputs, *target_columns]}.values())
    return fingerprints(rows.frames(columns), dates=[column.name for column in columns if column.type == "datetime"])


def _by_scores(train: Scores, scores: Scores) -> Bools | None:
    old, new = _of_scores(train), _of_scores(scores)
    if len(np.unique(old.hashes)) < _DISTINCT_SHARE * len(old.hashes):
        return None
    return match_rows(old, new) != UNMATCHED


def _of_scores(scores: Scores) -> Fingerprints:
    # Unlike a probability, the log-odds keep their digits near certainty.
    predicted = scores.ranked_by if scores.predicted.ndim == 1 else scores.predicted.min(axis=1)
    return fingerprints([{"actual": scores.actual, "predicted": predicted}])
