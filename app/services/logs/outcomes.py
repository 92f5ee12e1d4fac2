"""Posting outcomes. Each is tied to a row as it is posted, so that a later prediction of its key cannot take it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.errors import Invalid, Notice
from app.services import records
from app.services.context import Context
from app.services.logs import logs
from app.services.logs.labelling import Labelling
from app.services.logs.parts import ARROW_TYPES, LoggedModel, LogPart, write_part
from app.services.logs.reading import LogSnapshot, outcome_schema
from app.services.logs.recording import plain_keys
from app.spec.columns import ColumnSchema
from app.spec.logs import PostedOutcomes
from app.spec.reading import ReadOptions, TableLimits
from app.tables.conform import read_conformed

_KEYS_SHOWN = 20


@dataclass(frozen=True)
class Posting:
    """Outcomes that are stored, and that count once they are committed."""

    parts: list[LogPart]
    reply: PostedOutcomes


@dataclass(frozen=True)
class _SentOutcomes:
    keys: pa.Array
    columns: dict[str, pa.Array]
    warnings: list[Notice]


def match(log: LogSnapshot, path: Path, options: ReadOptions, limits: TableLimits) -> Posting:
    """For a child process. Versions may differ in their targets, so each reads the file in its own way."""
    models = log.models()
    readings: dict[str, _SentOutcomes] = {}

    def read(columns: Sequence[ColumnSchema]) -> _SentOutcomes:
        if repr(columns) not in readings:
            readings[repr(columns)] = _read(log.key, columns, path, options, limits)
        return readings[repr(columns)]

    newest = read(models[-1].outcome_columns if models else [])
    labellings = []
    n_found = 0
    unmatched = np.ones(len(newest.keys), bool)
    for model, latest in zip(models, _latest_predictions(log, models, newest.keys), strict=True):
        places = pc.index_in(newest.keys, latest["key"])
        rows = np.flatnonzero(places.is_valid())
        unmatched[rows] = False
        n_found += len(rows)
        if len(rows):
            sent = read(model.outcome_columns)
            labellings.append(Labelling(model, sent.columns, rows, latest.take(places.drop_null())))

    # Every row is checked before anything is stored.
    tables = [labelling.outcomes() for labelling in labellings]
    parts = []
    for labelling, table in zip(labellings, tables, strict=True):
        if len(table):
            local = write_part(_numbered(log, labelling.model, table), "outcomes", log.id, labelling.model, path.parent)
            log.files.put(local.path, local.part.name)
            parts.append(local.part)
    notices = [*newest.warnings, *(notice for labelling in labellings for notice in labelling.warnings)]
    n_matched = sum(map(len, tables))
    reply = PostedOutcomes(
        n_matched=n_matched,
        n_unmatched=len(unmatched) - n_found,
        unmatched=newest.keys.take(np.flatnonzero(unmatched)[:_KEYS_SHOWN]).to_pylist(),
        n_blank=n_found - n_matched,
        warnings=list({notice.message: notice for notice in notices}.values()),
    )
    return Posting(parts, reply)


def commit(context: Context, log: LogSnapshot, posting: Posting) -> bool:
    """False if other outcomes were posted or rows expired meanwhile, so that these must be matched again."""
    with context.database.write() as connection:
        locked = logs.lock(connection, log.id)
        if locked and locked.revision == log.revision:
            logs.insert_parts(connection, posting.parts)
            logs.add_to(connection, log.id, revision=1)
            return True
    for part in posting.parts:
        context.files.delete(part.name)
    if locked is None:
        raise records.not_found("log", log.name)
    return False


def _read(
    key: str, expected: Sequence[ColumnSchema], path: Path, options: ReadOptions, limits: TableLimits
) -> _SentOutcomes:
    names = [column.name for column in expected]
    batches = []
    for batch in read_conformed(path, expected, options, limits, optional=names, row_for_row=False, key=key):
        if batch.keys is None:
            raise Invalid("missing_input", f"The outcomes have no column {key!r}, which is the log's key.", field=key)
        for cells in batch.bad:
            detail = f"Row {batch.first_row + cells.rows[0]}: {cells.detail}"
            raise Invalid("invalid_value", detail, field=cells.column)
        batches.append(batch)
    columns = {
        column.name: pa.concat_arrays(
            [batch.columns[column.name].cast(ARROW_TYPES[column.type], safe=False) for batch in batches]
        )
        for column in expected
        if column.name in batches[0].columns
    }
    keys = pa.concat_arrays([plain_keys(batch.keys) for batch in batches])
    return _SentOutcomes(keys, columns, [notice for batch in batches for notice in batch.warnings])


def _latest_predictions(log: LogSnapshot, models: Sequence[LoggedModel], keys: pa.Array) -> list[pa.Table]:
    """For each model, those of its rows that are the latest of one of the keys."""
    if not models:
        return []
    order = ["time", "recorded_at", "row"]
    candidates = []
    for model in models:
        inputs = [stored for name, stored in model.stored_inputs.items() if name in model.stored_outcomes]
        rows = log.predictions(model, ["key", *order, *inputs])
        candidates.append(rows.filter(pc.is_in(rows["key"], keys, skip_nulls=True)))
    together = pa.concat_tables(rows.select(["key", *order]) for rows in candidates)
    together = together.sort_by([(name, "descending") for name in order])
    latest = together["row"].take(pc.index_in(keys, together["key"], skip_nulls=True))
    return [rows.filter(pc.is_in(rows["row"], latest)) for rows in candidates]


def _numbered(log: LogSnapshot, model: LoggedModel, outcomes: pa.Table) -> pa.Table:
    """As a part holds them. Where a file gives a key twice, its last row counts."""
    backwards = outcomes[::-1]
    outcomes = backwards.take(pc.index_in(backwards["row"].unique(), backwards["row"]))
    earlier = log.outcomes(model, ["row", "first_posting"])
    posting = log.revision + 1
    added = {
        "posting": pa.repeat(posting, len(outcomes)),
        "first_posting": earlier["first_posting"].take(pc.index_in(outcomes["row"], earlier["row"])).fill_null(posting),
    }
    return pa.table(dict(zip(outcomes.column_names, outcomes.columns, strict=True)) | added, outcome_schema(model))
