"""What the job of a dataset that is made from a prediction log does in its child process.

Beside its table, each such part lists the log's rows that it took. So none is taken twice, in whatever order
predictions and outcomes come, and whichever version is appended to.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from app.errors import Invalid, Notice
from app.jobs.kinds import Attempt, RowValues, file_name
from app.services.context import table_limits
from app.services.datasets import job
from app.services.datasets.parts import TABLE, WrittenPart
from app.services.logs.reading import LoggedRows, LogSnapshot
from app.spec.columns import ColumnProfile, ColumnSchema, TableProfile, match_column, match_columns
from app.spec.reading import ReadOptions
from app.store.files import Files
from app.tables.appending import NewPart, write_part
from app.tables.columns.raw_column import as_texts
from app.tables.columns.words import listed

_TAKEN = "taken.parquet"
_TAKEN_SCHEMA = pa.schema({"row": pa.int64(), "actual": pa.float64()})


def run(log: LogSnapshot, earlier: job.EarlierRows | None, attempt: Attempt) -> RowValues:
    taken = _taken_by(earlier, attempt.files)
    labelled = log.read(only_labelled=True)
    corrected = _corrected(labelled, taken)
    untaken = [_where(rows, pc.invert(pc.is_in(rows.facts["row"], taken["row"]))) for rows in labelled]
    weighed = [_where(rows, rows.facts["weight"].is_valid()) if rows.model.weight else rows for rows in untaken]
    versions = [rows for rows in weighed if len(rows.facts)]
    warnings = _warnings(n_corrected=len(corrected), n_unweighed=_count(untaken) - _count(weighed))
    if not versions:
        return _unchanged(log, earlier, warnings)

    # A correction is listed too, so that it is told once.
    now_taken = pa.concat_tables([corrected, *(rows.facts.select(_TAKEN_SCHEMA.names) for rows in versions)])
    pq.write_table(now_taken, attempt.scratch / _TAKEN)
    attempt.keep(attempt.scratch / _TAKEN, _TAKEN)

    old = TableProfile.model_validate_json(earlier.document) if earlier else _empty_profile(log, versions[-1])
    _mark_columns(old, versions)
    source = attempt.scratch / "logged.parquet"
    new = _write(_as_table(log, versions, old.columns), source, old.columns, attempt)
    new.warnings += warnings
    return job.keep_appended(new, job.describe_source(source), old, earlier, attempt)


def _taken_by(earlier: job.EarlierRows | None, files: Files) -> pa.Table:
    """The latest first."""
    tables = [_TAKEN_SCHEMA.empty_table()]
    for part in reversed(earlier.parts if earlier else ()):
        if part.request.log:
            with files.open(file_name(part.id, part.attempt, _TAKEN)) as file:
                tables.append(pq.read_table(file))
    return pa.concat_tables(tables)


def _corrected(labelled: Sequence[LoggedRows], taken: pa.Table) -> pa.Table:
    """The rows whose outcome is no longer the one that they were taken with."""
    now = pa.concat_tables(
        [_TAKEN_SCHEMA.empty_table(), *(rows.facts.select(_TAKEN_SCHEMA.names) for rows in labelled)]
    )
    then = taken["actual"].take(pc.index_in(now["row"], taken["row"]))
    return now.filter(pc.not_equal(now["actual"], then))


def _where(rows: LoggedRows, chosen: pa.ChunkedArray) -> LoggedRows:
    """The predictions are not needed, and are left as they are."""
    return replace(rows, facts=rows.facts.filter(chosen), columns=rows.columns.filter(chosen))


def _count(versions: Sequence[LoggedRows]) -> int:
    return sum(len(rows.facts) for rows in versions)


def _warnings(n_corrected: int, n_unweighed: int) -> list[Notice]:
    warnings = []
    if n_corrected:
        message = (
            f"The outcomes of {n_corrected:,} row(s) were corrected after the dataset took them, and it keeps the old "
            "ones. To have the new ones, append the log to a version from before those rows."
        )
        warnings.append(Notice(code="outcomes_corrected", message=message))
    if n_unweighed:
        message = f"{n_unweighed:,} row(s) are left in the log until their outcomes are posted with the model's weight."
        warnings.append(Notice(code="outcomes_unweighted", message=message))
    return warnings


def _unchanged(log: LogSnapshot, earlier: job.EarlierRows | None, warnings: list[Notice]) -> RowValues:
    """A routine that runs twice gets the same rows again, and no error."""
    if earlier is None:
        reasons = "".join(f" {warning.message}" for warning in warnings)
        raise Invalid("no_rows", f"The log {log.name!r} has no labelled rows. Post its outcomes.{reasons}", field="log")
    profile = TableProfile.model_validate_json(earlier.document)
    message = f"The log {log.name!r} has no labelled row that the dataset lacks, so no row was added."
    profile.warnings = [*warnings, Notice(code="nothing_new", message=message)]
    same = {"append_to": earlier.id, "sha256": earlier.sha256, "n_bytes": earlier.n_bytes}
    return job.profile_values(profile) | same | {"part": WrittenPart(0, earlier.sha256, earlier.id)}


def _empty_profile(log: LogSnapshot, newest: LoggedRows) -> TableProfile:
    """The key, the time and the model's columns, as a dataset spells them."""
    columns = [column.respelled(timezone=None, exact_name=False) for column in newest.schemas]
    beside = [ColumnSchema(name=log.key, type="categorical")]
    if log.time:
        beside.append(ColumnSchema(name=log.time, type="datetime"))
    names = [column.name for column in columns]
    columns = [column for column in beside if match_column(column.name, names) is None] + columns
    return TableProfile(
        n_rows=0, columns=[ColumnProfile(**vars(column), n_missing=0, n_unique=0) for column in columns]
    )


def _mark_columns(profile: TableProfile, versions: Sequence[LoggedRows]) -> None:
    """With repeated keys or with blanks, a column that training skipped could otherwise come to look like an input."""
    names = [column.name for column in profile.columns]
    matches = [match_columns(rows.columns.column_names, names) for rows in versions]
    if None in matches[-1]:
        absent = [name for name, match in zip(versions[-1].columns.column_names, matches[-1], strict=True) if not match]
        detail = (
            f"The dataset has no column {listed(absent[:10])}, which the log has. Append it to its model's dataset."
        )
        raise Invalid("columns_differ", detail, field=absent[0])
    logged = set().union(*matches)
    for column in profile.columns:
        column.left_out = column.name not in logged


def _as_table(log: LogSnapshot, versions: Sequence[LoggedRows], columns: Sequence[ColumnSchema]) -> pa.Table:
    """Every version's rows under the dataset's names, in the order of their times."""
    names = [column.name for column in columns]
    key = match_column(log.key, names)
    time = match_column(log.time or "", [column.name for column in columns if column.type == "datetime"])
    held = []
    for rows in versions:
        own = zip(match_columns(rows.columns.column_names, names), rows.columns.columns, strict=True)
        held.append({key: rows.facts["key"], time: rows.facts["time"]} | dict(own))

    def joined(name: str) -> pa.ChunkedArray:
        types = {arrays[name].type for arrays in held if name in arrays}
        # Versions may have read a column differently, and text can be read as any type.
        kind = types.pop() if len(types) == 1 else pa.string()
        chunks = []
        for rows, arrays in zip(versions, held, strict=True):
            array = arrays[name].combine_chunks() if name in arrays else pa.nulls(len(rows.facts), kind)
            chunks.append(array if array.type == kind else as_texts(array))
        return pa.chunked_array(chunks)

    times = pa.concat_tables(rows.facts.select(["time", "recorded_at"]) for rows in versions)
    order = pc.sort_indices(times, [("time", "ascending"), ("recorded_at", "ascending")])
    return pa.table({name: joined(name) for name in names}).take(order)


def _write(table: pa.Table, source: Path, columns: Sequence[ColumnSchema], attempt: Attempt) -> NewPart:
    """A cell that does not fit becomes missing, since it cannot be corrected in the log."""
    pq.write_table(table, source, compression="none")
    # Logged values are typed already, and show no unit or decimal comma.
    plain = [column.respelled(unit=None, decimal=".") for column in columns]
    limits = table_limits(attempt.settings)
    new = write_part(source, attempt.scratch / TABLE, plain, ReadOptions(), limits, attempt.progress)
    return replace(new, columns=columns)
