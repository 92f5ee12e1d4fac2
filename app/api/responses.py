"""Strict JSON replies, and RFC 9457 problems."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import orjson
from pydantic import BaseModel, Field
from starlette.responses import JSONResponse, Response

from app.errors import BetahatError
from app.event_log import encodable

PROBLEM_JSON = "application/problem+json"
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    415: {"Accept-Encoding": "gzip"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "5"},
}


class Json(JSONResponse):
    """Takes dicts, dataclasses, pydantic models and NumPy arrays. NaN and infinity become null."""

    def render(self, content: Any) -> bytes:
        return orjson.dumps(content, _plain, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_UTC_Z)


def _plain(value: Any) -> Any:
    # orjson passes on the arrays that it cannot read in place, such as strided ones.
    return orjson.Fragment(value.model_dump_json()) if isinstance(value, BaseModel) else value.tolist()


class EncodedJson(Response):
    """JSON that is already text."""

    media_type = "application/json"


class FieldError(BaseModel):
    field: str
    message: str


class ProblemDetails(BaseModel, title="Problem"):
    title: str = Field(examples=["Unprocessable Entity"])
    status: int = Field(examples=[422])
    code: str = Field(description="Stable, and listed in the manual.", examples=["unknown_column"])
    detail: str = Field(examples=["There is no column 'prize'. Did you mean 'price'?"])
    errors: list[FieldError] = []
    id: str | None = Field(None, description="The resource whose work failed, if it was kept.")
    dataset: str | None = Field(None, description="The new reading that a refused training request made.")


def problem(error: BetahatError, headers: Mapping[str, str] | None = None, **more: str) -> Json:
    status = error.status
    body = {"title": HTTPStatus(status).phrase, "status": status, "code": error.code, "detail": encodable(error.detail)}
    errors = [(error.field, error.detail)] if error.field else error.errors
    if errors:
        body["errors"] = [{"field": encodable(field), "message": encodable(message)} for field, message in errors]
    return Json(body | more, status, {**_HEADERS.get(status, {}), **(headers or {})}, PROBLEM_JSON)
