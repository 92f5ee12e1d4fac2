"""The Open Inference Protocol (KServe V2, REST). A model's name there is any ref."""

from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from app.api.bodies import parse_json, read_body, validate
from app.api.documentation import path_parameter, schema_of
from app.api.responses import Json
from app.api.routing import AppContext, context_of, new_router
from app.api.serving import cached_model, is_quick
from app.errors import Invalid
from app.scoring.requests.tensors import input_tensors, output_tensors
from app.services.models.cache import CachedModel
from app.services.operations import check_ready
from app.services.predictions.predictions import score_tensors
from app.spec.inference_protocol import (
    InferRequest,
    InferResponse,
    ModelMetadata,
    ModelReady,
    ServerLive,
    ServerMetadata,
    ServerReady,
)

router = new_router("Open Inference Protocol")

_TENSOR = {"name": "rows", "datatype": "FP64", "shape": [1, 2], "data": [3, 29.0]}
_BODY = {
    "required": True,
    "content": {"application/json": {"schema": schema_of(InferRequest), "example": {"inputs": [_TENSOR]}}},
}


def _model_route(method: str, suffix: str, summary: str, reply: type, **extra: Any) -> Any:
    """Registers a handler with and without a version in its path."""

    def register(handler: Any) -> Any:
        for path, name, examples in (
            ("{name}", handler.__name__, {"name": "churn"}),
            ("{name}/versions/{version}", f"{handler.__name__}_version", {"name": "churn", "version": "1"}),
        ):
            parameters = [path_parameter(*example) for example in examples.items()]
            router.add_api_route(
                f"/v2/models/{path}{suffix}",
                handler,
                methods=[method],
                name=name,
                summary=summary,
                response_model=reply,
                openapi_extra={"parameters": parameters, **extra},
            )
        return handler

    return register


@router.get("/v2", summary="Get the server's metadata", response_model=ServerMetadata)
async def get_server_metadata() -> Response:
    return Json({"name": "betahat", "version": version("betahat"), "extensions": []})


@router.get("/v2/health/live", summary="Check that the server is alive", response_model=ServerLive)
async def get_server_live() -> Response:
    return Json({"live": True})


@router.get("/v2/health/ready", summary="Check that the server is ready", response_model=ServerReady)
def get_server_ready(context: AppContext) -> Response:
    check_ready(context)
    return Json({"ready": True})


@_model_route("GET", "", "Get a model's inputs and outputs", ModelMetadata)
async def get_model_metadata(request: Request) -> Response:
    cached = await _model(request)
    model = cached.loaded.model
    versions = await run_in_threadpool(request.app.state.models.versions, cached)
    return Json(
        ModelMetadata(
            name=cached.name or cached.id,
            versions=list(map(str, versions)),
            platform=f"betahat_{model.predictor.type}",
            inputs=input_tensors(model),
            outputs=output_tensors(model),
        )
    )


@_model_route("GET", "/ready", "Check that a model is ready", ModelReady)
async def get_model_ready(request: Request) -> Response:
    cached = await _model(request)
    return Json({"name": cached.name or cached.id, "ready": True})


@_model_route("POST", "/infer", "Predict from tensors", InferResponse, requestBody=_BODY)
async def infer(request: Request) -> Response:
    """One input for each column, or one [n, p] tensor in the order of the model's metadata."""
    if "inference-header-content-length" in request.headers:
        raise Invalid("invalid_tensor", "Binary tensors are not supported. In Triton's client, set binary_data=False.")
    cached = await _model(request)
    settings = context_of(request).settings
    body = await read_body(request, settings)
    asked = validate(InferRequest, parse_json(body, settings))
    score = partial(score_tensors, cached.loaded, asked, settings.max_prediction_rows)
    reply = score() if is_quick(cached.loaded, body) else await run_in_threadpool(score)
    head = {
        "model_name": cached.name or cached.id,
        "model_version": cached.version and str(cached.version),
        "id": asked.id,
    }
    return Json({name: value for name, value in head.items() if value is not None} | reply)


async def _model(request: Request) -> CachedModel:
    """The path gives `name` or `name:version`."""
    return await cached_model(request, ":".join(request.path_params.values()))
