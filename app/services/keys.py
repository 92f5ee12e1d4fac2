"""API keys. Only a digest is stored: a key is 256 random bits, so a slow hash would add nothing."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum

import sqlalchemy as sa

from app.errors import Unavailable
from app.services import records
from app.services.context import Context
from app.store.ids import new_id
from app.store.tables import api_keys


class Role(StrEnum):
    """Each may do all that the one before it may."""

    PREDICT = "predict"
    READ = "read"
    WRITE = "write"


@dataclass(frozen=True)
class Caller:
    id: str
    role: Role


_CONFIGURED = Caller("configured", Role.WRITE)


def create(context: Context, role: Role, name: str | None) -> tuple[str, str]:
    """The key's id, and the key, which cannot be shown again."""
    key_id = new_id("key")
    key = f"bh_{secrets.token_urlsafe(32)}"
    with context.changes.write() as connection:
        connection.execute(
            api_keys.insert(), {"id": key_id, "name": name, "role": role, "sha256": _digest(key.encode())}
        )
    return key_id, key


def list_keys(context: Context) -> list[records.Record]:
    with context.database.read() as connection:
        return list(connection.execute(api_keys.select().order_by(api_keys.c.id)))


def revoke(context: Context, key_id: str) -> None:
    """The row stays, so that revoking the last key does not open the service again."""
    first_revoked_at = sa.func.coalesce(api_keys.c.revoked_at, datetime.now(UTC))
    update = api_keys.update().filter_by(id=key_id).values(revoked_at=first_revoked_at)
    with context.changes.write() as connection:
        if not connection.execute(update).rowcount:
            raise records.not_found("key", key_id)


class Keyring:
    """The keys in memory, so that checking one needs no database."""

    def __init__(self, context: Context) -> None:
        self._context = context
        configured = context.settings.api_key
        self._configured = _digest(configured.get_secret_value().encode()) if configured else None
        self._stored: dict[str, Caller] = {}
        self._any_created = True
        context.changes.subscribe(self._reload)

    @property
    def keyless(self) -> bool:
        return not self._any_created and self._configured is None

    def identify(self, key: bytes) -> Caller | None:
        """Digests are compared, so the time that this takes says nothing of any key."""
        digest = _digest(key)
        if digest == self._configured:
            return _CONFIGURED
        self.require_fresh()
        return self._stored.get(digest)

    def require_fresh(self) -> None:
        if not self._context.changes.trusted:
            detail = "The database has not answered for too long to know who may call. Try again shortly."
            raise Unavailable("database_unavailable", detail)

    def _reload(self) -> None:
        keys = list_keys(self._context)
        self._stored = {key.sha256: Caller(key.id, Role(key.role)) for key in keys if key.revoked_at is None}
        self._any_created = bool(keys)


def _digest(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()
