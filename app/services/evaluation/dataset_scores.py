"""A stored model's scores on any labelled dataset."""

from dataclasses import dataclass

import numpy as np

from app.compute.arrays import Floats
from app.compute.metrics.scores import Scores, pool
from app.errors import Notice
from app.progress import Tick, no_tick
from app.scoring.requests.prediction import LoadedModel
from app.services.datasets.datasets import ReadyDataset
from app.services.evaluation.labelled_rows import LabelledRows
from app.services.evaluation.seen_rows import with_seen
from app.services.evaluation.spec_rows import rows_kept
from app.services.evaluation.stored_model import Storage, StoredModel


@dataclass(frozen=True)
class DatasetScores:
    scores: Scores
    """With `seen`, where that can be known."""
    offset: Floats | None
    warnings: list[Notice]


def score_dataset(subject: StoredModel, dataset: ReadyDataset, storage: Storage, tick: Tick = no_tick) -> DatasetScores:
    """The rows that have a target, and that the model's `where` keeps."""
    kept, warnings = rows_kept(subject, storage.rows(dataset))
    rows = LabelledRows(LoadedModel(subject.id, subject.model), storage.rows(dataset))
    parts = []
    offsets = []
    for batch in rows.batches(kept):
        parts.append(batch.scores)
        if batch.offset is not None:
            offsets.append(batch.offset)
        tick(rows.n_read / dataset.n_rows)
    scores = with_seen(subject, pool(parts), dataset, storage)
    return DatasetScores(scores, np.concatenate(offsets) if offsets else None, [*warnings, *rows.notices()])
