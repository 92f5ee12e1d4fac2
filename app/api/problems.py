"""Turns every failure into a problem reply."""

import logging
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Scope

from app.api.bodies import invalid_request
from app.api.headers import route_path
from app.api.responses import Json, problem
from app.errors import BetahatError, Invalid, NotFound
from app.event_log import encodable
from app.outages import storage_failure

logger = logging.getLogger(__name__)


class MethodNotAllowed(BetahatError):
    status = 405


def reply(scope: Scope, error: BetahatError, **headers: str) -> Response:
    """The Open Inference Protocol has its own form of error."""
    answer = problem(error, headers)
    if f"{route_path(scope)}/".startswith("/v2/"):
        kept = {name: value for name, value in answer.headers.items() if not name.startswith("content-")}
        return Json({"error": encodable(error.detail)}, error.status, kept)
    return answer


def handle_failures(app: FastAPI) -> None:
    @app.exception_handler(BetahatError)
    async def known(request: Request, error: BetahatError) -> Response:
        if error.status >= 500:
            logger.warning(error.detail, extra={"code": error.code})
        return reply(request.scope, error)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        return reply(request.scope, invalid_request(error.errors()))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        if error.status_code == 405:
            allowed = ", ".join(_methods(app, route_path(request.scope)))
            return reply(
                request.scope, MethodNotAllowed("method_not_allowed", f"This path takes {allowed}."), Allow=allowed
            )
        if error.status_code == 404:
            return reply(request.scope, NotFound("not_found", "There is no such path. /docs lists them all."))
        return reply(request.scope, Invalid("invalid_request", error.detail))

    @app.exception_handler(ClientDisconnect)
    async def gone(request: Request, error: ClientDisconnect) -> Response:
        return reply(request.scope, Invalid("invalid_request", "The request ended before its body did."))

    @app.exception_handler(OSError)
    async def storage(request: Request, error: OSError) -> Response:
        # A file that another caller has just deleted is no fault of the service.
        if not isinstance(error, FileNotFoundError):
            logger.error("A file could not be read or written", exc_info=error)
        return reply(request.scope, storage_failure(error))


def _methods(app: FastAPI, path: str) -> list[str]:
    routes: list[Any] = app.routes
    return sorted({method for route in routes if route.path_regex.match(path) for method in route.methods})
