"""New datasets: storing what callers send, and queueing its reading."""

import sqlalchemy as sa

from app.errors import Invalid, suggest
from app.jobs.kinds import RowValues, file_name
from app.services import lifecycle, records
from app.services.context import Context
from app.services.datasets.datasets import ReceivedFile, name_of
from app.services.datasets.names import find_id, newest
from app.services.datasets.parts import TABLE, ReadRequest, source_name
from app.services.lifecycle import Idempotency
from app.services.logs import logs
from app.spec.reading import ReadOptions
from app.store.ids import new_id
from app.store.tables import datasets
from app.tables.samples import SAMPLES, TYPES


def add_file(
    context: Context,
    file: ReceivedFile,
    name: str | None,
    options: ReadOptions,
    idempotency: Idempotency | None,
    append_to: str | None = None,
) -> str:
    dataset = new_id("ds")
    columns = {"id": dataset, "name": file.name, "sha256": file.sha256, "n_bytes": file.size}
    with lifecycle.staging_files(context, dataset):
        context.files.put(file.path, source_name(dataset))
        return _submit(context, ReadRequest(options=options), columns, name, append_to, idempotency)


def add_sample(
    context: Context,
    sample: str,
    name: str | None,
    options: ReadOptions,
    idempotency: Idempotency | None,
    append_to: str | None = None,
) -> str:
    if sample not in SAMPLES:
        detail = f"There is no sample {sample[:100]!r}.{suggest(sample, SAMPLES)} There are: {', '.join(SAMPLES)}."
        raise Invalid("unknown_sample", detail, field="sample")
    if sample in TYPES and append_to is None:
        options = options.model_copy(update={"types": TYPES[sample] | (options.types or {})})
    request = ReadRequest(options=options, sample=sample, uploaded=False)
    return _submit(context, request, {"id": new_id("ds"), "name": sample}, name, append_to, idempotency)


def add_log(
    context: Context,
    log: str,
    name: str | None,
    options: ReadOptions,
    idempotency: Idempotency | None,
    append_to: str | None = None,
) -> str:
    """By default it does not take the log's own name, which the model's dataset may well have."""
    logs.show(context, log)
    request = ReadRequest(options=options, log=log, uploaded=False)
    return _submit(context, request, {"id": new_id("ds"), "name": f"{log}-log"}, name, append_to, idempotency)


def add_again(
    context: Context,
    earlier: str,
    name: str | None,
    options: ReadOptions,
    idempotency: Idempotency | None,
    append_to: str | None = None,
    *,
    replace: bool = False,
) -> str:
    """Reads an earlier dataset's source again, even if that reading failed. Options not given stay as they were."""
    # A repeat must not look for the earlier dataset, which may have been replaced by now.
    if first := lifecycle.find_repeat(context, idempotency):
        return first
    row = records.find(
        context, datasets, find_id(context, earlier), "name", "sha256", "n_bytes", "append_to", "request", "attempt"
    )
    before = ReadRequest.model_validate_json(row.request)
    if row.append_to and row.status == "ready":
        detail = f"{row.id} was made by appending, and has no one file to read again. Upload all its rows anew."
        raise Invalid("several_parts", detail, field="from")
    if not before.uploaded:
        records.require_ready("dataset", row)
    if row.append_to and append_to is None:
        # It may have been given a name of its own. The one that it followed may have been deleted.
        append_to = (name_of(context, row.append_to) or row.name) if before.to_newest else row.append_to
        name = name or row.name
    kept = before.options
    if append_to:
        kept = kept.model_copy(update={"types": None, "fold_case": None})
    merged = kept.model_copy(update=options.model_dump(exclude_unset=True))
    request = ReadRequest(options=merged, replaces=row.id if replace else None)
    dataset = new_id("ds")
    columns = {"id": dataset, "name": row.name, "sha256": row.sha256, "n_bytes": row.n_bytes}
    with lifecycle.staging_files(context, dataset):
        context.files.copy(_source(row, before), source_name(dataset))
        return _submit(context, request, columns, name, append_to, idempotency)


class _Overtaken(Exception):
    """Another append to the same name was submitted first."""


def _submit(
    context: Context,
    request: ReadRequest,
    columns: RowValues,
    name: str | None,
    append_to: str | None,
    idempotency: Idempotency | None,
) -> str:
    """Appends to a name take turns, each waiting for the one before it, so that the newest has the rows of all."""
    earlier = append_to and find_id(context, append_to)
    request = request.model_copy(update={"to_newest": earlier != append_to})

    def new_row(connection: sa.Connection) -> RowValues:
        row = columns | {"request": request.model_dump_json(), "append_to": earlier}
        if append_to:
            locked = sa.select(datasets.c.name).filter_by(id=earlier).with_for_update()
            row["name"] = connection.scalar(locked)
            if request.to_newest and newest(connection, append_to) != earlier:
                raise _Overtaken
        return row | {"name": name or row["name"]}

    try:
        stored = lifecycle.submit(context, datasets, new_row, earlier, idempotency)
    except _Overtaken:
        return _submit(context, request, columns, name, append_to, idempotency)
    if stored != columns["id"]:
        lifecycle.discard_files(context, [columns["id"]])
    return stored


def _source(row: records.Record, request: ReadRequest) -> str:
    return source_name(row.id) if request.uploaded else file_name(row.id, row.attempt, TABLE)
