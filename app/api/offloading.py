"""Keeps heavy work out of the server's process, and stops it when its caller goes."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeVar

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.responses import StreamingResponse

from app.api.responses import EncodedJson
from app.jobs.tasks import TaskPool
from app.services.context import Context

Result = TypeVar("Result")

LARGE_JSON_BYTES = 2**20
"""Parsing this much takes about 5 ms."""


def context_of(request: Request) -> Context:
    return request.scope["app"].state["context"]


async def while_connected(request: Request, work: Awaitable[Result]) -> Result:
    """Cancels `work` if the caller hangs up. Whatever is left of the body is discarded."""

    async def hang_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    working = asyncio.ensure_future(work)
    hung_up = asyncio.ensure_future(hang_up())
    try:
        await asyncio.wait([working, hung_up], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        hung_up.cancel()


async def on_json(request: Request, n_bytes: int, call: Callable[[], Result]) -> Result:
    """Runs a call that parses `n_bytes` of JSON: in a thread, or if that is large, in a child. Both must pickle."""
    if n_bytes <= LARGE_JSON_BYTES:
        return await run_in_threadpool(call)
    return await while_connected(request, context_of(request).tasks.documents.run(call))


async def written_by(
    request: Request,
    pool: TaskPool,
    write: Callable[[Path], Mapping[str, str] | None],
    media_type: str = EncodedJson.media_type,
) -> Response:
    """A reply of any size. A child writes it to the file that it is given, and may return headers for it."""
    with context_of(request).scratch.folder() as scratch:
        reply = scratch / "reply"
        headers = await while_connected(request, pool.run(partial(write, reply)))
        return file_reply(reply, headers, media_type)


def file_reply(reply: Path, headers: Mapping[str, str] | None, media_type: str) -> Response:
    """The file may be deleted before the reply is sent, since it is opened at once."""
    file = reply.open("rb")
    headers = {**(headers or {}), "Content-Length": str(os.fstat(file.fileno()).st_size)}
    return StreamingResponse(_chunks(file), headers=headers, media_type=media_type)


async def _chunks(file: BinaryIO) -> AsyncIterator[bytes]:
    with file:
        while chunk := await asyncio.to_thread(file.read, 2**20):
            yield chunk
