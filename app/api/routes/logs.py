"""Prediction logs: start one, and post the outcomes of what it has recorded."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Annotated
from weakref import WeakValueDictionary

from fastapi import Path, Request
from starlette.concurrency import run_in_threadpool

from app.api.long_work import Page, PageQuery
from app.api.offloading import while_connected
from app.api.responses import Json
from app.api.routing import AppContext, new_router
from app.api.serving import recorder_of
from app.api.uploads import BINARY, form_schema, receive_upload
from app.errors import Unavailable
from app.services.context import table_limits
from app.services.logs import logs, outcomes
from app.services.logs.recorder import STORE_SECONDS
from app.spec.logs import LogSettings, PostedOutcomes, PredictionLog
from app.spec.training import Name

router = new_router("Prediction logs")

LogName = Annotated[Name, Path(description="The name that the model's versions share.")]

_ROWS = {"type": "object", "properties": {"rows": {"type": "array", "items": {"type": "object"}}}, "required": ["rows"]}
_OUTCOMES = {
    "application/json": {"schema": _ROWS},
    "multipart/form-data": {"schema": form_schema()},
    "application/octet-stream": {"schema": BINARY},
}
_turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
"""Of two postings to one log at once, one would have to start again."""


@router.put("/logs/{name}", summary="Start a log", response_model=PredictionLog)
def put_log(request: Request, context: AppContext, name: LogName, settings: LogSettings) -> Json:
    """Records what every version of the name predicts from rows, files and tensors.

    A log that is there takes the new settings, and keeps its rows. Other processes follow within a second.
    """
    logs.start(context, name, settings)
    return get_log(request, context, name)


@router.get("/logs", summary="List logs", response_model=Page[PredictionLog])
def list_logs(request: Request, context: AppContext, paging: PageQuery) -> Json:
    _catch_up(request)
    page = logs.list_logs(context, paging)
    return Json(page | {"items": list(map(recorder_of(request).with_own_drops, page["items"]))})


@router.get("/logs/{name}", summary="Get a log", response_model=PredictionLog)
def get_log(request: Request, context: AppContext, name: LogName) -> Json:
    _catch_up(request)
    return Json(recorder_of(request).with_own_drops(logs.show(context, name)))


def _catch_up(request: Request) -> None:
    """The counts are most wanted when the disk is full."""
    with suppress(Unavailable, OSError):
        recorder_of(request).flush()


@router.delete("/logs/{name}", summary="Delete a log", status_code=204)
def delete_log(context: AppContext, name: LogName) -> None:
    """Recording stops, and its rows and outcomes go. Datasets that were made from it stay."""
    logs.delete(context, name)


@router.post(
    "/logs/{name}/outcomes",
    summary="Post outcomes",
    response_model=PostedOutcomes,
    openapi_extra={"requestBody": {"required": True, "content": _OUTCOMES}},
)
async def post_outcomes(request: Request, context: AppContext, name: LogName) -> Json:
    """Rows or a file, with the key and the target's columns.

    Each labels the latest prediction of its key, or corrects its label. One that has the log's `time` labels the
    prediction of that time. Either all are stored or none.
    """
    async with receive_upload(request) as upload:
        file = upload.require_file().path
        options = upload.read_options(["wait"])
        if context.settings.processes > 1 or not context.database.is_sqlite:
            # Another process may have answered for one of these keys a moment ago.
            await asyncio.sleep(2 * STORE_SECONDS)
        await run_in_threadpool(recorder_of(request).flush)
        async with _turns.setdefault(name, asyncio.Lock()):
            while True:
                log = await run_in_threadpool(logs.snapshot, context, name)
                match = partial(outcomes.match, log, file, options, table_limits(context.settings))
                posting = await while_connected(request, context.tasks.scoring.run(match))
                if await run_in_threadpool(outcomes.commit, context, log, posting):
                    return Json(posting.reply)
