"""Turns every failure into a problem reply."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.api.responses import Json, problem
from app.errors import BetahatError, Invalid, NotFound
from app.logs import encodable
from app.outages import storage_failure

_MAX_ERRORS = 20

logger = logging.getLogger(__name__)


class MethodNotAllowed(BetahatError):
    status = 405


def reply(path: str, error: BetahatError, errors: Sequence[tuple[str, str]] = (), **headers: str) -> Response:
    """The Open Inference Protocol has its own form of error."""
    answer = problem(error, errors, headers)
    if path == "/v2" or path.startswith("/v2/"):
        kept = {name: value for name, value in answer.headers.items() if not name.startswith("content-")}
        return Json({"error": encodable(error.detail)}, error.status, kept)
    return answer


def handle_failures(app: FastAPI) -> None:
    @app.exception_handler(BetahatError)
    async def known(request: Request, error: BetahatError) -> Response:
        if error.status >= 500:
            logger.warning(error.detail, extra={"code": error.code})
        return reply(request.scope["path"], error)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        # A field that takes several types fails once for each. The failure that got past the type says the most.
        ranked = sorted(error.errors()[:_MAX_ERRORS], key=lambda each: each["type"].endswith("_type"))
        by_field: dict[str, str] = {}
        for field, message in map(_field_error, ranked):
            by_field.setdefault(field, message)
        errors = [
            (field, message)
            for field, message in by_field.items()
            if not any(inner.startswith(f"{field}.") for inner in by_field)
        ]
        detail = " ".join(f"{field}: {message}" for field, message in errors[:3])
        return reply(request.scope["path"], Invalid("invalid_request", detail), errors)

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        path = request.scope["path"]
        if error.status_code == 405:
            allowed = ", ".join(_methods(app, path))
            return reply(path, MethodNotAllowed("method_not_allowed", f"This path takes {allowed}."), Allow=allowed)
        if error.status_code == 404:
            return reply(path, NotFound("not_found", "There is no such path. /docs lists them all."))
        return reply(path, Invalid("invalid_request", error.detail))

    @app.exception_handler(ClientDisconnect)
    async def gone(request: Request, error: ClientDisconnect) -> Response:
        return reply(request.scope["path"], Invalid("invalid_request", "The request ended before its body did."))

    @app.exception_handler(OSError)
    async def storage(request: Request, error: OSError) -> Response:
        logger.error("A file could not be read or written", exc_info=error)
        return reply(request.scope["path"], storage_failure(error))


def _methods(app: FastAPI, path: str) -> list[str]:
    routes: list[Any] = app.routes
    return sorted({method for route in routes if route.path_regex.match(path) for method in route.methods})


def _field_error(error: Mapping[str, Any]) -> tuple[str, str]:
    place = [str(part) for part in error["loc"] if not _names_a_type(part)]
    if error["type"] == "unknown_field":
        place.append(error["ctx"]["field"])
    message = error["msg"].removeprefix("Value error, ")
    if not message.endswith((".", "?")):
        message += "."
    # A place starts with `body`, `query` or `path`.
    return ".".join(place[1:] or place)[:200], message


def _names_a_type(part: str | int) -> bool:
    """pydantic adds the member of a union that it tried to an error's place."""
    return isinstance(part, str) and (
        part in ("bool", "int", "float", "str") or part.endswith("]") or "constrained-" in part
    )
