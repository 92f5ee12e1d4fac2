"""Models leaving as JSON or SQL, and coming back as JSON."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from pydantic import BeforeValidator, Field, model_validator

from app.errors import Invalid
from app.jobs.kinds import RowValues
from app.scoring.effects.listed import listed_effects
from app.scoring.model import Model
from app.scoring.scorer import Scorer
from app.scoring.sql.dialects import DialectName
from app.scoring.sql_export import export_sql
from app.scoring.upgrades import upgrade, upgrade_export
from app.scoring.validation import check_model
from app.services import lifecycle
from app.services.context import Context
from app.services.models import documents, registry
from app.services.models.history import with_history_warnings
from app.spec.base import Strict
from app.spec.results import ModelReport
from app.spec.training import Name
from app.store.ids import new_id
from app.store.tables import models

_OF_OTHER_VERSIONS = ("target_changed", "not_tested", "worse_than_champion", "alias_moved", "training_rows_unknown")


class ModelExport(Strict):
    format: Literal["betahat-model"]
    name: Name | None = Field(None, description="An import becomes the next version of this name.")
    model: Annotated[Model, BeforeValidator(upgrade)] = Field(
        description="All that a prediction needs: inputs, transforms and coefficients."
    )
    report: ModelReport = Field(description="What training reported.")

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, export: Any) -> Any:
        return upgrade_export(export)


def as_json(context: Context, ref: str) -> str:
    ready = registry.find_ready(context, ref)
    model = documents.load_scoring_model(context, ready)
    report = documents.load_report(context, ready)
    return ModelExport(format="betahat-model", name=ready.name, model=model, report=report).model_dump_json()


def as_sql(context: Context, ref: str, dialect: DialectName, table: str, keep: Sequence[str]) -> str:
    model = documents.load_scoring_model(context, registry.find_ready(context, ref))
    return export_sql(Scorer(model), dialect, table, keep)


def check_import(export: ModelExport, name: str | None, max_terms: int) -> RowValues:
    """What `store_import` takes. `name` replaces the export's."""
    model = export.model
    report = export.report
    check_model(model, max_terms)
    facts = {
        "task": (report.task, model.task),
        "classes": (report.classes, model.classes),
        "inputs": ([column.name for column in report.inputs], [column.name for column in model.inputs]),
        "effects": (len(report.effects), len(listed_effects(model))),
    }
    for fact, (reported, actual) in facts.items():
        if reported != actual:
            detail = f"The report and the model disagree on the {fact}. Import an export as it was saved."
            raise Invalid("invalid_model", detail, field=f"report.{fact}")
    name = name or export.name
    # The dataset's id means nothing on this server, and nor do the name's other versions.
    spec = report.spec.model_copy(update={"name": name, "dataset": None})
    warnings = [warning for warning in report.warnings if warning.code not in _OF_OTHER_VERSIONS]
    report = report.model_copy(update={"spec": spec, "threshold": model.threshold, "warnings": warnings})
    return {"name": name, "request": spec.model_dump_json(), **documents.stored_columns(model, report)}


def store_import(context: Context, columns: RowValues, idempotency: lifecycle.Idempotency | None = None) -> str:
    """Returns the new model's id."""
    model_id = new_id("mdl")

    def insert(connection: sa.Connection) -> str:
        version = registry.next_version(context, connection, columns["name"])
        row = {"id": model_id, "version": version, "status": "ready", "progress": 1}
        connection.execute(models.insert(), row | columns)
        warnings = with_history_warnings(connection, model_id, columns)["warnings"]
        connection.execute(models.update().filter_by(id=model_id).values(warnings=warnings))
        return model_id

    return lifecycle.store_once(context, context.changes.write, insert, idempotency)
