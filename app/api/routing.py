"""What every router is built from."""

import inspect
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.routing import APIRoute

from app.api.bodies import parse_json, read_body
from app.api.responses import Json
from app.services.context import Context
from app.settings import Settings


def context_of(request: Request) -> Context:
    return request.scope["app"].state["context"]


async def _context(request: Request) -> Context:
    # A plain function would cost each request a trip to the thread pool.
    return context_of(request)


AppContext = Annotated[Context, Depends(_context)]
Ref = Annotated[str, Path(description="A model id, `name:3`, `name@alias` or `name`.", examples=["churn"])]


class _ParsedRequest(Request):
    """Hands FastAPI a body that has been read under this service's limits."""

    def __init__(self, request: Request, body: bytes, settings: Settings) -> None:
        headers = [(name, value) for name, value in request.scope["headers"] if name != b"content-type"]
        request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
        super().__init__(request.scope, request.receive)
        self._text = body
        self._parsed = parse_json(body, settings) if body else None

    async def body(self) -> bytes:
        return self._text

    async def json(self) -> Any:
        return self._parsed


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        # FastAPI's search for a handler's arguments costs more than a prediction. One that takes only the request
        # is spared it, and so must be `async` and return a Response.
        if list(inspect.signature(self.endpoint).parameters) == [self.dependant.request_param_name]:
            return self.endpoint
        handle = super().get_route_handler()

        async def handle_json(request: Request) -> Response:
            settings = context_of(request).settings
            return await handle(_ParsedRequest(request, await read_body(request, settings), settings))

        return handle_json if self.body_field else handle


def new_router(tag: str) -> APIRouter:
    return APIRouter(
        tags=[tag],
        route_class=_Route,
        default_response_class=Json,
        generate_unique_id_function=lambda route: route.name,
    )
