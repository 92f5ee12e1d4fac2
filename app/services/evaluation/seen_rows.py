"""Which rows of a dataset a model was fitted to."""

from collections.abc import Sequence

import numpy as np

from app.analyses.row_matching import UNMATCHED, Fingerprints, fingerprints, match_rows
from app.compute.arrays import Bools
from app.compute.metrics.scores import Scores
from app.features.frame import from_arrow
from app.scoring.model import Model
from app.services.predictions.inputs import StoredDataset
from app.spec.columns import ColumnSchema

_DISTINCT_SHARE = 0.98
"""Of the training rows' scores, for a score to stand for its row."""


def seen_rows(
    model: Model, train: Scores, training: StoredDataset | None, scores: Scores, scored: StoredDataset | None
) -> Bools | None:
    """Whether each row of `scores` is one of `train`, or None if that cannot be known. A deleted dataset is None.

    A row is known by its inputs and its target. Without the datasets, its prediction has to stand for its inputs.
    """
    train = train.weighted_rows()
    if training is None or scored is None:
        return _by_scores(train, scores)
    if scored.dataset.id == training.dataset.id:
        return np.isin(scores.rows, train.rows)
    _, target_columns = model.reading_of(model.target)
    columns = list({column.name: column for column in [*model.inputs, *target_columns]}.values())
    # Held-out rows take part in the matching, so that none is taken for a training row that it equals.
    matches = match_rows(_of_dataset(training, columns), _of_dataset(scored, columns))
    return np.isin(matches[scores.rows], train.rows)


def _of_dataset(rows: StoredDataset, columns: Sequence[ColumnSchema]) -> Fingerprints:
    frames = ({name: from_arrow(cells) for name, cells in table.columns.items()} for table in rows.read(columns))
    return fingerprints(frames, dates=[column.name for column in columns if column.type == "datetime"])


def _by_scores(train: Scores, scores: Scores) -> Bools | None:
    old, new = _of_scores(train), _of_scores(scores)
    if len(np.unique(old.hashes)) < _DISTINCT_SHARE * len(old.hashes):
        return None
    return match_rows(old, new) != UNMATCHED


def _of_scores(scores: Scores) -> Fingerprints:
    # Unlike a probability, the log-odds keep their digits near certainty.
    predicted = scores.ranked_by if scores.predicted.ndim == 1 else scores.predicted.min(axis=1)
    return fingerprints([{"actual": scores.actual, "predicted": predicted}])
