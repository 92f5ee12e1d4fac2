"""The HTTP side of long work: `?wait=`, 201 or 202, `Idempotency-Key`, and lists."""

import asyncio
import hashlib
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Generic, TypeVar

import orjson
from fastapi import Depends, Header, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from app.api.headers import public_path, route_path
from app.api.responses import EncodedJson, problem
from app.errors import Conflict
from app.services.context import Context
from app.services.lifecycle import Idempotency
from app.services.records import UNFINISHED, Paging, Status, View

Item = TypeVar("Item")

Wait = Annotated[float, Query(ge=0, le=600, description="The most seconds to wait for the work to end.")]
DEFAULT_WAIT = 30
IdempotencyKey = Annotated[
    str | None, Header(max_length=255, description="Repeating it returns the first resource instead of a new one.")
]


class Failure(BaseModel):
    status: int
    code: str
    detail: str
    field: str | None


class Work(BaseModel):
    id: str
    created_at: datetime
    status: Status
    progress: float = Field(ge=0, le=1)
    stage: str | None
    error: Failure | None


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next_cursor: str | None = Field(description="Pass it as `cursor` for the next page; null on the last.")


def creation_replies(resource: type[Work]) -> dict[str, Any]:
    """Arguments for the decorator of a route that replies with `created`."""
    location = {"Location": {"description": "The resource's path.", "schema": {"type": "string"}}}
    replies = {
        201: {"description": "It is ready.", "headers": location},
        202: {
            "description": "It is still going. Poll `Location` with `?wait=`.",
            "headers": location,
            "model": resource,
        },
    }
    return {"status_code": 201, "response_model": resource, "responses": replies}


async def _paging(
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    cursor: Annotated[str | None, Query(pattern=r"^[a-z]+_[0-9a-f]+$", description="A `next_cursor`.")] = None,
) -> Paging:
    return Paging(limit, cursor)


PageQuery = Annotated[Paging, Depends(_paging)]


def idempotency(request: Request, key: str | None, *content: Any) -> Idempotency | None:
    """`content` is what the request means, as JSON values: a retry may differ in its boundary or its `wait`."""
    if not key:
        return None
    return Idempotency(
        key=_digest([request.scope["caller"], route_path(request.scope), key]), fingerprint=_digest(content)
    )


def _digest(value: Any) -> str:
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()


async def settle(context: Context, show: Callable[[Context, str], View], resource: str, wait: float) -> View:
    """The resource once its work has ended, or as it is after `wait` seconds."""
    view = await _wait(context, show, resource, wait)
    if view.status == "ready":
        # Its commit can be seen before the caches have heard of it, and the caller may now predict by its name.
        await run_in_threadpool(context.changes.catch_up)
    return view


async def _wait(context: Context, show: Callable[[Context, str], View], resource: str, wait: float) -> View:
    with context.notifier.watching(resource) as ended:
        view = await run_in_threadpool(show, context, resource)
        if view.status not in UNFINISHED or not wait:
            return view
        with suppress(TimeoutError):
            async with asyncio.timeout(wait):
                await ended.wait()
    return await run_in_threadpool(show, context, resource)


def created(request: Request, view: View, collection: str) -> Response:
    """The reply to the POST that started the work: 201, 202, or the problem that ended it."""
    headers = {"Location": public_path(request, f"{collection}/{view.id}")}
    if view.error:
        return problem(view.error, headers=headers, id=view.id)
    if view.status == "cancelled":
        raise Conflict("cancelled", f"{view.id} was cancelled.")
    return EncodedJson(view.json, 201 if view.status == "ready" else 202, headers)
