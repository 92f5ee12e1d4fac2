"""Takes this process's answered rows to their logs, behind the predictions and without ever holding one up.

Rows wait in memory, become a part in scratch space, are stored, and are then listed in the database. A stored part
is safe: clean-up lists it if this process does not live to.
"""

import threading
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from app.errors import Unavailable
from app.scoring.requests.prediction import LoadedModel
from app.services.background import repeat
from app.services.context import Context
from app.services.logs import logs
from app.services.logs.parts import LocalPart, LogPart
from app.services.logs.recording import ActiveLog, Answered, Recording, Spool, Spooled
from app.services.logs.upkeep import Upkeep
from app.store import tables

STORE_SECONDS = 0.5
_LIST_SECONDS = 0.1
_UPKEEP_SECONDS = 5
_MAX_WAITING_BYTES = 32 * 2**20
"""Of requests' bodies. As Python objects their rows take several times that."""
_MAX_SPOOLED_BYTES = 2**30


class Recorder:
    def __init__(self, context: Context, folder: Path) -> None:
        self._context = context
        self._folder = folder
        self._active: dict[str | None, ActiveLog] = {}
        self._waiting: dict[Recording, list[Answered]] = defaultdict(list)
        self._waiting_bytes = 0
        self._spooled: deque[LocalPart] = deque()
        self._spooled_bytes = 0
        self._stored: deque[LogPart] = deque()
        self._dropped: Counter[str] = Counter()
        self._editing = threading.Lock()
        """Predictions take it, so it is never held during input or output."""
        self._storing = threading.Lock()
        self._listing = threading.Lock()
        context.changes.subscribe(self._refresh)

    def recording(self, name: str | None, version: int | None, loaded: LoadedModel) -> Recording | None:
        """None unless the name has a log."""
        log = self._active.get(name)
        return Recording(log, loaded, version) if log and version else None

    def note(self, recording: Recording, n_bytes: int, answered: Answered) -> None:
        with self._editing:
            if self._waiting_bytes > _MAX_WAITING_BYTES:
                self._dropped[recording.log.id] += len(answered.predictions) - answered.predictions.count(None)
                return
            self._waiting[recording].append(answered)
            self._waiting_bytes += n_bytes

    def take(self, spool: Spooled) -> None:
        """Takes over a spool's files, whose folder may then go."""
        n_dropped = spool.n_dropped
        has_room = self._spooled_bytes < _MAX_SPOOLED_BYTES
        taken = []
        for local in spool.parts:
            if has_room and (moved := self._move_in(local)):
                taken.append(moved)
            else:
                n_dropped += local.part.n_rows
                with suppress(OSError):
                    local.path.unlink()
        with self._editing:
            self._spooled += taken
            self._spooled_bytes += sum(local.part.n_bytes for local in taken)
            self._dropped += Counter({spool.log: n_dropped})

    def _move_in(self, local: LocalPart) -> LocalPart | None:
        """None on a disk too full even for that."""
        try:
            return LocalPart(local.part, local.path.rename(self._folder / local.part.id))
        except OSError:
            return None

    def with_own_drops(self, log: dict[str, Any]) -> dict[str, Any]:
        """Adds the dropped rows that the database has not been told of, as it cannot be while its disk is full."""
        return log | {"n_dropped": log["n_dropped"] + self._dropped[log["id"]]}

    def flush(self) -> None:
        """Afterwards a snapshot has all that this process has answered. Raises if storage or the database fails."""
        self.store()
        self.list_stored()

    def store(self) -> None:
        with self._storing:
            with self._editing:
                waiting, self._waiting = self._waiting, defaultdict(list)
                self._waiting_bytes = 0
            for recording, requests in waiting.items():
                spool = Spool(recording, self._folder)
                spool.add_json(*requests)
                self.take(spool.spooled)
            while self._spooled:
                local = self._spooled[0]
                # A move whose sync then failed has left the file in storage, where clean-up finds it.
                if local.path.exists():
                    self._context.files.put(local.path, local.part.name)
                    self._stored.append(local.part)
                with self._editing:
                    self._spooled.popleft()
                    self._spooled_bytes -= local.part.n_bytes

    def list_stored(self) -> None:
        with self._listing:
            while self._stored:
                logs.list_recorded(self._context, self._stored[0])
                self._stored.popleft()
            with self._editing:
                dropped = self._dropped.copy()
            for log, n_rows in dropped.items():
                with self._context.database.write() as connection:
                    logs.add_to(connection, log, n_dropped=n_rows)
                with self._editing:
                    self._dropped -= Counter({log: n_rows})

    def _refresh(self) -> None:
        with self._context.database.read() as connection:
            rows = connection.execute(sa.select(*tables.logs.c["name", "id", "key", "time"]))
            self._active = {row.name: ActiveLog(row.id, row.key, row.time) for row in rows}


@contextmanager
def running_recorder(context: Context) -> Iterator[Recorder]:
    """Each step has its own thread, so that rows are still stored while the database hangs."""
    stopped = threading.Event()
    upkeep_seconds = min(_UPKEEP_SECONDS, context.settings.cleanup_seconds)
    with context.scratch.folder() as folder:
        recorder = Recorder(context, folder)
        repeat("store recorded predictions", recorder.store, STORE_SECONDS, stopped)
        repeat("list recorded predictions", recorder.list_stored, _LIST_SECONDS, stopped)
        repeat("tend the prediction logs", Upkeep(context, stopped).run, upkeep_seconds, stopped)
        try:
            yield recorder
        finally:
            stopped.set()
            with suppress(Unavailable, OSError):
                recorder.flush()
