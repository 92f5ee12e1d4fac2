"""Reading the rows of datasets, models and analyses: finding one, checking its status, and showing or listing it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import orjson
import sqlalchemy as sa

from app.errors import BetahatError, Conflict, NotFound
from app.services.context import Context

Status = Literal["queued", "running", "ready", "failed", "cancelled"]
UNFINISHED = ("queued", "running")
Record = sa.Row[*tuple[Any, ...]]
_Query = sa.Select[*tuple[Any, ...]]

_NOUNS = {"datasets": "dataset", "models": "model", "analyses": "analysis"}


@dataclass(frozen=True)
class View:
    """A resource as its route returns it."""

    id: str
    status: str
    error: BetahatError | None
    json: bytes


@dataclass(frozen=True)
class Paging:
    limit: int
    cursor: str | None


def select(table: sa.Table, *more: str) -> _Query:
    """The columns that every resource has, and those named."""
    return sa.select(*table.c["id", "created_at", "status", "progress", "stage", "error", *more])


def find(context: Context, table: sa.Table, resource: str, *columns: str) -> Record:
    with context.database.read() as connection:
        row = connection.execute(select(table, *columns).where(table.c.id == resource)).first()
    if row is None:
        raise not_found(_NOUNS[table.name], resource)
    return row


def not_found(noun: str, name: str) -> NotFound:
    return NotFound("not_found", f"There is no {noun} {name[:200]!r}.")


def require_ready(noun: str, row: Record) -> None:
    if row.status == "ready":
        return
    if row.status in UNFINISHED:
        raise Conflict("not_ready", f"The {noun} {row.id} is still {row.status}. Wait for it with ?wait=.")
    outcome = f"failed: {orjson.loads(row.error)['detail']}" if row.error else "was cancelled."
    raise Conflict("not_ready", f"The {noun} {row.id} {outcome}")


def fields(row: Record, *more: str) -> dict[str, Any]:
    """A row from `select` as reply fields."""
    named = {name: row._mapping[name] for name in ("id", *more, "created_at", "status", "progress", "stage")}
    return {**named, "error": row.error and orjson.loads(row.error)}


def every_field(row: Record) -> dict[str, Any]:
    # SQLAlchemy's names are a subclass of str, which orjson refuses as keys.
    return {str(name): value for name, value in row._mapping.items()}


def view(shown: Mapping[str, Any], document: str | None = None) -> View:
    """`shown` followed by the members of a stored JSON object, which can be large and is not parsed."""
    json = orjson.dumps(shown, option=orjson.OPT_UTC_Z)
    if document:
        json = b"%b,%b" % (json.removesuffix(b"}"), document.encode().removeprefix(b"{"))
    return View(shown["id"], shown["status"], _as_error(shown["error"]), json)


def _as_error(stored: dict[str, Any] | None) -> BetahatError | None:
    """The error that a job ended with, as it was raised."""
    if stored is None:
        return None
    kinds = {kind.status: kind for kind in BetahatError.__subclasses__()}
    kind = kinds.get(stored["status"], BetahatError)
    return kind(stored["code"], stored["detail"], field=stored["field"])


def page(context: Context, query: _Query, paging: Paging, as_item: Callable[[Record], Any]) -> dict[str, Any]:
    """`{items, next_cursor}`, newest first."""
    identifier = query.selected_columns.id
    if paging.cursor:
        query = query.where(identifier < paging.cursor)
    with context.database.read() as connection:
        # One row more than is shown tells whether there is another page.
        rows = connection.execute(query.order_by(identifier.desc()).limit(paging.limit + 1)).all()
    shown = rows[: paging.limit]
    return {"items": list(map(as_item, shown)), "next_cursor": shown[-1].id if len(rows) > paging.limit else None}
