"""What the job of a dataset that is made from a prediction log does in its child process.

Beside its table, each such part lists the log's rows that it took. So none is taken twice, in whatever order
predictions and outcomes come, and whichever version is appended to. Stored parts never change, so where an outcome
has been corrected, the new part holds the rows from there on again.
"""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import accumulate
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
from app.tables.columns.shapes import Indices
from app.tables.columns.words import listed
from app.tables.parts import Parts
from app.tables.rewriting import rewrite

_TAKEN = "taken.parquet"
_TAKEN_SCHEMA = pa.schema({"row": pa.int64(), "place": pa.int64(), "outcome": pa.string()})
"""A row of the log, its number in the dataset, and the outcome that it has there."""


def run(log: LogSnapshot, earlier: job.EarlierRows | None, attempt: Attempt) -> RowValues:
    taken = _taken_by(earlier, attempt.files)
    due = [_new_or_corrected(rows, taken) for rows in log.read(only_labelled=True)]
    weighed = [_where(rows, rows.facts["weight"].is_valid()) if rows.model.weight else rows for rows in due]
    versions = [rows for rows in weighed if len(rows.facts)]
    warnings = _unweighed(_count(due) - _count(weighed))
    if not versions:
        return _unchanged(log, earlier, warnings)

    old = TableProfile.model_validate_json(earlier.document) if earlier else _empty_profile(log, versions[-1])
    _mark_columns(old, versions)
    facts = pa.concat_tables(rows.facts for rows in versions)
    order = pc.sort_indices(facts, [("time", "ascending"), ("recorded_at", "ascending")])
    source = attempt.scratch / "logged.parquet"
    new = _write(_as_table(log, versions, old.columns).take(order), source, old.columns, attempt)
    new.warnings += warnings

    now_taken = _placed(facts.take(order), old.n_rows)
    n_rewritten = 0
    if earlier and (n_corrected := len(facts) - facts["place"].null_count):
        n_rewritten = _rewrite(earlier, now_taken["place"].to_numpy(), attempt)
        new.n_rows += n_rewritten - n_corrected
        message = (
            f"The outcomes of {n_corrected:,} row(s) were corrected in the log, and this version has the new ones."
        )
        new.warnings.append(Notice(code="outcomes_corrected", message=message))
    moved = taken.filter((pc.field("place") >= old.n_rows - n_rewritten) & ~pc.field("row").isin(now_taken["row"]))
    pq.write_table(pa.concat_tables([moved, now_taken]), attempt.scratch / _TAKEN)
    attempt.keep(attempt.scratch / _TAKEN, _TAKEN)
    return job.keep_appended(new, job.describe_source(source), old, earlier, attempt, n_rewritten)


def _taken_by(earlier: job.EarlierRows | None, files: Files) -> pa.Table:
    tables = [_TAKEN_SCHEMA.empty_table()]
    for part in earlier.parts if earlier else ():
        if part.request.log:
            with files.open(file_name(part.id, part.attempt, _TAKEN)) as file:
                tables.append(pq.read_table(file))
    return pa.concat_tables(tables)


def _new_or_corrected(rows: LoggedRows, taken: pa.Table) -> LoggedRows:
    """Their facts gain `outcome`, and `place`, which a new row lacks."""
    texts = [rows.columns[name].cast(pa.string()).fill_null("") for name in rows.model.stored_outcomes]
    outcome = pc.binary_join_element_wise(*texts, "\0")
    then = taken.take(pc.index_in(rows.facts["row"], taken["row"]))
    facts = rows.facts.append_column("place", then["place"]).append_column("outcome", outcome)
    return _where(replace(rows, facts=facts), pc.not_equal(outcome, then["outcome"]).fill_null(True))


def _placed(facts: pa.Table, n_old: int) -> pa.Table:
    """A corrected row keeps its place, and the new ones follow the old."""
    is_new = facts["place"].is_null().to_numpy()
    places = pc.coalesce(facts["place"], pa.array(n_old - 1 + is_new.cumsum()))
    return pa.table([facts["row"], places, facts["outcome"]], schema=_TAKEN_SCHEMA)


def _rewrite(earlier: job.EarlierRows, places: Indices, attempt: Attempt) -> int:
    """Makes the written part begin with the earlier ones, from the first that is corrected. Gives their rows."""
    starts = list(accumulate((part.n_rows for part in earlier.parts), initial=0))
    first = bisect_right(starts, places.min()) - 1
    path = attempt.scratch / TABLE
    with closing(Parts(attempt.files.filesystem, *earlier.paths(attempt.files)[first:])) as old:
        rewrite(old, pq.ParquetFile(path).read(), places - starts[first], path)
        return old.n_rows


def _where(rows: LoggedRows, chosen: pa.ChunkedArray) -> LoggedRows:
    """The predictions are not needed, and are left as they are."""
    return replace(rows, facts=rows.facts.filter(chosen), columns=rows.columns.filter(chosen))


def _count(versions: Sequence[LoggedRows]) -> int:
    return sum(len(rows.facts) for rows in versions)


def _unweighed(n_rows: int) -> list[Notice]:
    message = f"{n_rows:,} row(s) are left in the log until their outcomes are posted with the model's weight."
    return [Notice(code="outcomes_unweighted", message=message)] if n_rows else []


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
    logged = {
        match
        for rows, found in zip(versions, matches, strict=True)
        for name, match in zip(rows.columns.column_names, found, strict=True)
        if name not in rows.model.only_in_where
    }
    for column in profile.columns:
        column.left_out = column.name not in logged


def _as_table(log: LogSnapshot, versions: Sequence[LoggedRows], columns: Sequence[ColumnSchema]) -> pa.Table:
    """Every version's rows under the dataset's names."""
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

    return pa.table({name: joined(name) for name in names})


def _write(table: pa.Table, source: Path, columns: Sequence[ColumnSchema], attempt: Attempt) -> NewPart:
    """A cell that does not fit becomes missing, since it cannot be corrected in the log."""
    pq.write_table(table, source, compression="none")
    # Logged values are typed already, and show no unit or decimal comma.
    plain = [column.respelled(unit=None, decimal=".") for column in columns]
    limits = table_limits(attempt.settings)
    new = write_part(source, attempt.scratch / TABLE, plain, ReadOptions(), limits, attempt.progress)
    return replace(new, columns=columns)
