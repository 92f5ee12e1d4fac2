"""What the prediction routes share: finding the loaded model, and keeping long work off the event loop."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.routing import new_router
from app.scoring.requests.prediction import LoadedModel
from app.services.models.cache import Served

Result = TypeVar("Result")

_SMALL_BODY = 2**15
_FEW_STEPS = 2**21


class _Direct(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


def direct_router(tag: str) -> APIRouter:
    """Its handlers take the request and nothing else. FastAPI's search for arguments costs more than a prediction."""
    router = new_router(tag)
    router.route_class = _Direct
    return router


class Shortcut:
    """Calls one direct route without FastAPI's routing and its layers, which would add a third to a prediction."""

    def __init__(self, app: ASGIApp, route: APIRoute) -> None:
        self._app, self._route = app, route

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") != self._route.path or scope.get("method") != "POST":
            return await self._app(scope, receive, send)
        scope["route"], scope["path_params"] = self._route, {}
        request = Request(scope, receive)
        try:
            response = await self._route.endpoint(request)
        except Exception as error:
            handlers = scope["app"].exception_handlers
            known = next((kind for kind in type(error).__mro__ if kind in handlers), None)
            if known is None:
                raise
            response = await handlers[known](request, error)
        return await response(scope, receive, send)


async def served_model(request: Request, ref: str) -> Served:
    cache = request.scope["app"].state["models"]
    return cache.peek(ref) or await run_in_threadpool(cache.load, ref)


def is_quick(predictor: LoadedModel, body: bytes) -> bool:
    """Whether answering takes a millisecond or two at most, which is cheaper done at once than handed to a thread."""
    most_rows = 1 + body.count(b",") // max(1, len(predictor.model.inputs))
    return len(body) <= _SMALL_BODY and most_rows * predictor.steps_a_row <= _FEW_STEPS


async def while_connected(request: Request, work: Awaitable[Result]) -> Result:
    """Cancels `work` if the caller hangs up. The body must have been read."""
    working, hung_up = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, hung_up], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        hung_up.cancel()
