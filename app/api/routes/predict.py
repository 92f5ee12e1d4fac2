"""`POST /predict` and `POST /models/{ref}/predict`: one operation, for JSON rows, a file or a stored dataset."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import ImmutableMultiDict
from starlette.responses import StreamingResponse

from app.api.bodies import header, parse_json, read_body, validate
from app.api.dataset_bodies import json_object
from app.api.documentation import path_parameter, schema_of
from app.api.responses import EncodedJson
from app.api.routing import context_of, new_router
from app.api.serving import cached_model, is_quick, while_connected
from app.api.uploads import BINARY, form_schema, is_multipart, media_type, receive_upload
from app.errors import Forbidden, Invalid
from app.services.context import table_limits
from app.services.datasets import datasets
from app.services.keys import Role
from app.services.models.cache import CachedModel
from app.services.predictions import predictions
from app.services.predictions.inputs import InputRows, SentFile, StoredDataset
from app.spec.prediction import Predictions, PredictOptions, PredictRequest

router = new_router("Predicting")

_CSV = "text/csv; charset=utf-8"
_OPTIONS = schema_of(PredictOptions)["properties"]
_ROW = {"plan": "basic", "tenure": 3, "monthly_fee": 29.0, "support_calls": 4}


def _described(*path_parameters: dict[str, Any], **examples: str) -> dict[str, Any]:
    form = {name: {"type": "string", "examples": [examples.get(name, "")]} for name in PredictOptions.model_fields}
    content = {
        "application/json": {"schema": schema_of(PredictRequest), "example": {**examples, "rows": [_ROW]}},
        "multipart/form-data": {"schema": form_schema(**form)},
        "text/csv": {"schema": BINARY},
    }
    query = [{"name": name, "in": "query", "schema": schema} for name, schema in _OPTIONS.items()]
    return {
        "response_model": Predictions,
        "responses": {200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
        "openapi_extra": {
            "parameters": [*path_parameters, *query],
            "requestBody": {"required": True, "content": content},
        },
    }


_REF = path_parameter("ref", "churn")


@router.post("/models/{ref}/predict", name="predict_with", summary="Predict with this model", **_described(_REF))
@router.post("/predict", summary="Predict", **_described(model="churn"))
async def predict(request: Request) -> Response:
    """Options go in the JSON body, the form or the query. `Accept: text/csv` gives CSV."""
    if media_type(request) == "application/json":
        settings = context_of(request).settings
        body = await read_body(request, settings)
        return await _from_json(request, parse_json(body, settings), body)
    async with receive_upload(request) as upload:
        file = upload.require_file()
        if not is_multipart(request) and (document := json_object(upload, ("rows", "data", "dataset"))):
            return await _from_json(request, document, None)
        reading = upload.read_options(PredictOptions.model_fields)
        given = {name: value for name, value in _as_options(upload.fields).items() if name in _OPTIONS}
        options = validate(PredictOptions, given)
        rows = SentFile(file.path, reading, table_limits(upload.settings))
        return await _from_table(request, await _model(request, options), options, rows, file.path.parent)


async def _from_json(request: Request, document: Any, body: bytes | None) -> Response:
    if type(document) is list:
        document = {"rows": document}
    if request.scope["query_string"] and type(document) is dict:
        document = _as_options(request.query_params) | document
    asked = validate(PredictRequest, document)
    predictions.check_source(asked)
    cached = await _model(request, asked)
    context = context_of(request)
    if asked.dataset is not None:
        if request.scope["role"] == Role.PREDICT:
            raise Forbidden("role_too_low", "Scoring a stored dataset shows its rows, which needs the role `read`.")
        dataset = await run_in_threadpool(datasets.find_ready, context, asked.dataset)
        with context.scratch.folder() as scratch:
            rows = StoredDataset(dataset, context.files, scratch, table_limits(context.settings))
            return await _from_table(request, cached, asked, rows, scratch, only_unlabelled=asked.only_unlabelled)
    as_csv = _wants_csv(request)
    score = partial(predictions.score_json, cached.loaded, asked, context.settings.max_prediction_rows, as_csv=as_csv)
    quick = body is not None and is_quick(cached.loaded, body)
    reply = score() if quick else await run_in_threadpool(score)
    return Response(reply, media_type=_CSV) if as_csv else EncodedJson(reply)


async def _from_table(
    request: Request,
    cached: CachedModel,
    options: PredictOptions,
    rows: InputRows,
    scratch: Path,
    *,
    only_unlabelled: bool = False,
) -> Response:
    reply = scratch / "reply"
    as_csv = _wants_csv(request)
    score = partial(
        predictions.score_table, cached.loaded, options, rows, reply, as_csv=as_csv, only_unlabelled=only_unlabelled
    )
    await while_connected(request, context_of(request).tasks.run(score))
    # The scratch folder is deleted before the reply is sent, but an open file can still be read.
    file = reply.open("rb")
    headers = {"Content-Length": str(os.fstat(file.fileno()).st_size)}
    return StreamingResponse(_chunks(file), headers=headers, media_type=_CSV if as_csv else EncodedJson.media_type)


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(2**20):
            yield chunk


async def _model(request: Request, options: PredictOptions) -> CachedModel:
    ref = request.scope["path_params"].get("ref", options.model)
    if ref is None:
        detail = 'Name the model: give `model`, such as {"model": "churn", "rows": [...]}.'
        raise Invalid("no_model", detail, field="model")
    cached = await cached_model(request, ref)
    if options.model is not None and options.model != ref:
        other = await cached_model(request, options.model)
        if other.id != cached.id:
            detail = "The path and `model` name different models. Give only one."
            raise Invalid("invalid_request", detail, field="model")
    return cached


def _as_options(fields: ImmutableMultiDict[str, Any]) -> dict[str, Any]:
    """`keep` may be repeated. A browser's form sends its blank inputs too."""
    options = {name: text for name, text in fields.items() if text != ""}
    if "keep" in options:
        options["keep"] = fields.getlist("keep")
    return options


def _wants_csv(request: Request) -> bool:
    return b"text/csv" in header(request, b"accept")
