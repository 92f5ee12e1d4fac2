"""The models that this process serves, held in memory so that a prediction needs no database."""

import threading
import time
from dataclasses import dataclass

import sqlalchemy as sa

from app.errors import NotFound, Unavailable
from app.scoring.requests.prediction import LoadedModel
from app.services.context import Context
from app.services.models import documents, registry
from app.store.tables import models


@dataclass(eq=False, slots=True)
class CachedModel:
    id: str
    name: str | None
    version: int | None
    loaded: LoadedModel
    used_at: float = 0


class ModelCache:
    """Holds the `model_cache_size` most recently used models, and what each ref to them means."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._fixed: dict[str, CachedModel] = {}
        """By id and by `name:version`, which never come to mean another model."""
        self._moving: dict[str, CachedModel] = {}
        """By `name` and by `name@alias`."""
        self._changes_seen = 0
        self._editing = threading.Lock()
        self._loading = threading.Lock()
        context.changes.subscribe(self._refresh)

    def peek(self, ref: str) -> CachedModel | None:
        """Never blocks. None means that `load` must be asked."""
        cached = self._fixed.get(ref)
        if cached is None and self._context.changes.trusted:
            cached = self._moving.get(ref)
        if cached:
            cached.used_at = time.monotonic()
        return cached

    def load(self, ref: str) -> CachedModel:
        """Raises NotFound, Conflict when the model is not ready, or Unavailable."""
        changes_seen = self._changes_seen
        try:
            return self._remember(ref, registry.find_ready(self._context, ref), changes_seen)
        except NotFound:
            if changes_seen == self._changes_seen:
                raise
            # An alias may have moved, and its old model gone, between finding that model and reading it.
            return self.load(ref)

    def versions(self, cached: CachedModel) -> list[int]:
        """The ready versions of its name; while the database is away, those that are loaded."""
        if cached.name is None:
            return []
        query = sa.select(models.c.version).filter_by(name=cached.name, status="ready")
        try:
            with self._context.database.read() as connection:
                return sorted(connection.scalars(query))
        except Unavailable:
            with self._editing:
                return sorted({m.version for m in self._fixed.values() if m.name == cached.name and m.version})

    def _remember(self, ref: str, ready: registry.ReadyModel, changes_seen: int) -> CachedModel:
        # Requests that miss together, as they do when an alias moves, parse the model once.
        with self._loading:
            cached = self._fixed.get(ready.id)
            if cached is None:
                loaded = LoadedModel(ready.id, documents.load_scoring_model(self._context, ready))
                cached = CachedModel(ready.id, ready.name, ready.version, loaded)
            cached.used_at = time.monotonic()
            with self._editing:
                # A change since `ready` was found may have made it stale, and that change's refresh has already run.
                if changes_seen == self._changes_seen:
                    self._insert(ref, cached)
        return cached

    def _insert(self, ref: str, cached: CachedModel) -> None:
        self._fixed[cached.id] = cached
        if cached.name:
            self._fixed[f"{cached.name}:{cached.version}"] = cached
        if ref not in self._fixed:
            self._moving[ref] = cached
        newest_first = sorted(set(self._fixed.values()), key=lambda model: -model.used_at)
        self._drop({model.id for model in newest_first[self._context.settings.model_cache_size :]})

    def _refresh(self) -> None:
        with self._editing:
            self._changes_seen += 1
            loaded = {cached.id for cached in self._fixed.values()}
            moving = list(self._moving)
        if not loaded:
            return
        with self._context.database.read() as connection:
            deleted = loaded - set(connection.scalars(sa.select(models.c.id).where(models.c.id.in_(loaded))))
            targets = {ref: _resolve_id(connection, ref) for ref in moving}
        with self._editing:
            for ref, model_id in targets.items():
                if model_id in self._fixed:
                    self._moving[ref] = self._fixed[model_id]
                else:
                    self._moving.pop(ref, None)
            self._drop(deleted)

    def _drop(self, ids: set[str]) -> None:
        for refs in (self._fixed, self._moving):
            for ref in [ref for ref, cached in refs.items() if cached.id in ids]:
                del refs[ref]


def _resolve_id(connection: sa.Connection, ref: str) -> str:
    try:
        return registry.resolve(connection, ref).id
    except NotFound:
        return ""
