"""Probes, limits and metrics."""

from typing import Any, Literal

from fastapi import Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel
from starlette.responses import PlainTextResponse

from app.api.monitoring import exposition
from app.api.responses import Json
from app.api.routing import AppContext, new_router
from app.api.serving import recorder_of
from app.services.keys import Role
from app.services.operations import check_ready
from app.settings import Limits

router = new_router("Operations")

_TEXT: dict[int | str, Any] = {200: {"content": {"text/plain": {"example": "betahat_database_up 1.0"}}}}


class Probe(BaseModel):
    status: Literal["ok"]


class CallerReply(BaseModel):
    id: str
    role: Role


@router.get("/health", summary="Check that the process is alive", response_model=Probe)
async def get_health() -> Json:
    return Json({"status": "ok"})


@router.get("/ready", summary="Check that the database and storage answer", response_model=Probe)
def get_ready(context: AppContext) -> Json:
    check_ready(context)
    return Json({"status": "ok"})


@router.get("/limits", summary="Get the limits on requests and jobs", response_model=Limits)
async def get_limits(context: AppContext) -> Json:
    return Json(context.settings.model_dump(include=set(Limits.model_fields)))


@router.get("/caller", summary="Get the role of the key that is sent", response_model=CallerReply)
async def get_caller(request: Request) -> Json:
    return Json({"id": request.scope["caller"], "role": request.scope["role"]})


@router.get("/metrics", summary="Get metrics for Prometheus", response_class=PlainTextResponse, responses=_TEXT)
def get_metrics(request: Request, context: AppContext) -> Response:
    return Response(exposition(context, recorder_of(request)), media_type=CONTENT_TYPE_PLAIN_0_0_4)
