"""Aliases: names such as `churn@prod` that can be moved from one version to another, and the record of their moves."""

from typing import Any

import sqlalchemy as sa

from app.errors import Invalid
from app.services import records
from app.services.context import Context
from app.services.models import registry
from app.store.ids import new_id
from app.store.tables import alias_moves, aliases, api_keys, models

_SHOWN = sa.select(
    aliases.c.id, aliases.c.name, aliases.c.alias, aliases.c.model, models.c.version, aliases.c.created_at
).join(models)
_MOVES = sa.select(
    *alias_moves.c["id", "created_at", "model", "version", "key", "reason"], api_keys.c.name.label("key_name")
).outerjoin(api_keys, api_keys.c.id == alias_moves.c.key)


def point(context: Context, name: str, alias: str, ref: str, key: str, reason: str | None) -> dict[str, Any]:
    """Creates the alias or moves it. The model must be a ready version of `name`."""
    try:
        with context.changes.write() as connection:
            model = registry.resolve(connection, ref)
            records.require_ready("model", model)
            if model.name != name:
                actual = f"is a version of {model.name!r}" if model.name else "has no name"
                detail = f"The model {model.id} {actual}. An alias of {name!r} must point to a model of that name."
                raise Invalid("wrong_model_name", detail, field="model")
            if _lock(connection, name, alias) != model.id:
                move(context, connection, name, alias, model.id, key, reason)
            return _find(connection, name, alias)
    except sa.exc.IntegrityError:
        # The model was deleted meanwhile.
        raise records.not_found("model", ref) from None


def move(
    context: Context, connection: sa.Connection, name: str, alias: str, model: str, key: str, reason: str | None
) -> None:
    """Caches must hear of the transaction."""
    insert = context.database.upsert(aliases).values(id=new_id("als"), name=name, alias=alias, model=model)
    connection.execute(insert.on_conflict_do_update(index_elements=["name", "alias"], set_={"model": model}))
    _record(connection, name, alias, model, key, reason)


def pin(context: Context, connection: sa.Connection, name: str, alias: str, model: str, key: str) -> int | None:
    """Creates the alias at the model that is served, if there is none. Gives its `count_moves` if it points there."""
    # An alias that is not there cannot be locked, so another caller may be creating it too.
    insert = context.database.upsert(aliases).values(id=new_id("als"), name=name, alias=alias, model=model)
    if connection.execute(insert.on_conflict_do_nothing().execution_options(preserve_rowcount=True)).rowcount:
        _record(connection, name, alias, model, key, "It stays in service until a retrained version wins.")
    return count_moves(connection, name, alias) if _lock(connection, name, alias) == model else None


def count_moves(connection: sa.Connection, name: str, alias: str) -> int:
    """The count holds until the transaction ends."""
    _lock(connection, name, alias)
    count = sa.select(sa.func.count()).where(alias_moves.c.name == name, alias_moves.c.alias == alias)
    return connection.execute(count).scalar_one()


def show(context: Context, name: str, alias: str) -> dict[str, Any]:
    with context.database.read() as connection:
        return _find(connection, name, alias)


def list_aliases(context: Context, paging: records.Paging, name: str | None) -> dict[str, Any]:
    query = _SHOWN if name is None else _SHOWN.where(aliases.c.name == name)
    return records.page(context, query, paging, records.every_field)


def history(context: Context, name: str, alias: str, paging: records.Paging) -> dict[str, Any]:
    query = _MOVES.where(alias_moves.c.name == name, alias_moves.c.alias == alias)
    page = records.page(context, query, paging, records.every_field)
    if not page["items"] and not paging.cursor:
        raise records.not_found("alias", f"{name}@{alias}")
    return page


def delete(context: Context, name: str, alias: str, key: str) -> None:
    with context.changes.write() as connection:
        if not connection.execute(aliases.delete().filter_by(name=name, alias=alias)).rowcount:
            raise records.not_found("alias", f"{name}@{alias}")
        _record(connection, name, alias, None, key, "The alias was deleted.")


def _lock(connection: sa.Connection, name: str, alias: str) -> str | None:
    """The alias's model, which nobody else can change until the transaction ends."""
    return connection.scalar(sa.select(aliases.c.model).filter_by(name=name, alias=alias).with_for_update())


def _record(connection: sa.Connection, name: str, alias: str, model: str | None, key: str, reason: str | None) -> None:
    version = connection.scalar(sa.select(models.c.version).filter_by(id=model))
    row = {"name": name, "alias": alias, "model": model, "version": version, "key": key, "reason": reason}
    connection.execute(alias_moves.insert(), {"id": new_id("mov"), **row})


def _find(connection: sa.Connection, name: str, alias: str) -> dict[str, Any]:
    row = connection.execute(_SHOWN.where(aliases.c.name == name, aliases.c.alias == alias)).first()
    if row is None:
        raise records.not_found("alias", f"{name}@{alias}")
    return records.every_field(row)
