"""Stored models: list, get, cancel, delete, and what training recorded."""

from typing import Annotated, Any

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from app.api.headers import wants_csv
from app.api.long_work import Page, PageQuery, Wait, Work, settle
from app.api.responses import EncodedJson, Json
from app.api.routing import AppContext, Ref, new_router
from app.errors import Notice
from app.scoring.requests.csv_text import csv_bytes
from app.services.evaluation.effects import effects_of
from app.services.evaluation.scored_model import ScoredModel
from app.services.models import documents, registry
from app.services.records import Status
from app.spec.base import Label
from app.spec.effects import Effects, EffectsQuery
from app.spec.results import (
    Coefficient,
    CvReport,
    Effect,
    Fit,
    History,
    Input,
    JointTest,
    MetricSets,
    Params,
    PathReport,
    Variance,
)
from app.spec.retraining import Challenge
from app.spec.training import LossName, ModelType, Task

router = new_router("Models")

# A new one goes last, since callers may read them by position.
_COEFFICIENT_COLUMNS = (
    "term", "class", "estimate", "standardized", "std_error", "statistic", "p_value", "odds_ratio", "vif",
    "ci_low", "ci_high", "ratio", "importance",
)  # fmt: skip


class ModelSummary(Work):
    """The fields that may be absent are there once the model is ready."""

    name: str | None
    version: int | None
    dataset: str | None
    target: str | None = Field(description="As it was asked for.")
    warnings: list[Notice]
    challenge: Challenge | None = Field(None, description="How a retrained version did against the champion.")
    task: Task | None = None
    kind: ModelType | None = Field(None, description="Of the model that is served, which a grid may have chosen.")
    classes: list[Label] | None = None
    positive_class: Label | None = None
    threshold: float | None = None
    fit: Fit | None = None
    metrics: MetricSets | None = None


class ModelReply(ModelSummary):
    spec: dict[str, Any] = Field(description="Once ready, every default is filled in: posting it reproduces the model.")
    request: dict[str, Any] | None = Field(description="The spec as it was posted, without the defaults.")
    inputs: list[Input] = []
    loss: LossName | None = None
    coefficients: list[Coefficient] = []
    effects: list[Effect] = Field([], description="Curves, pairs and terms such as `words()`, strongest first.")
    variances: list[Variance] = []
    reference_levels: dict[str, Label] = Field({}, description="The level that each label's coefficients are against.")
    reference_class: Label | None = Field(None, description="The class that the coefficients are against.")
    tests: list[JointTest] | None = Field(None, description="For a fit that has standard errors.")
    rules: list[str] | None = Field(None, description="A decision tree as if-then rules.")
    selected: Params | None = Field(None, description="What tuning chose.")
    statistics: dict[str, int | float | None] = {}


class Coefficients(BaseModel):
    items: list[Coefficient]


class JointTests(BaseModel):
    items: list[JointTest]


@router.get("/models", summary="List models", response_model=Page[ModelSummary])
def list_models(
    context: AppContext,
    paging: PageQuery,
    name: str | None = None,
    dataset: str | None = None,
    status: Status | None = None,
) -> Json:
    return Json(registry.list_models(context, paging, name=name, dataset=dataset, status=status))


@router.get("/models/{ref}", summary="Get a model", response_model=ModelReply)
async def get_model(context: AppContext, ref: Ref, wait: Wait = 0) -> Response:
    model = await run_in_threadpool(registry.find_id, context, ref)
    return EncodedJson((await settle(context, registry.show, model, wait)).json)


@router.post("/models/{ref}/cancel", summary="Stop training a model", response_model=ModelReply)
def cancel_model(context: AppContext, ref: Ref) -> Response:
    """Does nothing to one that has finished."""
    return EncodedJson(registry.cancel(context, ref).json)


@router.delete("/models/{ref}", summary="Delete a model", status_code=204, response_class=Response)
def delete_model(context: AppContext, ref: Ref) -> None:
    """Its analyses go with it. While an alias points to it, the reply is 409."""
    registry.delete(context, ref)


@router.get(
    "/models/{ref}/coefficients",
    summary="Get the coefficients",
    response_model=Coefficients,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
)
def get_coefficients(request: Request, context: AppContext, ref: Ref) -> Response:
    """On the original scale. `Accept: text/csv` gives CSV, with `ci` as `ci_low` and `ci_high`."""
    items = documents.load_report_fields(context, registry.find_ready(context, ref))["coefficients"]
    if not wants_csv(request):
        return Json({"items": items})
    return Response(csv_bytes([_COEFFICIENT_COLUMNS, *map(_coefficient_row, items)]), media_type="text/csv")


def _coefficient_row(item: dict[str, Any]) -> list[Any]:
    """A stored model may lack the later fields."""
    low, high = item["ci"] or (None, None)
    cells = item | {"ci_low": low, "ci_high": high}
    return [cells.get(name) for name in _COEFFICIENT_COLUMNS]


@router.get("/models/{ref}/effects", summary="Get the curves, labels and pairs as tables", response_model=Effects)
def get_effects(context: AppContext, ref: Ref, query: Annotated[EffectsQuery, Query()]) -> Json:
    """Of an additive or a linear model. `base` plus an effect from each table is z, which `link` makes a prediction."""
    return Json(effects_of(ScoredModel(context, ref), query))


@router.get("/models/{ref}/tests", summary="Test each feature as a whole", response_model=JointTests)
def get_tests(context: AppContext, ref: Ref) -> Json:
    """Wald's test that all of a feature's coefficients are 0, under the model's covariance."""
    return Json({"items": documents.joint_tests(context, ref)})


@router.get("/models/{ref}/cv", summary="Get the folds and the tuning candidates", response_model=CvReport)
def get_cv(context: AppContext, ref: Ref) -> Response:
    return EncodedJson(documents.document_json(context, ref, "cv"))


@router.get(
    "/models/{ref}/path", summary="Get the coefficients and scores along the lambda path", response_model=PathReport
)
def get_path(context: AppContext, ref: Ref) -> Response:
    return EncodedJson(documents.document_json(context, ref, "path"))


@router.get("/models/{ref}/history", summary="Get the solver's progress at each iteration", response_model=History)
def get_history(context: AppContext, ref: Ref) -> Response:
    return EncodedJson(documents.document_json(context, ref, "history"))
