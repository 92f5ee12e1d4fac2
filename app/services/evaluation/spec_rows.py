"""What a model's spec says of another dataset's rows: which of them count, and which move together."""

import numpy as np

from app.compute.arrays import Bools, Ints
from app.compute.stretches import stretches
from app.errors import Invalid, Notice, rows_left_out
from app.features.encoding import Variable
from app.features.expressions.evaluation import evaluate
from app.features.expressions.parser import parse
from app.features.frame import Labels, join_frames
from app.features.variables import labels_of
from app.services.evaluation.stored_model import StoredModel
from app.services.predictions.inputs import StoredDataset
from app.spec.columns import ColumnSchema, match_column
from app.spec.training import TrainingSpec
from app.training.plan.derived import columns_of
from app.training.plan.resampling import time_order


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
    truth = evaluate(where, join_frames(list(rows.frames([columns[name] for name in where.inputs])))).values
    if not (truth == 1).any():
        detail = f"The model's `where` ({spec.where}) is true for none of the {n_rows:,} rows."
        raise Invalid("too_few_rows", detail, field="dataset")
    return truth == 1, _undecided(spec.where, np.flatnonzero(np.isnan(truth)), n_rows)


def _undecided(where: str, rows: Ints, n_rows: int) -> list[Notice]:
    if not len(rows):
        return []
    message = f"`where` ({where}) has no value in {len(rows):,} of the {n_rows:,} rows, which are left out."
    return [rows_left_out(message, where, rows, len(rows) / n_rows)]


def declared_groups(spec: TrainingSpec, rows: StoredDataset, chosen: Ints) -> Ints | None:
    """Each chosen row's group, from 0, if the spec names groups of rows that move together and the dataset has them.

    As in training, clusters come first, and of two ways of clustering the one with fewer. Stretches of time come last.
    """
    columns = {column.name: column for column in rows.dataset.profile.columns}
    held_out_by = [spec.split.group if spec.split else None, spec.cv.column if spec.cv.type == "group" else None]
    clusters, others = (
        [columns[found] for name in names if name and (found := match_column(name, columns))]
        for names in (spec.inference.clusters, held_out_by)
    )
    if not clusters and not others:
        time = (name := time_order(spec)) and match_column(name, columns)
        return _stretches_of_time(rows, columns[time], chosen) if time else None
    column = min(clusters, key=lambda each: each.n_unique) if clusters else others[0]
    values = join_frames(list(rows.frames([column])))[column.name]
    codes = labels_of(Variable(column=column.name), values[chosen]).codes
    # A row without a group is one of its own.
    codes = np.where(codes < 0, -1 - np.arange(len(codes)), codes)
    return np.unique(codes, return_inverse=True)[1]


def _stretches_of_time(rows: StoredDataset, column: ColumnSchema, chosen: Ints) -> Ints | None:
    times = join_frames(list(rows.frames([column])))[column.name][chosen]
    return None if isinstance(times, Labels) else stretches(times)
