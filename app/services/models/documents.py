"""The JSON documents in a ready model's row."""

from collections.abc import Iterable
from typing import Any, Literal

import orjson

from app.errors import NotFound, Notice, warnings_first
from app.jobs.kinds import RowValues
from app.scoring.model import Model
from app.services import records
from app.services.context import Context
from app.services.models.registry import ReadyModel, find_ready, show
from app.spec.results import CvReport, History, ModelReport, PathReport
from app.store.tables import models

DocumentName = Literal["cv", "path", "history"]

_SUMMARY = {"task", "kind", "classes", "positive_class", "threshold", "fit", "metrics"}
_WHY_ABSENT: dict[DocumentName, str] = {
    "cv": "it was not cross-validated. Train it with a `cv` other than `none`",
    "path": "no lambda was tuned. Train it with a `penalty` that has no single `lambda`",
    "history": "its solver does not iterate. Train it with a gradient `solver`",
}


def stored_columns(model: Model, report: ModelReport) -> RowValues:
    """What a ready model's row holds. Warnings have their own column, since one may be added as it is written."""
    return {
        "scoring": model.model_dump_json(),
        "report": report.model_dump_json(exclude={"warnings"}),
        "summary": report.model_dump_json(include=_SUMMARY),
        "warnings": orjson.dumps([warning.model_dump() for warning in report.warnings]).decode(),
    }


def with_warnings(columns: RowValues, notices: Iterable[Notice]) -> RowValues:
    own = [Notice(**fields) for fields in orjson.loads(columns["warnings"])]
    warnings = [notice.model_dump() for notice in warnings_first([*own, *notices])]
    return columns | {"warnings": orjson.dumps(warnings).decode()}


def load_report(context: Context, model: ReadyModel) -> ModelReport:
    return ModelReport.model_validate_json(show(context, model.id).json)


def load_report_fields(context: Context, model: ReadyModel) -> dict[str, Any]:
    """The report without its warnings, as plain JSON values: far cheaper than `load_report` for a wide model."""
    return orjson.loads(_text(context, model, "report"))


def load_scoring_model(context: Context, model: ReadyModel) -> Model:
    return Model.load(_text(context, model, "scoring"))


def load_cv(context: Context, model: ReadyModel) -> CvReport | None:
    text = _text(context, model, "cv")
    return CvReport.model_validate_json(text) if text else None


def load_path(context: Context, model: ReadyModel) -> PathReport | None:
    text = _text(context, model, "path")
    return PathReport.model_validate_json(text) if text else None


def load_history(context: Context, model: ReadyModel) -> History | None:
    text = _text(context, model, "history")
    return History.model_validate_json(text) if text else None


def document_json(context: Context, ref: str, document: DocumentName) -> str:
    model = find_ready(context, ref)
    if text := _text(context, model, document):
        return text
    reason = _WHY_ABSENT[document] if model.dataset else "it was imported"
    raise NotFound("not_recorded", f"The model {model.id} has no {document}: {reason}.")


def joint_tests(context: Context, ref: str) -> list[dict[str, Any]]:
    model = find_ready(context, ref)
    if (tests := load_report_fields(context, model).get("tests")) is not None:
        return tests
    reason = "they need one unpenalised linear fit that has standard errors. Train a linear model with `penalty: none`"
    raise NotFound("not_recorded", f"The model {model.id} has no tests: {reason}.")


def _text(context: Context, model: ReadyModel, column: str) -> str:
    """Empty if the model has no such document."""
    return records.find(context, models, model.id, column)._mapping[column] or ""
