"""What the prediction routes share: finding the loaded model, and keeping long work off the event loop."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from fastapi import Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from app.scoring.requests.prediction import LoadedModel
from app.services.models.cache import CachedModel

Result = TypeVar("Result")

_QUICK_BYTES = 2**15
_QUICK_STEPS = 2**21


async def cached_model(request: Request, ref: str) -> CachedModel:
    cache = request.scope["app"].state["models"]
    return cache.peek(ref) or await run_in_threadpool(cache.load, ref)


def is_quick(loaded: LoadedModel, body: bytes) -> bool:
    """Whether answering takes a millisecond or two at most, which is cheaper done at once than handed to a thread."""
    max_rows = 1 + body.count(b",") // max(1, len(loaded.model.inputs))
    return len(body) <= _QUICK_BYTES and max_rows * loaded.steps_a_row <= _QUICK_STEPS


async def while_connected(request: Request, work: Awaitable[Result]) -> Result:
    """Cancels `work` if the caller hangs up. The body must have been read."""
    working = asyncio.ensure_future(work)
    hung_up = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, hung_up], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        hung_up.cancel()
