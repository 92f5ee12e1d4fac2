"""Comparing two models, and scoring the output of any model."""

from functools import partial

from fastapi import Request, Response

from app.api.bodies import parse_as, read_body
from app.api.documentation import json_body
from app.api.offloading import on_json, while_connected
from app.api.responses import EncodedJson, Json
from app.api.routing import AppContext, new_router
from app.services.evaluation.comparison import prepare_comparison
from app.services.evaluation.given_outputs import evaluate_outputs
from app.settings import Settings
from app.spec.metrics import CompareRequest, Comparison, EvaluateRequest, Evaluation

router = new_router("Evaluation")


@router.post("/compare", summary="Test whether two models differ", response_model=Comparison)
async def compare(request: Request, context: AppContext, asked: CompareRequest) -> Json:
    """The paired difference in a metric on the same rows, with its interval and a two-sided p-value."""
    with context.scratch.folder() as scratch:
        prepare = partial(prepare_comparison, context, asked, scratch)
        return Json(await while_connected(request, context.tasks.scoring.prepare_and_run(prepare)))


@router.post(
    "/evaluate", summary="Score any model's output", response_model=Evaluation, openapi_extra=json_body(EvaluateRequest)
)
async def evaluate(request: Request, context: AppContext) -> Response:
    """Takes `y_true` with `y_pred` (numbers or labels) or `y_score`. Nothing is stored."""
    body = await read_body(request, context.settings)
    return EncodedJson(await on_json(request, len(body), partial(_evaluate, body, context.settings)))


def _evaluate(body: bytes, settings: Settings) -> str:
    return evaluate_outputs(parse_as(EvaluateRequest, body, settings)).model_dump_json()
