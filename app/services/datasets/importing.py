"""Registers a table from the operator's own disk. It is read in the calling process, and its bytes are not kept."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from app.errors import Invalid
from app.jobs.kinds import file_name
from app.progress import Progress
from app.services import lifecycle
from app.services.context import Context
from app.services.datasets import job, parts
from app.spec.reading import ReadOptions
from app.store.ids import new_id
from app.store.tables import datasets
from app.tables.formats.raw_table import no_rows

_ATTEMPT = "import"
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")


def import_table(context: Context, path: Path, name: str, options: ReadOptions, progress: Progress) -> str:
    # The limit on unpacked size guards against callers, and the operator is not one.
    settings = context.settings.model_copy(update={"max_unpacked_bytes": 2**62})
    with context.scratch.folder() as scratch:
        source = _join_parts(path, scratch / "source") if path.is_dir() else path
        table = scratch / parts.TABLE
        columns = job.read(source, table, options, settings, progress) | job.describe_source(source)
        dataset = new_id("ds")
        request = parts.ReadRequest(options=options, uploaded=False).model_dump_json()
        row = {"id": dataset, "name": name, "status": "ready", "progress": 1, "attempt": _ATTEMPT, "request": request}
        with lifecycle.staging_files(context, dataset):
            context.files.put(table, file_name(dataset, _ATTEMPT, parts.TABLE))
            with context.database.write() as connection:
                connection.execute(datasets.insert(), row | columns)
                parts.record(connection, dataset, {"part": parts.WrittenPart(columns["n_rows"], columns["sha256"])})
    return dataset


def _join_parts(folder: Path, joined: Path) -> Path:
    """In the order of their names, with part-2 before part-10, and a row group at a time."""
    found = (part.relative_to(folder) for part in folder.rglob("*.parquet") if part.is_file())
    # Spark and Delta keep their own files under such names.
    files = sorted((part for part in found if not any(name[0] in "._" for name in part.parts)), key=_numbers_by_value)
    if not files:
        raise Invalid("no_file", f"{folder} holds no file named *.parquet.")
    # A folder's name has no type, and digits that were stored as text would be read as labels.
    values = (pair for part in files for pair in _partitions(part).items())
    texts = {name for name, value in values if value is not None and not _PLAIN_NUMBER.fullmatch(value)}
    with ExitStack() as stack:
        writer = None
        for part in files:
            for table in _row_groups(folder, part, texts):
                writer = writer or stack.enter_context(pq.ParquetWriter(joined, table.schema, compression="none"))
                if table.schema != writer.schema:
                    raise Invalid("unreadable_file", f"{part} has other columns or types than {files[0]}.")
                writer.write_table(table)
    if writer is None:
        raise no_rows()
    return joined


def _numbers_by_value(path: Path) -> list[str | int]:
    return [int(piece) if place % 2 else piece for place, piece in enumerate(re.split("([0-9]+)", path.as_posix()))]


def _partitions(part: Path) -> dict[str, str | None]:
    """From each folder such as `year=2024`, as Hive names them."""
    named = (name.split("=", 1) for name in part.parent.parts if "=" in name)
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in named}


def _row_groups(folder: Path, part: Path, texts: set[str]) -> Iterator[pa.Table]:
    """With a column for each partition, which holds numbers unless it is among `texts`."""
    try:
        with pq.ParquetFile(folder / part, coerce_int96_timestamp_unit="us") as file:
            for group in range(file.num_row_groups):
                table = file.read_row_group(group)
                for name, value in _partitions(part).items():
                    if name not in table.column_names:
                        cell = pa.scalar(value, pa.string()).cast(pa.string() if name in texts else pa.float64())
                        table = table.append_column(name, pa.repeat(cell, len(table)))
                yield table
    except pa.ArrowInvalid as error:
        raise Invalid("unreadable_file", f"{part} cannot be read as Parquet: {error}") from None
