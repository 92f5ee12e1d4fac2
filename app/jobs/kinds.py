"""What a kind of job must provide, and what its function is given."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa

from app.progress import Progress
from app.settings import Settings
from app.store.files import Files

Lane = Literal["upload", "training"]
"""Each lane has its own workers, so training can never occupy those that uploads need."""
RowValues = dict[str, Any]
"""Values for a resource's row."""


def file_name(resource: str, attempt: str, suffix: str) -> str:
    """Attempts never share a name, so one that has lost its lease cannot overwrite its successor's files."""
    return f"{resource}/{attempt}.{suffix}"


def attempt_of(name: str) -> str | None:
    """The attempt that wrote a file. An upload's own bytes belong to none."""
    attempt, dot, _ = name.partition("/")[2].partition(".")
    return attempt if dot else None


@dataclass(frozen=True)
class Attempt:
    """One run of one job, in a child process."""

    resource: str
    token: str
    settings: Settings
    files: Files
    scratch: Path
    threads: int
    progress: Progress

    def keep(self, local: Path, suffix: str) -> None:
        """Stores a file from `scratch` as part of the result."""
        self.files.put(local, file_name(self.resource, self.token, suffix))


JobFunction = Callable[[Attempt], RowValues]
"""Runs in a child process, so it must pickle and has no database."""


def _unchanged(connection: sa.Connection, resource: str, columns: RowValues) -> RowValues:
    return columns


@dataclass(frozen=True)
class JobKind:
    table: sa.Table
    lane: Lane
    prepare: Callable[[str], JobFunction]
    """Takes the resource's id. It runs in the worker, and so may read the database."""
    complete: Callable[[sa.Connection, str, RowValues], RowValues] = _unchanged
    """Runs in the transaction that stores the result, and may amend it."""
    transaction: Callable[[], AbstractContextManager[sa.Connection]] | None = None
    """Opens that transaction, where a plain one will not do."""
