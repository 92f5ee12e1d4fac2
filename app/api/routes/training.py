"""`POST /models`: train on a stored dataset, or upload and train in one call."""

import time
from functools import partial
from typing import get_args

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from app.api.bodies import parse_json, validate
from app.api.dataset_bodies import reading_options
from app.api.documentation import schema_of
from app.api.long_work import (
    DEFAULT_WAIT,
    IdempotencyKey,
    Wait,
    created,
    creation_replies,
    idempotency,
    settle,
)
from app.api.responses import problem
from app.api.routes.models import ModelReply
from app.api.routing import AppContext, new_router, read_document
from app.api.uploads import Upload, form_schema, is_multipart, receive_upload
from app.errors import BetahatError, Invalid
from app.services import lifecycle
from app.services.context import Context
from app.services.datasets import adding, datasets
from app.services.models import registry
from app.services.training import training
from app.spec.training import ModelChoice, TrainingSpec

router = new_router("Models")

_FORM_FIELDS = {
    "target": "The column to predict.",
    "formula": "In place of `target`.",
    "name": "The name whose next version the model becomes.",
    "model": f"One of {', '.join(get_args(ModelChoice))}.",
    "spec": "The rest of the spec, as JSON.",
}
_BODY = {
    "required": True,
    "content": {
        "application/json": {"schema": schema_of(TrainingSpec)},
        "multipart/form-data": {"schema": form_schema(**_FORM_FIELDS)},
    },
}


@router.post("/models", summary="Train a model", openapi_extra={"requestBody": _BODY}, **creation_replies(ModelReply))
async def create_model(
    request: Request, context: AppContext, wait: Wait = DEFAULT_WAIT, idempotency_key: IdempotencyKey = None
) -> Response:
    """Fits, cross-validates, stores and starts serving. Only `target` and the data are required."""
    if is_multipart(request):
        return await _reply(request, context, *await _upload_and_submit(request, context, wait, idempotency_key))
    spec = await read_document(request, TrainingSpec)
    if spec.reading and spec.dataset:
        return await _read_again_and_train(request, context, spec, wait, idempotency_key)
    once = idempotency(request, idempotency_key, spec.model_dump())
    return await _reply(request, context, await run_in_threadpool(training.submit, context, spec, once), wait)


async def _reply(request: Request, context: Context, model: str, wait: float) -> Response:
    return created(request, await settle(context, registry.show, model, wait), "/models")


async def _read_again_and_train(
    request: Request, context: Context, spec: TrainingSpec, wait: float, key: str | None
) -> Response:
    """Both jobs are queued at once, and the model's waits for the dataset's."""
    reading, earlier = spec.reading, spec.dataset
    assert reading is not None
    assert earlier is not None
    once = idempotency(request, key, spec.model_dump(), reading.model_dump(exclude_unset=True))
    add = partial(adding.add_again, context, earlier, replace=reading.replace)
    dataset = await run_in_threadpool(add, reading.name, reading_options(reading), once and once.of_step("reading"))
    try:
        model = await run_in_threadpool(training.submit, context, spec.model_copy(update={"dataset": dataset}), once)
    except BetahatError as error:
        # The new reading may be the only one by now, so it stays, and the caller is told of it.
        return problem(error, dataset=dataset)
    return await _reply(request, context, model, wait)


async def _upload_and_submit(request: Request, context: Context, wait: float, key: str | None) -> tuple[str, float]:
    """The model's id, and what is left of `wait`. A request that is refused leaves no dataset behind."""
    async with receive_upload(request) as upload:
        options = upload.read_options([*_FORM_FIELDS, "wait"])
        wait = upload.wait(wait)
        file = upload.require_file()
        spec = _form_spec(upload)
        once = idempotency(request, key, file.sha256, options.model_dump(), spec.model_dump())
        if first := await run_in_threadpool(lifecycle.find_repeat, context, once):
            return first, wait
        # The dataset is remembered too, so that a retry after a crash before the model was stored takes it up.
        dataset = await run_in_threadpool(
            adding.add_file, context, file, None, options, once and once.of_step("upload")
        )
    deadline = time.monotonic() + wait
    await settle(context, datasets.show_status, dataset, wait)
    model = await run_in_threadpool(training.submit_upload, context, spec, dataset, once)
    return model, max(0, deadline - time.monotonic())


def _form_spec(upload: Upload) -> TrainingSpec:
    document = parse_json((upload.fields.get("spec") or "{}").encode(), upload.settings, "spec")
    if not isinstance(document, dict):
        raise Invalid("invalid_request", '`spec` must be a JSON object, such as {"target": "price"}.', field="spec")
    if document.get("reading"):
        detail = "`reading` is for a stored dataset. With a file, give the reading options as form fields."
        raise Invalid("invalid_request", detail, field="reading")
    for name in ("target", "formula", "name"):
        if text := upload.fields.get(name):
            document[name] = text
    if kind := upload.fields.get("model"):
        settings = document.get("model")
        document["model"] = settings | {"type": kind} if isinstance(settings, dict) else kind
    return validate(TrainingSpec, document)
