"""What every router is built from."""

import inspect
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Annotated, Any, get_type_hints

from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.routing import APIRoute

from app.api.bodies import Body, parse_as, read_body
from app.api.offloading import context_of, on_json
from app.api.responses import Json
from app.services.context import Context


async def _context(request: Request) -> Context:
    # A plain function would cost each request a trip to the thread pool.
    return context_of(request)


AppContext = Annotated[Context, Depends(_context)]
Ref = Annotated[str, Path(description="A model id, `name:3`, `name@alias` or `name`.")]


async def read_document(request: Request, model: type[Body]) -> Body:
    """The JSON body of a request that describes something, and so is small once it has been validated."""
    settings = context_of(request).settings
    body = await read_body(request, settings)
    return await on_json(request, len(body), partial(parse_as, model, body, settings))


class _ParsedRequest(Request):
    """Hands FastAPI a body that has been read under this service's limits."""

    def __init__(self, request: Request, document: Any) -> None:
        headers = [(name, value) for name, value in request.scope["headers"] if name != b"content-type"]
        request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
        super().__init__(request.scope, request.receive)
        self._parsed = document

    async def body(self) -> bytes:
        """FastAPI asks only whether there is one."""
        return b"{}"

    async def json(self) -> Any:
        return self._parsed


class _Route(APIRoute):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if self.methods and "GET" in self.methods:
            self.methods.add("HEAD")

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        # FastAPI's search for a handler's arguments costs more than a prediction. One that takes only the request
        # is spared it, and so must be `async` and return a Response.
        if list(inspect.signature(self.endpoint).parameters) == [self.dependant.request_param_name]:
            return self.endpoint
        handle = super().get_route_handler()

        if self.body_field is None:
            return handle
        model = get_type_hints(self.endpoint, include_extras=True)[self.body_field.name]

        async def handle_json(request: Request) -> Response:
            return await handle(_ParsedRequest(request, await read_document(request, model)))

        return handle_json


def new_router(tag: str) -> APIRouter:
    return APIRouter(
        tags=[tag],
        route_class=_Route,
        default_response_class=Json,
        generate_unique_id_function=lambda route: route.name,
    )
