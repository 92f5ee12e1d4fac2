"""Datasets: finding, showing and deleting them, and the two ends of their job."""

from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sa

from app.errors import Conflict, NotFound
from app.jobs.kinds import JobFunction, JobKind, RowValues
from app.jobs.leftovers import remove_unused_parts
from app.services import lifecycle, records
from app.services.context import Context
from app.services.datasets import from_log, job, parts
from app.services.datasets.names import DEAD
from app.services.datasets.parts import ReadRequest, StoredPart
from app.services.logs import logs
from app.spec.columns import Correlations, TableProfile
from app.store import tables
from app.store.files import Files
from app.store.tables import datasets, jobs
from app.tables.explore import correlations, read_rows
from app.tables.grown_profile import exact_profile
from app.tables.parts import Parts

_SHOWN = ("name", "sha256", "n_bytes", "n_columns", "append_to")


@dataclass(frozen=True)
class ReceivedFile:
    path: Path
    name: str | None
    size: int
    sha256: str


@dataclass(frozen=True)
class ReadyDataset:
    id: str
    sha256: str
    n_rows: int
    parts: list[StoredPart]
    outline: str
    """`profile` as JSON."""

    @cached_property
    def profile(self) -> TableProfile:
        """Without histograms and warnings."""
        return TableProfile.model_validate_json(self.outline)

    def paths(self, files: Files) -> list[str]:
        """Where `files.filesystem` has its parts."""
        return [files.path(part.table) for part in self.parts]

    def exact_profile(self, files: Files, scratch: Path) -> TableProfile:
        """`profile`, with no estimate in it. That may take a pass over the rows."""
        return exact_profile(self.profile, files.filesystem, self.paths(files), scratch)

    def open(self, files: Files) -> closing[Parts]:
        return closing(Parts(files.filesystem, *self.paths(files)))


def kind(context: Context) -> JobKind:
    def prepare(dataset: str) -> JobFunction:
        row = records.find(context, datasets, dataset, *_SHOWN, "request")
        request = ReadRequest.model_validate_json(row.request)
        earlier = _earlier_rows(context, row.append_to, request) if row.append_to else None
        if request.log:
            return partial(from_log.run, logs.snapshot(context, request.log), earlier)
        return partial(job.run, request, {"sha256": row.sha256, "n_bytes": row.n_bytes}, earlier)

    return JobKind(datasets, "upload", prepare, complete=_complete)


def _complete(connection: sa.Connection, dataset: str, columns: RowValues) -> RowValues:
    columns = parts.record(connection, dataset, columns)
    request = connection.execute(sa.select(datasets.c.request).filter_by(id=dataset)).scalar_one()
    if earlier := ReadRequest.model_validate_json(request).replaces:
        _remove_if_unused(connection, earlier)
    return columns


def _remove_if_unused(connection: sa.Connection, dataset: str) -> None:
    """Its files are left to the periodic clean-up."""
    _lock(connection, dataset)
    uses = (jobs.c.needs, tables.models.c.dataset, tables.analyses.c.dataset)
    if not any(connection.scalar(sa.select(use).where(use == dataset).limit(1)) for use in uses):
        lifecycle.remove(connection, datasets, dataset)


def _earlier_rows(context: Context, dataset: str, request: ReadRequest) -> job.EarlierRows:
    row = records.find(context, datasets, dataset, *_SHOWN, "profile")
    while request.to_newest and row.append_to and row.status in DEAD:
        row = records.find(context, datasets, row.append_to, *_SHOWN, "profile")
    records.require_ready("dataset", row)
    return job.EarlierRows(row.id, row.sha256, row.n_bytes, find_ready(context, row.id).parts, row.profile)


def find(context: Context, dataset: str) -> ReadyDataset | None:
    """None while it is being read. Raises NotFound, or Conflict when it has failed or been cancelled."""
    row = records.find(context, datasets, dataset, "sha256", "n_rows", "outline")
    if row.status in records.UNFINISHED:
        return None
    records.require_ready("dataset", row)
    if not (stored := parts.parts_of(context, dataset)):
        raise records.not_found("dataset", dataset)  # Deleted between the two reads.
    return ReadyDataset(row.id, row.sha256, row.n_rows, stored, row.outline)


def find_ready(context: Context, dataset: str) -> ReadyDataset:
    if ready := find(context, dataset):
        return ready
    raise Conflict("not_ready", f"The dataset {dataset} is still being read. Wait for it with ?wait=.")


def find_if_kept(context: Context, dataset: str | None) -> ReadyDataset | None:
    """None once it has been deleted, and for an imported model, which names none."""
    try:
        return None if dataset is None else find_ready(context, dataset)
    except NotFound:
        return None


def full_profile(context: Context, dataset: ReadyDataset) -> TableProfile:
    return TableProfile.model_validate_json(records.find(context, datasets, dataset.id, "profile").profile)


def raise_if_failed(context: Context, dataset: str) -> None:
    if error := show_status(context, dataset).error:
        raise error


def show(context: Context, dataset: str) -> records.View:
    row = records.find(context, datasets, dataset, *_SHOWN, "request", "profile")
    options = ReadRequest.model_validate_json(row.request).options.model_dump(exclude_none=True)
    unread: dict[str, Any] = {} if row.profile else {"n_rows": None, "columns": [], "read_as": None, "warnings": []}
    return records.view(records.fields(row, *_SHOWN) | {"options": options} | unread, row.profile)


def name_of(context: Context, dataset: str | None) -> str | None:
    """None if it has none, or is gone."""
    with context.database.read() as connection:
        return connection.scalar(sa.select(datasets.c.name).filter_by(id=dataset))


def show_status(context: Context, dataset: str) -> records.View:
    return records.view(records.fields(records.find(context, datasets, dataset)))


def list_datasets(context: Context, paging: records.Paging, status: str | None) -> dict[str, Any]:
    query = records.select(datasets, *_SHOWN, "n_rows")
    if status:
        query = query.filter_by(status=status)
    return records.page(context, query, paging, lambda row: records.fields(row, *_SHOWN, "n_rows"))


def write_rows(files: Files, dataset: ReadyDataset, start: int, limit: int, reply: Path) -> None:
    """A page as JSON. It can be far larger than the table, so run it as a task."""
    with dataset.open(files) as table, reply.open("wb") as page:
        page.write(b'{"items":[')
        for number, rows in enumerate(read_rows(table, start, limit)):
            page.write((b"," if number else b"") + orjson.dumps(rows)[1:-1])
        stop = start + limit
        page.write(b'],"next_cursor":%b}' % orjson.dumps(str(stop) if stop < dataset.n_rows else None))


def write_correlations(files: Files, dataset: ReadyDataset, method: str, target: str | None, reply: Path) -> None:
    reply.write_bytes(correlate(files, dataset, method, target).model_dump_json().encode())


def correlate(files: Files, dataset: ReadyDataset, method: str, target: str | None) -> Correlations:
    """Takes memory in the square of the columns, so run it as a task."""
    with dataset.open(files) as table:
        return correlations(table, dataset.profile, method, target)


def cancel(context: Context, dataset: str) -> records.View:
    lifecycle.cancel(context, datasets, dataset, _give_up_turn)
    return show(context, dataset)


def _give_up_turn(connection: sa.Connection, dataset: str) -> None:
    """Appends to a name that waited for this one now wait for the one before it, which may be unfinished."""
    earlier = connection.scalar(sa.select(datasets.c.append_to).filter_by(id=dataset))
    if earlier is None:
        return
    waiting = sa.select(*datasets.c["id", "request"]).filter_by(append_to=dataset, status="queued")
    for row in connection.execute(waiting).all():
        if ReadRequest.model_validate_json(row.request).to_newest:
            connection.execute(jobs.update().filter_by(id=row.id).values(needs=earlier))
            connection.execute(datasets.update().filter_by(id=row.id).values(append_to=earlier))


def delete(context: Context, dataset: str) -> None:
    with context.database.write() as connection:
        if not _lock(connection, dataset):
            raise records.not_found("dataset", dataset)
        if user := connection.scalar(sa.select(jobs.c.id).filter_by(needs=dataset).limit(1)):
            raise Conflict("in_use", f"{user} is still working on this dataset. Wait for it, or cancel it.")
        lifecycle.remove(connection, datasets, dataset)
        freed = remove_unused_parts(connection)
        if not connection.scalar(sa.select(tables.parts.c.id).filter_by(id=dataset)):
            freed.add(dataset)
    lifecycle.discard_files(context, freed)


def _lock(connection: sa.Connection, dataset: str) -> bool:
    """Keeps new jobs from needing it, and tells whether it exists. The job is locked first, as workers do."""
    connection.execute(sa.select(jobs.c.id).filter_by(id=dataset).with_for_update())
    return connection.scalar(sa.select(datasets.c.id).filter_by(id=dataset).with_for_update()) is not None
