"""Aliases: names such as `churn@prod` that can be moved from one version to another."""

from typing import Any

import sqlalchemy as sa

from app.errors import Invalid
from app.services import records
from app.services.context import Context
from app.services.models import registry
from app.store.ids import new_id
from app.store.tables import aliases, models

_SHOWN = sa.select(
    aliases.c.id, aliases.c.name, aliases.c.alias, aliases.c.model, models.c.version, aliases.c.created_at
).join(models)


def point(context: Context, name: str, alias: str, ref: str) -> dict[str, Any]:
    """Creates the alias or moves it. The model must be a ready version of `name`."""
    try:
        with context.changes.write() as connection:
            model = registry.resolve(connection, ref)
            records.require_ready("model", model)
            if model.name != name:
                actual = f"is a version of {model.name!r}" if model.name else "has no name"
                detail = f"The model {model.id} {actual}. An alias of {name!r} must point to a model of that name."
                raise Invalid("wrong_model_name", detail, field="model")
            row = {"id": new_id("als"), "name": name, "alias": alias, "model": model.id}
            insert = context.database.upsert(aliases).values(row)
            connection.execute(insert.on_conflict_do_update(index_elements=["name", "alias"], set_={"model": model.id}))
            return _find(connection, name, alias)
    except sa.exc.IntegrityError:
        # The model was deleted meanwhile.
        raise records.not_found("model", ref) from None


def show(context: Context, name: str, alias: str) -> dict[str, Any]:
    with context.database.read() as connection:
        return _find(connection, name, alias)


def list_aliases(context: Context, paging: records.Paging, name: str | None) -> dict[str, Any]:
    query = _SHOWN if name is None else _SHOWN.where(aliases.c.name == name)
    return records.page(context, query, paging, _fields)


def delete(context: Context, name: str, alias: str) -> None:
    with context.changes.write() as connection:
        if not connection.execute(aliases.delete().filter_by(name=name, alias=alias)).rowcount:
            raise records.not_found("alias", f"{name}@{alias}")


def _find(connection: sa.Connection, name: str, alias: str) -> dict[str, Any]:
    row = connection.execute(_SHOWN.where(aliases.c.name == name, aliases.c.alias == alias)).first()
    if row is None:
        raise records.not_found("alias", f"{name}@{alias}")
    return _fields(row)


def _fields(row: records.Record) -> dict[str, Any]:
    # SQLAlchemy's names are a subclass of str, which orjson refuses as keys.
    return {str(name): value for name, value in row._mapping.items()}
