"""The Open Inference Protocol (KServe V2, REST). A model's name there is any ref."""

import re
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from app.api.bodies import parse_as, read_body
from app.api.documentation import json_body, path_parameter
from app.api.headers import header
from app.api.offloading import LARGE_JSON_BYTES, context_of
from app.api.responses import Json
from app.api.routing import AppContext, new_router
from app.api.serving import answer_here, answer_in_worker, cached_model, note_for, recording_of
from app.errors import Invalid
from app.scoring.requests.binary_tensors import fill_inputs, take_outputs
from app.scoring.requests.tensors import input_tensors, output_tensors
from app.services.logs.recording import Note, Spool
from app.services.models.cache import CachedModel
from app.services.operations import check_ready
from app.services.predictions.predictions import check_count, score_tensors
from app.settings import Settings
from app.spec.inference_protocol import (
    InferRequest,
    InferResponse,
    ModelMetadata,
    ModelReady,
    ServerLive,
    ServerMetadata,
    ServerReady,
)
from app.spec.prediction import PredictOptions

router = new_router("Open Inference Protocol")

_JSON_LENGTH = "Inference-Header-Content-Length"
_PLAIN = PredictOptions()


def _model_route(method: str, suffix: str, summary: str, reply: type, **extra: Any) -> Any:
    """Registers a handler with and without a version in its path."""

    def register(handler: Any) -> Any:
        for path, name, in_path in (
            ("{name}", handler.__name__, ["name"]),
            ("{name}/versions/{version}", f"{handler.__name__}_version", ["name", "version"]),
        ):
            parameters = list(map(path_parameter, in_path))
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
    return Json({"name": "betahat", "version": version("betahat"), "extensions": ["binary_tensor_data"]})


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


@_model_route("POST", "/infer", "Predict from tensors", InferResponse, **json_body(InferRequest))
async def infer(request: Request) -> Response:
    """One input for each column, or one [n, p] tensor in the order of the model's metadata."""
    cached = await _model(request)
    context = context_of(request)
    body = _Body(await read_body(request, context.settings), header(request, _JSON_LENGTH.lower().encode()))
    recording = recording_of(request, cached)
    if len(body.content) <= LARGE_JSON_BYTES:
        asked = body.parse(cached, context.settings)
        n_rows = asked.inputs[0].shape[0]
        answer = partial(_answer, cached, asked, note_for(request, recording, len(body.content)))
        if reply := await answer_here(answer, cached.loaded, _PLAIN, n_rows, len(body.content)):
            return reply
    return await answer_in_worker(request, partial(_write, cached, body, context.settings), recording, Json.media_type)


class _Body(NamedTuple):
    content: bytes
    json_length: bytes
    """Empty unless binary tensors follow the JSON."""

    def parse(self, cached: CachedModel, settings: Settings) -> InferRequest:
        if not re.fullmatch(rb"([1-9][0-9]{0,17})?", self.json_length):
            raise Invalid("invalid_tensor", f"{_JSON_LENGTH} must be the length of the JSON before the tensors' bytes.")
        end = int(self.json_length or len(self.content))
        asked = parse_as(InferRequest, self.content[:end], settings)
        check_count(asked.inputs[0].shape[0], settings.max_prediction_rows)
        fill_inputs(cached.loaded.model, asked, self.content[end:])
        return asked


def _answer(cached: CachedModel, asked: InferRequest, note: Note | None) -> Response:
    head = {
        "model_name": cached.name or cached.id,
        "model_version": cached.version and str(cached.version),
        "id": asked.id,
    }
    scored = score_tensors(cached.loaded, asked, note)
    binary = take_outputs(asked, scored["outputs"])
    reply = Json({name: value for name, value in head.items() if value is not None} | scored)
    if not binary:
        return reply
    headers = {_JSON_LENGTH: str(len(reply.body))}
    return Response(b"".join([reply.body, *binary]), headers=headers, media_type="application/octet-stream")


def _write(cached: CachedModel, body: _Body, settings: Settings, reply: Path, spool: Spool | None) -> dict[str, str]:
    answer = _answer(cached, body.parse(cached, settings), spool.add_json if spool else None)
    reply.write_bytes(answer.body)
    return {name: value for name, value in answer.headers.items() if name != "content-length"}


async def _model(request: Request) -> CachedModel:
    """The path gives `name` or `name:version`."""
    return await cached_model(request, ":".join(request.path_params.values()))
