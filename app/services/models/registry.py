"""Which models there are: refs, versions, lists and deletion."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import orjson
import sqlalchemy as sa

from app.errors import Conflict
from app.services import lifecycle, records
from app.services.context import Context
from app.spec.retraining import Challenge
from app.store.tables import aliases, analyses, models, versions

_REF = re.compile(r"(?P<name>[^:@]*)(?::(?P<version>[0-9]{1,9})|@(?P<alias>.*))?", re.DOTALL)
_SHOWN = ("name", "version", "dataset")


@dataclass(frozen=True)
class ReadyModel:
    id: str
    name: str | None
    version: int | None
    dataset: str | None
    scored: list[str]
    """The rows on which it has stored scores."""
    attempt: str | None
    created_at: datetime


def resolve(connection: sa.Connection, ref: str) -> records.Record:
    """The model that an id, `name:3`, `name@alias` or `name` means, in any state.

    A bare name means its `prod` alias, else its newest ready version, else its newest version.
    """
    query = records.select(models, *_SHOWN, "scored", "attempt")
    parts = _REF.fullmatch(ref)
    if ref.startswith("mdl_") or parts is None:
        query = query.filter_by(id=ref)
    else:
        query = query.filter_by(name=parts["name"])
        alias = "prod" if parts["alias"] is None else parts["alias"]
        aliased = models.c.id.in_(sa.select(aliases.c.model).filter_by(name=parts["name"], alias=alias))
        if parts["version"]:
            query = query.filter_by(version=int(parts["version"]))
        elif parts["alias"] is not None:
            query = query.where(aliased)
        else:
            query = query.order_by(aliased.desc(), (models.c.status == "ready").desc(), models.c.version.desc())
    row = connection.execute(query.limit(1)).first()
    if row is None:
        raise records.not_found("model", ref)
    return row


def find_id(context: Context, ref: str) -> str:
    with context.database.read() as connection:
        return resolve(connection, ref).id


def find_ready(context: Context, ref: str) -> ReadyModel:
    """Raises NotFound, or Conflict when the model is not ready."""
    with context.database.read() as connection:
        row = resolve(connection, ref)
    records.require_ready("model", row)
    return ReadyModel(row.id, row.name, row.version, row.dataset, row.scored, row.attempt, row.created_at)


def challenge_of(context: Context, model_id: str) -> tuple[Challenge, int | None] | None:
    """A retrained model's, with the champion's version if that is still there and has one."""
    stored = records.find(context, models, model_id, "challenge").challenge
    if stored is None:
        return None
    challenge = Challenge.model_validate_json(stored)
    with context.database.read() as connection:
        return challenge, connection.scalar(sa.select(models.c.version).filter_by(id=challenge.champion))


def show(context: Context, model_id: str) -> records.View:
    row = records.find(context, models, model_id, *_SHOWN, "warnings", "challenge", "request", "report")
    return records.view(
        _fields(row) | {"request": orjson.Fragment(row.request or "null")}, row.report or f'{{"spec":{row.request}}}'
    )


def list_models(context: Context, paging: records.Paging, **filters: str | None) -> dict[str, Any]:
    given = {column: value for column, value in filters.items() if value is not None}
    query = records.select(models, *_SHOWN, "warnings", "challenge", "request", "summary").filter_by(**given)

    def as_item(row: records.Record) -> orjson.Fragment:
        return orjson.Fragment(records.view(_fields(row), row.summary).json)

    return records.page(context, query, paging, as_item)


def _fields(row: records.Record) -> dict[str, Any]:
    asked = orjson.loads(row.request or "{}")
    target = asked.get("target") or (asked.get("formula") or "").partition("~")[0].strip() or None
    return {
        **records.fields(row, *_SHOWN),
        "target": target,
        "warnings": orjson.Fragment(row.warnings or "[]"),
        "challenge": orjson.Fragment(row.challenge or "null"),
    }


def next_version(context: Context, connection: sa.Connection, name: str | None) -> int | None:
    if name is None:
        return None
    first = context.database.upsert(versions).values(name=name, last=1)
    counted = first.on_conflict_do_update(index_elements=["name"], set_={"last": versions.c.last + 1})
    connection.execute(counted)
    # SQLite has RETURNING only from 3.35. The row stays locked until the transaction ends.
    return connection.execute(sa.select(versions.c.last).filter_by(name=name)).scalar_one()


def cancel(context: Context, ref: str) -> records.View:
    model_id = find_id(context, ref)
    lifecycle.cancel(context, models, model_id)
    return show(context, model_id)


def delete(context: Context, ref: str) -> None:
    """Its analyses go with it."""
    try:
        with context.changes.write() as connection:
            model_id = resolve(connection, ref).id
            if pointer := connection.execute(aliases.select().filter_by(model=model_id)).first():
                alias = f"{pointer.name}@{pointer.alias}"
                raise Conflict("in_use", f"The alias {alias} points to this model. Move or delete the alias first.")
            dependants = connection.scalars(sa.select(analyses.c.id).filter_by(model=model_id)).all()
            for analysis in dependants:
                lifecycle.remove(connection, analyses, analysis)
            lifecycle.remove(connection, models, model_id)
    except sa.exc.IntegrityError:
        raise Conflict("in_use", "An alias or an analysis has just been added to this model.") from None
    lifecycle.discard_files(context, [model_id, *dependants])
