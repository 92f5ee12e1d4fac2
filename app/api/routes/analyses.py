"""Analyses of a model: start, get, list, cancel and delete."""

from typing import Annotated, Any

from fastapi import Body, Depends, Path, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from app.api.long_work import (
    DEFAULT_WAIT,
    IdempotencyKey,
    Page,
    PageQuery,
    Wait,
    Work,
    created,
    creation_replies,
    idempotency,
    settle,
)
from app.api.responses import EncodedJson, Json
from app.api.routing import AppContext, Ref, new_router
from app.services.analyses import analyses
from app.spec.analyses import AnalysisRequest
from app.spec.analysis_results import AnalysisResult

router = new_router("Analyses")


def _analysis_id(context: AppContext, id: Annotated[str, Path(description="Or a model's ref, for its newest.")]) -> str:
    return analyses.find_id(context, id)


AnalysisId = Annotated[str, Depends(_analysis_id)]


class Analysis(Work):
    model: str
    type: str
    dataset: str = Field(description="The dataset that it reads.")
    request: dict[str, Any]
    result: AnalysisResult | None


@router.post("/models/{ref}/analyses", summary="Analyse a model", **creation_replies(Analysis))
async def create_analysis(
    request: Request,
    context: AppContext,
    ref: Ref,
    asked: Annotated[AnalysisRequest, Body()],
    wait: Wait = DEFAULT_WAIT,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    once = idempotency(request, idempotency_key, asked.model_dump())
    analysis = await run_in_threadpool(analyses.submit, context, ref, asked, once)
    return created(request, await settle(context, analyses.show, analysis, wait), "/analyses")


@router.get("/models/{ref}/analyses", summary="List a model's analyses", response_model=Page[Analysis])
def list_analyses(context: AppContext, ref: Ref, paging: PageQuery) -> Json:
    return Json(analyses.list_analyses(context, ref, paging))


@router.get("/analyses/{id}", summary="Get an analysis and its result", response_model=Analysis)
async def get_analysis(context: AppContext, analysis: AnalysisId, wait: Wait = 0) -> Response:
    return EncodedJson((await settle(context, analyses.show, analysis, wait)).json)


@router.post("/analyses/{id}/cancel", summary="Stop an analysis", response_model=Analysis)
def cancel_analysis(context: AppContext, analysis: AnalysisId) -> Response:
    """Does nothing to one that has finished."""
    return EncodedJson(analyses.cancel(context, analysis).json)


@router.delete("/analyses/{id}", summary="Delete an analysis", status_code=204, response_class=Response)
def delete_analysis(context: AppContext, analysis: AnalysisId) -> None:
    analyses.delete(context, analysis)
