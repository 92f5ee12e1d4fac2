"""A stored model's scores on any labelled dataset. This runs in a child process, and so has no database."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.metrics.scores import Scores, pool
from app.errors import Invalid, Notice, severity_of_share
from app.features.encoding import Variable
from app.features.expressions.evaluation import evaluate
from app.features.expressions.parser import parse
from app.features.frame import Column, from_arrow, join_frames
from app.features.variables import labels_of
from app.progress import Tick
from app.scoring.model import Model
from app.scoring.requests.prediction import LoadedModel
from app.services.datasets.datasets import ReadyDataset
from app.services.evaluation.labelled_rows import LabelledRows
from app.services.evaluation.seen_rows import seen_rows
from app.services.models.scores import read_scores
from app.services.predictions.inputs import StoredDataset
from app.spec.columns import ColumnSchema, match_column
from app.spec.reading import TableLimits
from app.spec.results import ModelReport
from app.spec.training import TrainingSpec
from app.store.files import Files
from app.training.plan.derived import columns_of

_LISTED_ROWS = 20


@dataclass(frozen=True)
class Storage:
    """What it takes to read stored datasets and scores."""

    files: Files
    scratch: Path
    limits: TableLimits

    def rows(self, dataset: ReadyDataset) -> StoredDataset:
        return StoredDataset(dataset, self.files, self.scratch, self.limits)


@dataclass(frozen=True)
class StoredModel:
    id: str
    model: Model
    report: ModelReport
    training: ReadyDataset | None
    """None if it was deleted, or the model was imported."""
    scores: dict[str, str]
    """The file of each set of stored scores, in order of preference."""

    def train_scores(self, storage: Storage) -> Scores | None:
        return read_scores(storage.files, self.scores["train"]) if "train" in self.scores else None


@dataclass(frozen=True)
class DatasetScores:
    scores: Scores
    """With `seen`, where that can be known."""
    offset: Floats | None
    warnings: list[Notice]


def score_dataset(subject: StoredModel, dataset: ReadyDataset, storage: Storage, tick: Tick) -> DatasetScores:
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


def with_seen(subject: StoredModel, scores: Scores, dataset: ReadyDataset | None, storage: Storage) -> Scores:
    """`scores` are of rows of `dataset`, which may since have been deleted."""
    if (train := subject.train_scores(storage)) is None:
        return scores
    training, scored = (storage.rows(each) if each else None for each in (subject.training, dataset))
    return replace(scores, seen=seen_rows(subject.model, train, training, scores, scored))


def rows_kept(subject: StoredModel, rows: StoredDataset) -> tuple[Bools, list[Notice]]:
    """Those for which the model's `where` is true. All of them if the dataset lacks what it needs."""
    spec = subject.report.spec
    n_rows = rows.dataset.n_rows
    if spec.where is None:
        return np.ones(n_rows, bool), []
    # The model's own columns are read as they were in training.
    columns: dict[str, ColumnSchema] = dict(columns_of(rows.dataset.profile, spec.timezone))
    for column in [*subject.model.inputs, *subject.model.reading_of(subject.model.target)[1]]:
        if name := match_column(column.name, columns):
            del columns[name]
            columns[column.name] = column
    try:
        where = parse(spec.where, columns, "where")
        if where.kind != "condition":
            raise Invalid("invalid_term", "It is no condition here.")
    except Invalid as error:
        message = f"`where` ({spec.where}) chose the training rows, but all rows are used here. {error.detail}"
        return np.ones(n_rows, bool), [Notice(code="field_ignored", severity="warning", message=message)]
    frame = _read(rows, [columns[name] for name in where.inputs])
    truth = evaluate(where, frame).values
    if not (truth == 1).any():
        detail = f"The model's `where` ({spec.where}) is true for none of the {n_rows:,} rows."
        raise Invalid("too_few_rows", detail, field="dataset")
    return truth == 1, _undecided(spec.where, np.flatnonzero(np.isnan(truth)), n_rows)


def _undecided(where: str, rows: Ints, n_rows: int) -> list[Notice]:
    if not len(rows):
        return []
    message = f"`where` ({where}) has no value in {len(rows):,} of the {n_rows:,} rows, which are left out."
    severity = severity_of_share(len(rows) / n_rows)
    return [Notice(code="rows_left_out", severity=severity, message=message, rows=rows[:_LISTED_ROWS].tolist())]


def declared_groups(spec: TrainingSpec, rows: StoredDataset, chosen: Ints) -> Ints | None:
    """Each chosen row's group, from 0, if the spec names groups of rows that move together and the dataset has them."""
    cluster = spec.inference.cluster
    names = [
        spec.cv.column if spec.cv.type == "group" else None,
        spec.split.group if spec.split else None,
        *(cluster if isinstance(cluster, list) else [cluster]),
    ]
    columns = {column.name: column for column in rows.dataset.profile.columns}
    name = next((found for name in names if name and (found := match_column(name, columns))), None)
    if name is None:
        return None
    codes = labels_of(Variable(column=name), _read(rows, [columns[name]])[name][chosen]).codes
    # A row without a group is one of its own.
    codes = np.where(codes < 0, -1 - np.arange(len(codes)), codes)
    return np.unique(codes, return_inverse=True)[1]


def _read(rows: StoredDataset, columns: list[ColumnSchema]) -> dict[str, Column]:
    frames = [{name: from_arrow(cells) for name, cells in table.columns.items()} for table in rows.read(columns)]
    return dict(join_frames(frames))
