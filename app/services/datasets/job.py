"""What a dataset's job does in its child process: from a file to typed Parquet and a profile."""

import hashlib
import tempfile
from pathlib import Path
from typing import Any

from app.jobs.kinds import Attempt, RowValues
from app.progress import Progress
from app.services.context import table_limits
from app.services.datasets.parts import TABLE, ReadRequest, source_name
from app.settings import Settings
from app.spec.reading import ReadOptions, TableLimits
from app.tables.ingest import ingest
from app.tables.samples import write_sample

_NOT_IN_OUTLINE: Any = {"read_as": True, "warnings": True, "columns": {"__all__": {"histogram"}}}


def run(request: ReadRequest, attempt: Attempt) -> RowValues:
    columns: RowValues = {}
    if request.sample:
        source = attempt.scratch / "sample"
        write_sample(request.sample, source)
        columns = describe_source(source)
    else:
        source = attempt.files.fetch(source_name(attempt.resource), attempt.scratch)
    table = attempt.scratch / TABLE
    with attempt.files.flushing(table):
        columns |= read(source, table, request.options, attempt.settings, attempt.progress)
    attempt.keep(table, TABLE)
    return columns


def read(source: Path, table: Path, options: ReadOptions, settings: Settings, progress: Progress) -> RowValues:
    profile = ingest(source, table, options, table_limits(settings), progress)
    return {
        "n_rows": profile.n_rows,
        "n_columns": len(profile.columns),
        "outline": profile.model_dump_json(exclude=_NOT_IN_OUTLINE, exclude_defaults=True),
        "profile": profile.model_dump_json(),
    }


def describe_source(source: Path) -> RowValues:
    with source.open("rb") as file:
        return {"sha256": hashlib.file_digest(file, "sha256").hexdigest(), "n_bytes": file.tell()}


def warm_up() -> None:
    """Reads a tiny table, which loads whatever the readers import on first use."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "source")
        source.write_text("number,label,day\n1.5,a,2024-01-31\n,b,2024-02-29\n")
        ingest(source, Path(folder, TABLE), ReadOptions(), TableLimits(), lambda share, stage: None)
