"""Writes a log's parts anew: to merge the small ones, and to remove expired rows."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import CancelledError
from functools import partial
from itertools import product
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from app.errors import BetahatError, NotFound
from app.progress import Progress
from app.services import records
from app.services.context import Context
from app.services.logs import logs
from app.services.logs.parts import TIME, LogPart, describe, read_parts, write_part
from app.services.logs.sweeping import sweep
from app.store import tables
from app.store.files import Files
from app.store.tables import log_parts

_SECONDS_A_DAY = 86_400
_MERGED_AT_ONCE = 16
_FULL_BYTES = 16 * 2**20
"""A part of this size is merged no further."""
_MAX_MERGED_BYTES = 64 * 2**20


class Upkeep:
    """Every server runs it. Where two replace the same part, the first to commit wins."""

    def __init__(self, context: Context, stopped: threading.Event) -> None:
        self._context = context
        self._stopped = stopped
        self._swept_at: dict[str, float] = {}

    def run(self) -> None:
        with self._context.database.read() as connection:
            known = connection.execute(sa.select(*tables.logs.c["id", "name", "keep_days"])).all()
        failure = None
        for log, step in product(known, (self._sweep, self._expire, self._merge)):
            try:
                step(log)
            except NotFound:
                pass  # It has just been deleted.
            except (BetahatError, OSError, pa.ArrowException) as error:
                # One damaged file must not keep other rows from expiring.
                failure = error
        if failure:
            raise failure

    def _sweep(self, log: records.Record) -> None:
        if time.monotonic() > self._swept_at.get(log.id, -math.inf) + self._context.settings.cleanup_seconds:
            sweep(self._context, log.id)
            self._swept_at[log.id] = time.monotonic()

    def _expire(self, log: records.Record) -> None:
        parts = logs.snapshot(self._context, log.name).parts
        keep_seconds = log.keep_days * _SECONDS_A_DAY
        cutoff = time.time() - keep_seconds
        # Rows expire all the time, and a large part is not worth writing again for each.
        overdue = cutoff - min(self._context.settings.cleanup_seconds, keep_seconds / 100)
        if any(part.oldest < overdue for part in parts):
            self._replace([[part] for part in parts if part.oldest < cutoff], cutoff)

    def _merge(self, log: records.Record) -> None:
        for group in to_merge(logs.snapshot(self._context, log.name).parts):
            self._replace([group], cutoff=None)

    def _replace(self, groups: Sequence[Sequence[LogPart]], cutoff: float | None) -> None:
        """Puts one part in the place of each group, without the rows from before `cutoff`."""
        context = self._context
        with context.scratch.folder() as folder:
            rewrite = partial(_rewrite, context.files, groups, cutoff, folder)
            new = context.children["upload"].run(rewrite, 1, self._watch)
        old = [part.id for group in groups for part in group]
        log = groups[0][0].log
        with context.database.write() as connection:
            logs.lock(connection, log)
            live = connection.scalars(sa.select(log_parts.c.id).filter_by(log=log, replaced_at=None))
            if set(live).issuperset(old):
                replace = log_parts.update().filter_by(id=sa.bindparam("old"))
                connection.execute(replace.values(replaced_at=time.time()), [{"old": part} for part in old])
                logs.insert_parts(connection, new)
                if cutoff is not None:
                    logs.add_to(connection, log, revision=1)
                return
        for part in new:
            context.files.delete(part.name)

    def _watch(self, share: float, stage: str) -> None:
        if self._stopped.is_set():
            raise CancelledError


def to_merge(parts: Sequence[LogPart]) -> list[list[LogPart]]:
    """Only parts of like size are merged, so a row is written a few times however long the log grows."""
    tiers = defaultdict(list)
    for part in parts:
        if part.n_bytes < _FULL_BYTES:
            tiers[part.model, part.kind, int(math.log(part.n_bytes, _MERGED_AT_ONCE))].append(part)
    groups: list[list[LogPart]] = []
    for tier in tiers.values():
        if len(tier) >= _MERGED_AT_ONCE:
            at_once = _MAX_MERGED_BYTES // max(part.n_bytes for part in tier)
            groups += [tier[start : start + at_once] for start in range(0, len(tier) - 1, at_once)]
    return groups


def _rewrite(
    files: Files, groups: Sequence[Sequence[LogPart]], cutoff: float | None, folder: Path, progress: Progress
) -> list[LogPart]:
    written = []
    for group in groups:
        first = group[0]
        table = read_parts(files, group)
        if cutoff is not None:
            # An outcome carries its prediction's time of recording, so the two go together.
            table = table.filter(pc.field("recorded_at") >= pa.scalar(int(cutoff * 1e6), TIME))
        if len(table):
            local = write_part(table, first.kind, first.log, describe(files, first.name)[1], folder)
            files.put(local.path, local.part.name)
            written.append(local.part)
    return written
