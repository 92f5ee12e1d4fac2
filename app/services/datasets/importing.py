"""Registers a table from the operator's own disk. It is read in the calling process, and its bytes are not kept."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from app.errors import Invalid
from app.jobs.kinds import file_name
from app.progress import Progress
from app.services import lifecycle
from app.services.context import Context
from app.services.datasets import job
from app.spec.reading import ReadOptions
from app.store.ids import new_id
from app.store.tables import datasets

_ATTEMPT = "import"


def import_table(context: Context, path: Path, name: str, options: ReadOptions, progress: Progress) -> str:
    # The limit on unpacked size guards against callers, and the operator is not one.
    settings = context.settings.model_copy(update={"max_unpacked_bytes": 2**62})
    with context.scratch.folder() as scratch:
        source = _join_parts(path, scratch / "source") if path.is_dir() else path
        table = scratch / job.TABLE
        columns = job.read(source, table, options, settings, progress) | job.describe_source(source)
        dataset = new_id("ds")
        request = job.ReadRequest(options=options, uploaded=False).model_dump_json()
        row = {"id": dataset, "name": name, "status": "ready", "progress": 1, "attempt": _ATTEMPT, "request": request}
        with lifecycle.staging_files(context, dataset):
            context.files.put(table, file_name(dataset, _ATTEMPT, job.TABLE))
            with context.database.write() as connection:
                connection.execute(datasets.insert(), row | columns)
    return dataset


def _join_parts(folder: Path, joined: Path) -> Path:
    """In the order of their names, a row group at a time."""
    parts = sorted(folder.glob("*.parquet"))
    if not parts:
        raise Invalid("no_file", f"{folder} holds no file named *.parquet.")
    part = parts[0]
    try:
        with pq.ParquetWriter(joined, pq.read_schema(part), compression="none") as writer:
            for part in parts:
                with pq.ParquetFile(part) as file:
                    if file.schema_arrow != writer.schema:
                        detail = f"{part.name} has other columns or types than {parts[0].name}."
                        raise Invalid("unreadable_file", detail)
                    for group in range(file.num_row_groups):
                        writer.write_table(file.read_row_group(group))
    except pa.ArrowInvalid as error:
        raise Invalid("unreadable_file", f"{part.name} cannot be read as Parquet: {error}") from None
    return joined
