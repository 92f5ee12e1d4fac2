"""JSON bodies: bounded, strict, and read as JSON whatever content type they claim."""

import asyncio
import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Hashable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar, cast

import numpy as np
import orjson
from fastapi import Request
from pydantic import TypeAdapter, ValidationError
from starlette.requests import ClientDisconnect

from app.api.headers import header
from app.errors import BetahatError, Invalid, TooLarge
from app.settings import Settings
from app.spec.training import NAME_PATTERN

Body = TypeVar("Body")

_MAX_ERRORS = 20
_GZIP = 16 + zlib.MAX_WBITS
_UNPACKED_PIECE = 2**20
# zlib copies whatever follows a member's end, so it is shown little at a time.
_PACKED_PIECE = 2**13
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_PATTERNS = {NAME_PATTERN: "Use lower-case letters, digits, _ and -, starting with a letter"}
_ESCAPE = re.compile(rb"\\.")


class UnsupportedCoding(BetahatError):
    status = 415


class BoundedBody:
    """The body's chunks, unpacked if it is in gzip. A declared length over the limit is refused before any is read."""

    def __init__(self, request: Request, limit: int, setting: str) -> None:
        self._request = request
        self._limit = limit
        self._setting = setting
        self._size = 0
        self._arriving = True
        self._gzip = _Gunzip() if is_gzipped(request) else None
        self._check(int(header(request, b"content-length") or 0))

    @property
    def more(self) -> bool:
        return self._arriving or bool(self._gzip and self._gzip.waiting)

    async def next_chunk(self) -> bytes:
        if self._gzip is None:
            return await self._receive()
        packed = self._gzip.waiting or await self._receive()
        chunk = await asyncio.to_thread(self._gzip.unpack, packed, last=not self._arriving)
        self._check(self._gzip.size, " once unpacked")
        return chunk

    async def _receive(self) -> bytes:
        message = await self._request.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunk = message.get("body", b"")
        self._arriving = message.get("more_body", False)
        self._size += len(chunk)
        self._check(self._size)
        return chunk

    def _check(self, size: int, state: str = "") -> None:
        if size > self._limit:
            detail = f"The body is larger than {self._limit:,} bytes{state} ({self._setting})."
            raise TooLarge("body_too_large", detail)


def is_gzipped(request: Request) -> bool:
    coding = header(request, b"content-encoding").lower()
    if coding not in (b"", b"identity", b"gzip", b"x-gzip"):
        detail = f"The Content-Encoding {coding.decode('latin-1')[:100]!r} is not taken. Send gzip, or none."
        raise UnsupportedCoding("unsupported_coding", detail)
    return coding.endswith(b"gzip")


class _Gunzip:
    """A bounded piece at a time, since a few bytes may stand for a great many."""

    def __init__(self) -> None:
        self._member = zlib.decompressobj(_GZIP)
        self.waiting = memoryview(b"")
        self.size = 0

    def unpack(self, packed: bytes | memoryview, *, last: bool) -> bytes:
        self.waiting = memoryview(packed)
        piece = bytearray()
        while self.waiting and len(piece) < _UNPACKED_PIECE:
            piece += self._step()
        if last and not self.waiting and not self._member.eof:
            raise Invalid("invalid_request", "The body's gzip is cut short.")
        self.size += len(piece)
        return bytes(piece)

    def _step(self) -> bytes:
        if self._member.eof:
            self._member = zlib.decompressobj(_GZIP)
        shown = self.waiting[:_PACKED_PIECE]
        try:
            unpacked = self._member.decompress(shown, _UNPACKED_PIECE)
        except zlib.error:
            raise Invalid("invalid_request", "The body is not gzip, as its Content-Encoding says.") from None
        left = self._member.unused_data if self._member.eof else self._member.unconsumed_tail
        self.waiting = self.waiting[len(shown) - len(left) :]
        return unpacked


async def read_body(request: Request, settings: Settings) -> bytes:
    """A whole body of at most `max_json_bytes`."""
    body = BoundedBody(request, settings.max_json_bytes, "max_json_bytes")
    chunks = []
    while body.more:
        chunks.append(await body.next_chunk())
    return b"".join(chunks)


def parse_json(text: bytes, settings: Settings, field: str = "body") -> Any:
    if _nests_deeper(text, settings.max_json_depth):
        detail = f"`{field}` is nested more than {settings.max_json_depth} levels deep (max_json_depth)."
        raise Invalid("json_too_deep", detail, field=field)
    try:
        return orjson.loads(text.removeprefix(BOM_UTF8))
    except orjson.JSONDecodeError as error:
        near = error.doc[max(error.pos - 30, 0) : error.pos + 20]
        place = f" at line {error.lineno}, column {error.colno}, near {near!r}" if near else ""
        hint = " JSON has no NaN or Infinity: use null." if re.search("NaN|Infinity", near) else ""
        raise Invalid("invalid_json", f"`{field}` is not valid JSON: {error.msg}{place}.{hint}", field=field) from None


def _nests_deeper(text: bytes, limit: int) -> bool:
    if text.count(b"[") + text.count(b"{") <= limit:
        return False
    marks = np.frombuffer(_ESCAPE.sub(b"", text).translate(None, _NOT_STRUCTURE), np.uint8)
    quotes = marks == ord('"')
    in_string = np.logical_xor.accumulate(quotes) | quotes
    brackets = marks[~in_string]
    steps = np.where((brackets == ord("[")) | (brackets == ord("{")), np.int8(1), np.int8(-1))
    return bool(steps.cumsum(dtype=np.int32).max(initial=0) > limit)


def validate(model: type[Body], data: Any) -> Body:
    """For a body that a route reads itself. Fails with the same 422 as one that FastAPI reads."""
    try:
        return _adapter(cast(Hashable, model)).validate_python(data)
    except ValidationError as error:
        found = error.errors(include_url=False, include_input=False)
        raise invalid_request([{**each, "loc": ("body", *each["loc"])} for each in found[:_MAX_ERRORS]]) from None


def parse_as(model: type[Body], text: bytes, settings: Settings) -> Body:
    return validate(model, parse_json(text, settings))


@cache
def _adapter(model: Any) -> TypeAdapter[Any]:
    return TypeAdapter(model)


def invalid_request(found: Sequence[Mapping[str, Any]]) -> Invalid:
    """From pydantic's errors."""
    # A field that takes several types fails once for each. The failure that got past the type says the most.
    ranked = sorted(found[:_MAX_ERRORS], key=lambda each: each["type"].endswith("_type"))
    by_field: dict[str, str] = {}
    for field, message in map(_field_error, ranked):
        by_field.setdefault(field, message)
    errors = [
        (field, message)
        for field, message in by_field.items()
        if not any(inner.startswith(f"{field}.") for inner in by_field)
    ]
    return Invalid("invalid_request", " ".join(f"{field}: {message}" for field, message in errors[:3]), errors=errors)


def _field_error(error: Mapping[str, Any]) -> tuple[str, str]:
    place = [str(part) for part in error["loc"] if not _names_a_type(part)]
    if error["type"] in ("unknown_field", "field_needed"):
        place.append(error["ctx"]["field"])
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "string_pattern_mismatch":
        message = _PATTERNS.get(error["ctx"]["pattern"], "It is not in the form that the service gave it")
    if error["type"] == "unexpected_keyword_argument":
        message = "Extra inputs are not permitted"
    if not message.endswith((".", "?")):
        message += "."
    # A place starts with `body`, `query` or `path`.
    return ".".join(place[1:] or place)[:200], message


def _names_a_type(part: str | int) -> bool:
    """pydantic adds the member of a union that it tried to an error's place."""
    return isinstance(part, str) and (
        part in ("bool", "int", "float", "str", "Costs") or part.endswith("]") or "constrained-" in part
    )
