"""Posting outcomes. Each is tied to a row as it is posted, so that a later prediction of its key cannot take it."""

from collections.abc import Iterator, Sequence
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
from app.services.logs.parts import ARROW_TYPES, TIME, LoggedModel, LogPart, write_part
from app.services.logs.reading import LogSnapshot, outcome_schema
from app.services.logs.recording import plain_keys, time_column
from app.spec.columns import ColumnSchema, match_column
from app.spec.logs import PostedOutcomes
from app.spec.reading import ReadOptions, TableLimits
from app.tables.conform import read_conformed
from app.tables.sheet_rows import with_sheet_rows

_KEYS_SHOWN = 20
_ORDER = ("time", "recorded_at", "row")


@dataclass(frozen=True)
class Posting:
    """Outcomes that are stored, and that count once they are committed."""

    parts: list[LogPart]
    reply: PostedOutcomes


@dataclass(frozen=True)
class _SentOutcomes:
    keys: pa.Array
    times: pa.Array
    columns: dict[str, pa.Array]
    warnings: list[Notice]


def match(log: LogSnapshot, path: Path, options: ReadOptions, limits: TableLimits) -> Posting:
    """For a child process. Versions may differ in their targets, so each reads the file in its own way."""
    models = log.models()
    readings: dict[str, _SentOutcomes] = {}

    def read(columns: Sequence[ColumnSchema]) -> _SentOutcomes:
        if repr(columns) not in readings:
            readings[repr(columns)] = _read(log, columns, path, options, limits)
        return readings[repr(columns)]

    newest = read(_expected(log, models[-1]) if models else [])
    predictions = [_predictions_of(log, model, newest.keys) for model in models]
    labelled = _labelled_rows(predictions, newest) if models else None
    notices = list(newest.warnings)
    labellings = []
    n_found = 0
    unmatched = np.ones(len(newest.keys), bool)
    for model, own in zip(models, predictions, strict=True):
        places = pc.index_in(labelled, own["row"])
        rows = np.flatnonzero(places.is_valid())
        unmatched[rows] = False
        n_found += len(rows)
        if len(rows):
            sent = read(_expected(log, model))
            labellings.append(Labelling(model, sent.columns, rows, own.take(places.drop_null())))
            notices += _where_unknown(log, model, sent)

    # Every row is checked before anything is stored.
    tables = [labelling.outcomes() for labelling in labellings]
    parts = []
    for labelling, table in zip(labellings, tables, strict=True):
        if len(table):
            local = write_part(_numbered(log, labelling.model, table), "outcomes", log.id, labelling.model, path.parent)
            log.files.put(local.path, local.part.name)
            parts.append(local.part)
    notices += [notice for labelling in labellings for notice in labelling.warnings]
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
    log: LogSnapshot, expected: Sequence[ColumnSchema], path: Path, options: ReadOptions, limits: TableLimits
) -> _SentOutcomes:
    key = log.key
    names = [column.name for column in expected]
    time = match_column(log.time or "", [column.name for column in expected if column.type == "datetime"])
    batches = []
    for batch in read_conformed(path, expected, options, limits, optional=names, row_for_row=False, key=key):
        if batch.keys is None:
            raise Invalid("missing_input", f"The outcomes have no column {key!r}, which is the log's key.", field=key)
        # As in a prediction, a time that is no date counts as none.
        for cells in (cells for cells in batch.bad if cells.column != time):
            row = with_sheet_rows(f"Row {batch.first_row + cells.rows[0]}", batch.sheet_rows)
            raise Invalid("invalid_value", f"{row}: {cells.detail}", field=cells.column)
        batches.append(batch)
    columns = {
        column.name: pa.concat_arrays(
            [batch.columns[column.name].cast(ARROW_TYPES[column.type], safe=False) for batch in batches]
        )
        for column in expected
        if column.name in batches[0].columns
    }
    keys = pa.concat_arrays([plain_keys(batch.keys) for batch in batches])
    times = columns.get(time or "", pa.nulls(len(keys), TIME))
    return _SentOutcomes(keys, times, columns, [notice for batch in batches for notice in batch.warnings])


def _expected(log: LogSnapshot, model: LoggedModel) -> list[ColumnSchema]:
    time = time_column(log.time, [*model.inputs, *model.outcome_columns])
    return model.outcome_columns + ([time] if time and time not in model.outcome_columns else [])


def _predictions_of(log: LogSnapshot, model: LoggedModel, keys: pa.Array) -> pa.Table:
    inputs = [stored for name, stored in model.stored_inputs.items() if name in model.stored_outcomes]
    rows = log.predictions(model, ["key", *_ORDER, *inputs])
    return rows.filter(pc.is_in(rows["key"], keys, skip_nulls=True))


def _labelled_rows(predictions: Sequence[pa.Table], sent: _SentOutcomes) -> pa.ChunkedArray:
    """The row that each outcome labels: the latest of its key and its time, or else of its key."""
    rows = pa.concat_tables(each.select(["key", *_ORDER]) for each in predictions)
    rows = rows.sort_by([(name, "descending") for name in _ORDER])
    latest = rows.take(pc.index_in(sent.keys, rows["key"], skip_nulls=True))
    if sent.times.null_count == len(sent.times):
        return latest["row"]
    same = pc.index_in(_stamped(sent.keys, sent.times), _stamped(rows["key"], rows["time"]), skip_nulls=True)
    # An outcome from a day before the one that the caller gave a prediction belongs to some other.
    is_dated = pc.not_equal(latest["time"], latest["recorded_at"])
    is_earlier = pc.and_(is_dated, pc.less(sent.times, pc.floor_temporal(latest["time"], unit="day")))
    return pc.coalesce(rows["row"].take(same), pc.if_else(is_earlier.fill_null(False), None, latest["row"]))


def _stamped(keys: pa.Array, times: pa.Array) -> pa.Array:
    """To the millisecond, since a time that came in JSON has passed through a float."""
    milliseconds = pc.round_temporal(times, unit="millisecond").cast(pa.int64())
    return pc.binary_join_element_wise(milliseconds.cast(pa.string()), keys, " ")


def _where_unknown(log: LogSnapshot, model: LoggedModel, sent: _SentOutcomes) -> Iterator[Notice]:
    for name in model.only_in_where:
        if name not in sent.columns and not match_column(log.time or "", [name]):
            message = (
                f"The outcomes have no {name!r}, which the model's `where` needs. Reports count their rows, "
                "and retraining leaves them out until they are posted with it."
            )
            yield Notice(code="where_unknown", message=message, column=name)


def _numbered(log: LogSnapshot, model: LoggedModel, outcomes: pa.Table) -> pa.Table:
    """As a part holds them. Where a file labels a row twice, the last counts."""
    backwards = outcomes[::-1]
    outcomes = backwards.take(pc.index_in(backwards["row"].unique(), backwards["row"]))
    earlier = log.outcomes(model, ["row", "first_posting"])
    posting = log.revision + 1
    added = {
        "posting": pa.repeat(posting, len(outcomes)),
        "first_posting": earlier["first_posting"].take(pc.index_in(outcomes["row"], earlier["row"])).fill_null(posting),
    }
    return pa.table(dict(zip(outcomes.column_names, outcomes.columns, strict=True)) | added, outcome_schema(model))
