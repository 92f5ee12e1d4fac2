"""What a dataset's job does in its child process: from a file to typed Parquet and a profile."""

import hashlib
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from app.errors import Notice
from app.jobs.kinds import Attempt, RowValues, file_name
from app.progress import Progress
from app.services.context import table_limits
from app.services.datasets.parts import TABLE, ReadRequest, StoredPart, WrittenPart, leading, source_name
from app.settings import Settings
from app.spec.columns import TableProfile
from app.spec.reading import ReadOptions, TableLimits
from app.store.files import Files
from app.tables.appending import NewPart, append_file
from app.tables.grown_profile import exact_profile, grown_profile
from app.tables.ingest import ingest
from app.tables.parts import Parts
from app.tables.samples import write_sample

_NOT_IN_OUTLINE: Any = {"read_as": True, "warnings": True, "columns": {"__all__": {"histogram"}}}


@dataclass(frozen=True)
class EarlierRows:
    """The dataset that is appended to."""

    id: str
    sha256: str
    n_bytes: int
    parts: list[StoredPart]
    document: str
    """Its whole profile, as JSON."""

    def paths(self, files: Files) -> list[str]:
        return [files.path(part.table) for part in self.parts]


def run(request: ReadRequest, received: RowValues, earlier: EarlierRows | None, attempt: Attempt) -> RowValues:
    """`received` has the `sha256` and `n_bytes` of an upload."""
    if request.sample:
        source = attempt.scratch / "sample"
        write_sample(request.sample, source)
        received = describe_source(source)
    else:
        source = attempt.files.fetch(source_name(attempt.resource), attempt.scratch)
    if earlier:
        return _append(source, received, request.options, earlier, attempt)
    table = attempt.scratch / TABLE
    with attempt.files.flushing(table):
        columns = read(source, table, request.options, attempt.settings, attempt.progress)
    attempt.keep(table, TABLE)
    return columns | received | {"part": WrittenPart(columns["n_rows"], received["sha256"])}


def read(source: Path, table: Path, options: ReadOptions, settings: Settings, progress: Progress) -> RowValues:
    return profile_values(ingest(source, table, options, table_limits(settings), progress))


def profile_values(profile: TableProfile) -> RowValues:
    return {
        "n_rows": profile.n_rows,
        "n_columns": len(profile.columns),
        "outline": profile.model_dump_json(exclude=_NOT_IN_OUTLINE, exclude_defaults=True),
        "profile": profile.model_dump_json(),
    }


def _append(
    source: Path, received: RowValues, options: ReadOptions, earlier: EarlierRows, attempt: Attempt
) -> RowValues:
    old = TableProfile.model_validate_json(earlier.document)
    if options.na_values is None:
        options = options.model_copy(update={"na_values": earlier.parts[0].request.options.na_values})
    limits = table_limits(attempt.settings)
    open_earlier = partial(Parts, attempt.files.filesystem, *earlier.paths(attempt.files))
    new = append_file(source, attempt.scratch / TABLE, open_earlier, old.columns, options, limits, attempt.progress)
    if any(part.sha256 == received["sha256"] for part in earlier.parts):
        message = "The dataset already held this very file, and now has its rows again. If that is a slip, delete it."
        new.warnings.append(Notice(code="appended_twice", message=message))
    return keep_appended(new, received, old, earlier, attempt)


def keep_appended(
    new: NewPart,
    received: RowValues,
    old: TableProfile,
    earlier: EarlierRows | None,
    attempt: Attempt,
    n_rewritten: int = 0,
) -> RowValues:
    """Stores the part that was written to the scratch folder, and describes the dataset that it makes."""
    files = attempt.files
    attempt.keep(attempt.scratch / TABLE, TABLE)
    n_kept = old.n_rows - n_rewritten
    paths = [files.path(part.table) for part in leading(earlier.parts, n_kept)] if earlier else []
    paths.append(files.path(file_name(attempt.resource, attempt.token, TABLE)))
    if n_rewritten:
        outdated = TableProfile(n_rows=n_kept + new.n_rows, columns=old.columns, n_profiled=old.n_rows)
        profile = exact_profile(outdated, files.filesystem, paths, attempt.scratch)
    else:
        profile = grown_profile(old, files.filesystem, paths, new.columns, attempt.scratch, attempt.progress)
    profile.read_as = old.read_as | new.read_as
    profile.warnings = new.warnings
    if earlier is None:
        return profile_values(profile) | received | {"part": WrittenPart(new.n_rows, received["sha256"])}
    return profile_values(profile) | {
        "append_to": earlier.id,
        "sha256": hashlib.sha256(f"{earlier.sha256}{received['sha256']}".encode()).hexdigest(),
        "n_bytes": earlier.n_bytes + received["n_bytes"],
        "part": WrittenPart(new.n_rows, received["sha256"], earlier.id, n_rewritten),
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
