"""`POST /predict` and `POST /models/{ref}/predict`: one operation, for JSON rows, a file or a stored dataset."""

import asyncio
from functools import partial
from typing import Any

from fastapi import Request, Response
from starlette.datastructures import ImmutableMultiDict

from app.api.bodies import read_body, validate
from app.api.dataset_bodies import is_json_request, may_be_json_object
from app.api.documentation import path_parameter, schema_of
from app.api.headers import media_type, wants_csv
from app.api.offloading import LARGE_JSON_BYTES, context_of, on_json
from app.api.predict_bodies import ROWS_HEADER, SOURCES, WARNINGS_HEADER, JsonBody, write_table_scores
from app.api.responses import EncodedJson
from app.api.routing import new_router
from app.api.serving import answer_here, answer_in_worker, cached_model, note_for, recording_of
from app.api.uploads import BINARY, form_schema, is_multipart, receive_upload
from app.errors import Forbidden, Invalid
from app.services.context import table_limits
from app.services.datasets import datasets, names
from app.services.keys import Role
from app.services.logs.recording import Recording
from app.services.models.cache import CachedModel
from app.services.predictions import predictions
from app.services.predictions.inputs import InputRows, SentFile, StoredDataset
from app.spec.prediction import Predictions, PredictOptions, PredictRequest

router = new_router("Predicting")

_CSV = "text/csv; charset=utf-8"
_HEADERS = {
    WARNINGS_HEADER: {
        "description": "With a table scored as CSV: the warnings, as JSON.",
        "schema": {"type": "string"},
    },
    ROWS_HEADER: {"description": "With the same: `n_rows` and `n_predicted`, as JSON.", "schema": {"type": "string"}},
}
_OPTIONS = PredictOptions.model_json_schema()["properties"]


def _described(*path_parameters: dict[str, Any]) -> dict[str, Any]:
    form = {name: field.description for name, field in PredictOptions.model_fields.items()}
    content = {
        "application/json": {"schema": schema_of(PredictRequest)},
        "multipart/form-data": {"schema": form_schema(**form)},
        "application/octet-stream": {"schema": BINARY},
    }
    query = [{"name": name, "in": "query", "schema": schema} for name, schema in _OPTIONS.items()]
    return {
        "response_model": Predictions,
        "responses": {200: {"content": {"text/csv": {"schema": {"type": "string"}}}, "headers": _HEADERS}},
        "openapi_extra": {
            "parameters": [*path_parameters, *query],
            "requestBody": {"required": True, "content": content},
        },
    }


_REF = path_parameter("ref")


@router.post("/models/{ref}/predict", name="predict_with", summary="Predict with this model", **_described(_REF))
@router.post("/predict", summary="Predict", **_described())
async def predict(request: Request) -> Response:
    """Options go in the JSON body, the form or the query. `Accept: text/csv` gives CSV."""
    if media_type(request) == "application/json":
        return await _from_json(request, await read_body(request, context_of(request).settings))
    async with receive_upload(request) as upload:
        file = upload.require_file()
        may_be_request = not is_multipart(request) and may_be_json_object(upload)
        if may_be_request and await on_json(request, file.size, partial(is_json_request, upload, SOURCES)):
            return await _from_json(request, file.path.read_bytes())
        reading = upload.read_options(PredictOptions.model_fields)
        given = {name: value for name, value in _as_options(upload.fields).items() if name in _OPTIONS}
        options = validate(PredictOptions, given)
        cached = await _model(request, options)
        recording = recording_of(request, cached)
        rows = SentFile(file.path, reading, table_limits(upload.settings), recording.log.key if recording else None)
        return await _from_table(request, cached, options, rows, recording)


async def _from_json(request: Request, text: bytes) -> Response:
    context = context_of(request)
    body = JsonBody(text, _as_options(request.query_params) if request.scope["query_string"] else {}, context.settings)
    # A large body names its model too, so one child reads that before another scores the rows.
    asked = (
        body.parse() if len(text) <= LARGE_JSON_BYTES else await on_json(request, len(text), body.parse_without_rows)
    )
    cached = await _model(request, asked)
    if asked.dataset is not None:
        return await _from_dataset(request, cached, asked, asked.dataset)
    as_csv = wants_csv(request)
    reply_type = _CSV if as_csv else EncodedJson.media_type
    recording = recording_of(request, cached)
    note = note_for(request, recording, len(text))

    def answer() -> Response:
        return Response(predictions.score_json(cached.loaded, asked, note, as_csv=as_csv), media_type=reply_type)

    if reply := await answer_here(answer, cached.loaded, asked, len(asked.rows or asked.data or ()), len(text)):
        return reply
    write = partial(body.write_scores, cached.loaded, as_csv=as_csv)
    return await answer_in_worker(request, write, recording, reply_type)


async def _from_dataset(request: Request, cached: CachedModel, asked: PredictRequest, dataset: str) -> Response:
    if request.scope["role"] == Role.PREDICT:
        raise Forbidden("role_too_low", "Scoring a stored dataset shows its rows, which needs the role `read`.")
    context = context_of(request)
    ready = await asyncio.to_thread(lambda: datasets.find_ready(context, names.find_id(context, dataset)))
    with context.scratch.folder() as scratch:
        rows = StoredDataset(ready, context.files, scratch, table_limits(context.settings))
        return await _from_table(request, cached, asked, rows, None, only_unlabelled=asked.only_unlabelled)


async def _from_table(
    request: Request,
    cached: CachedModel,
    options: PredictOptions,
    rows: InputRows,
    recording: Recording | None,
    *,
    only_unlabelled: bool = False,
) -> Response:
    as_csv = wants_csv(request)
    write = partial(write_table_scores, cached.loaded, options, rows, as_csv=as_csv, only_unlabelled=only_unlabelled)
    return await answer_in_worker(request, write, recording, _CSV if as_csv else EncodedJson.media_type)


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
