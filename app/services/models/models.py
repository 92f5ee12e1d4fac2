"""Stored models: refs, documents, versions and deletion."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import orjson
import sqlalchemy as sa

from app.errors import Conflict, NotFound
from app.jobs.kinds import Columns
from app.scoring.model import Model
from app.services import work
from app.services.context import Context
from app.spec.results import CvReport, History, ModelReport, PathReport
from app.store.ids import new_id
from app.store.tables import aliases, analyses, models, versions

Document = Literal["cv", "path", "history"]

_REF = re.compile(r"(?P<name>[^:@]*)(?::(?P<version>[0-9]{1,9})|@(?P<alias>.*))?", re.DOTALL)
_SHOWN = ("name", "version", "dataset")
_SUMMARY = {"task", "classes", "positive_class", "threshold", "fit", "metrics"}
_WHY_ABSENT: dict[Document, str] = {
    "cv": "it was not cross-validated. Train it with a `cv` other than `none`",
    "path": "no lambda was tuned. Train it with a `penalty` that has no single `lambda`",
    "history": "its solver does not iterate. Train it with a gradient `solver`",
}


@dataclass(frozen=True)
class ReadyModel:
    id: str
    name: str | None
    version: int | None
    dataset: str | None
    scored: list[str]
    """The rows on which it has stored scores."""
    attempt: str | None


def resolve(connection: sa.Connection, ref: str) -> work.Row:
    """The model that an id, `name:3`, `name@alias` or `name` means, in any state.

    A bare name means its `prod` alias, else its newest ready version, else its newest version.
    """
    query = work.head(models, *_SHOWN, "scored", "attempt")
    parts = _REF.fullmatch(ref)
    if ref.startswith("mdl_") or parts is None:
        query = query.where(models.c.id == ref)
    else:
        query = query.where(models.c.name == parts["name"])
        alias = "prod" if parts["alias"] is None else parts["alias"]
        aliased = models.c.id.in_(sa.select(aliases.c.model).filter_by(name=parts["name"], alias=alias))
        if parts["version"]:
            query = query.where(models.c.version == int(parts["version"]))
        elif parts["alias"] is not None:
            query = query.where(aliased)
        else:
            query = query.order_by(aliased.desc(), (models.c.status == "ready").desc(), models.c.version.desc())
    row = connection.execute(query.limit(1)).first()
    if row is None:
        raise work.not_found("model", ref)
    return row


def find_id(context: Context, ref: str) -> str:
    with context.database.read() as connection:
        return resolve(connection, ref).id


def find_ready(context: Context, ref: str) -> ReadyModel:
    """Raises NotFound, or Conflict when the model is not ready."""
    with context.database.read() as connection:
        row = resolve(connection, ref)
    work.require_ready("model", row)
    return ReadyModel(row.id, row.name, row.version, row.dataset, row.scored, row.attempt)


def load_report(context: Context, model: ReadyModel) -> ModelReport:
    return ModelReport.model_validate_json(show(context, model.id).json)


def load_report_fields(context: Context, model: ReadyModel) -> dict[str, Any]:
    """The report without its warnings, as plain JSON values: far cheaper than `load_report` for a wide model."""
    return orjson.loads(_text(context, model, "report") or "{}")


def load_scoring_model(context: Context, model: ReadyModel) -> Model:
    return Model.model_validate_json(_text(context, model, "scoring") or "")


def load_cv(context: Context, model: ReadyModel) -> CvReport | None:
    return CvReport.model_validate_json(text) if (text := _text(context, model, "cv")) else None


def load_path(context: Context, model: ReadyModel) -> PathReport | None:
    return PathReport.model_validate_json(text) if (text := _text(context, model, "path")) else None


def load_history(context: Context, model: ReadyModel) -> History | None:
    return History.model_validate_json(text) if (text := _text(context, model, "history")) else None


def document_json(context: Context, ref: str, document: Document) -> str:
    model = find_ready(context, ref)
    if text := _text(context, model, document):
        return text
    reason = _WHY_ABSENT[document] if model.dataset else "it was imported"
    raise NotFound("not_recorded", f"The model {model.id} has no {document}: {reason}.")


def _text(context: Context, model: ReadyModel, column: str) -> str | None:
    with context.database.read() as connection:
        row = connection.execute(sa.select(models.c[column]).where(models.c.id == model.id)).first()
    if row is None:
        raise work.not_found("model", model.id)
    return row[0]


def show(context: Context, model_id: str) -> work.View:
    query = work.head(models, *_SHOWN, "warnings", "request", "report").where(models.c.id == model_id)
    with context.database.read() as connection:
        row = connection.execute(query).first()
    if row is None:
        raise work.not_found("model", model_id)
    return work.view(_fields(row), row.report or f'{{"spec":{row.request}}}')


def list_models(context: Context, paging: work.Paging, filters: Mapping[str, str | None]) -> dict[str, Any]:
    wanted = [models.c[column] == value for column, value in filters.items() if value is not None]
    query = work.head(models, *_SHOWN, "warnings", "summary").where(*wanted)
    return work.page(context, query, paging, lambda row: work.view(_fields(row), row.summary))


def _fields(row: work.Row) -> dict[str, Any]:
    return {**work.fields(row, *_SHOWN), "warnings": orjson.Fragment(row.warnings or "[]")}


def stored_columns(model: Model, report: ModelReport) -> Columns:
    """What a ready model's row holds. The warnings stand apart, since one is added as the row is written."""
    return {
        "scoring": model.model_dump_json(),
        "report": report.model_dump_json(exclude={"warnings"}),
        "summary": report.model_dump_json(include=_SUMMARY),
        "warnings": orjson.dumps([warning.model_dump() for warning in report.warnings]).decode(),
    }


def next_version(context: Context, connection: sa.Connection, name: str | None) -> int | None:
    if name is None:
        return None
    first = context.database.upsert(versions).values(name=name, last=1)
    counted = first.on_conflict_do_update(index_elements=["name"], set_={"last": versions.c.last + 1})
    return connection.execute(counted.returning(versions.c.last)).scalar_one()


def add_imported(context: Context, name: str | None, model: Model, report: ModelReport) -> str:
    """Stores a ready model that has no dataset and no scores, and returns its id."""
    model_id, columns = new_id("mdl"), stored_columns(model, report)
    with context.changes.write() as connection:
        version = next_version(context, connection, name)
        row = {"id": model_id, "name": name, "version": version, "status": "ready", "progress": 1}
        connection.execute(models.insert(), row | columns)
    return model_id


def cancel(context: Context, ref: str) -> work.View:
    model_id = find_id(context, ref)
    work.cancel(context, models, model_id)
    return show(context, model_id)


def delete(context: Context, ref: str) -> None:
    """Its analyses go with it."""
    try:
        with context.changes.write() as connection:
            model_id = resolve(connection, ref).id
            if pointer := connection.execute(aliases.select().where(aliases.c.model == model_id)).first():
                alias = f"{pointer.name}@{pointer.alias}"
                raise Conflict("in_use", f"The alias {alias} points to this model. Move or delete the alias first.")
            dependants = connection.scalars(sa.select(analyses.c.id).where(analyses.c.model == model_id)).all()
            for analysis in dependants:
                work.remove(connection, analyses, analysis)
            work.remove(connection, models, model_id)
    except sa.exc.IntegrityError:
        raise Conflict("in_use", "An alias or an analysis has just been added to this model.") from None
    work.forget(context, [model_id, *dependants])
