"""Files in requests: a multipart `file` or the raw body, streamed to scratch space, with their reading options."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from fastapi import Request
from fastapi.concurrency import contextmanager_in_threadpool
from pydantic import BaseModel
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.datastructures import MultiDict

from app.api.bodies import BoundedBody, is_gzipped, parse_json, validate
from app.api.headers import media_type
from app.api.long_work import Wait
from app.api.offloading import context_of
from app.errors import Invalid, TooLarge, suggest
from app.services.datasets.datasets import ReceivedFile
from app.settings import Settings
from app.spec.reading import ReadOptions

_JSON_OPTIONS = ("columns", "types", "na_values")
BINARY = {"type": "string", "format": "binary"}
_BATCH_BYTES = 4 * 2**20
_MAX_FIELDS = 100


class _Waiting(BaseModel):
    wait: Wait


@dataclass(frozen=True)
class Upload:
    file: ReceivedFile | None
    """None when the request had none. It is deleted when `receive_upload` ends."""
    fields: MultiDict
    """The query's parameters, then the form's fields, all as text."""
    settings: Settings

    def require_file(self) -> ReceivedFile:
        if self.file is None:
            detail = "The request has no file. Send `curl -F file=@data.csv` or `curl --data-binary @data.csv`."
            raise Invalid("no_file", detail, field="file")
        return self.file

    def read_options(self, others: Collection[str]) -> ReadOptions:
        """`others` names the route's own fields. Any field beyond those and the reading options is refused."""
        known = [*ReadOptions.model_fields, *others]
        for name in self.fields:
            if name not in known:
                raise Invalid("unknown_field", f"Unknown field {name[:100]!r}.{suggest(name, known)}", field=name[:100])
        return validate(ReadOptions, self.options(without=others))

    def wait(self, default: float) -> float:
        """A form may give it, as the query may."""
        text = self.fields.get("wait")
        return validate(_Waiting, {"wait": text}).wait if text else default

    def options(self, without: Collection[str] = ("wait",)) -> dict[str, Any]:
        """The fields, with those that hold JSON parsed."""
        # A browser's form sends its blank inputs too.
        given = {name: text for name, text in self.fields.items() if name not in without and text != ""}
        for name in _JSON_OPTIONS:
            if name in given:
                given[name] = parse_json(given[name].encode(), self.settings, name)
        return given


def form_schema(**own: str | None) -> dict[str, Any]:
    """For OpenAPI: a form with a file, the route's `own` fields with their descriptions, and the reading options."""
    options = {
        name: f"{field.description} As JSON." if name in _JSON_OPTIONS else field.description
        for name, field in ReadOptions.model_fields.items()
    }
    # Swagger UI would otherwise fill each with the word "string".
    fields = {
        name: {"type": "string", "description": words or "", "example": ""} for name, words in (own | options).items()
    }
    return {"type": "object", "properties": {"file": BINARY, **fields}, "required": ["file"]}


def is_multipart(request: Request) -> bool:
    return media_type(request) == "multipart/form-data"


@asynccontextmanager
async def receive_upload(request: Request) -> AsyncIterator[Upload]:
    """Any body that is not multipart is the file itself, whatever content type it claims."""
    context = context_of(request)
    limits = ["max_upload_bytes", "max_unpacked_bytes"] if is_gzipped(request) else ["max_upload_bytes"]
    chunks = BoundedBody(request, *min((getattr(context.settings, name), name) for name in limits))
    with context.scratch.folder() as folder:
        path = folder / "upload"
        with path.open("wb") as file:
            body = _FormBody(file, request, context.settings) if is_multipart(request) else _RawBody(file)
            async with contextmanager_in_threadpool(context.files.flushing(path)):
                await _pump(chunks, body)
        fields = MultiDict([*request.query_params.multi_items(), *body.fields])
        yield Upload(body.received(), fields, context.settings)


class _RawBody:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._digest = hashlib.sha256()
        self._size = 0
        self._filename: str | None = None
        self.fields: list[tuple[str, str]] = []

    def feed(self, data: bytes) -> None:
        self._write(data)

    def received(self) -> ReceivedFile | None:
        if not self._size and self._filename is None:
            return None
        return ReceivedFile(Path(self._file.name), self._filename or None, self._size, self._digest.hexdigest())

    def _write(self, data: bytes | memoryview) -> None:
        self._file.write(data)
        self._digest.update(data)
        self._size += len(data)


class _FormBody(_RawBody):
    """Starlette's parser would spool the file elsewhere first, to be copied and hashed in a second pass."""

    def __init__(self, file: BinaryIO, request: Request, settings: Settings) -> None:
        super().__init__(file)
        self._field_limit = settings.max_cell_bytes
        self._header = bytearray()
        self._value = bytearray()
        self._disposition: dict[bytes, bytes] = {}
        self._complete = False
        callbacks: Any = {
            "on_part_begin": self._disposition.clear,
            "on_header_field": lambda data, start, end: self._header.extend(data[start:end]),
            "on_header_value": lambda data, start, end: self._value.extend(data[start:end]),
            "on_header_end": self._end_header,
            "on_headers_finished": self._begin_data,
            "on_part_data": self._take,
            "on_part_end": self._end_part,
            "on_end": self._end,
        }
        try:
            boundary = parse_options_header(request.headers["content-type"])[1][b"boundary"]
            self._parser = MultipartParser(boundary, callbacks)
        except (KeyError, ValueError):
            raise _malformed("its Content-Type has no valid boundary. Let your HTTP client set that header") from None

    def feed(self, data: bytes) -> None:
        try:
            self._parser.write(data)
        except (FormParserError, UnicodeDecodeError):
            raise _malformed("it does not follow its boundary, or a field is not UTF-8") from None

    def received(self) -> ReceivedFile | None:
        if not self._complete:
            raise _malformed("it ends before its last boundary")
        return super().received()

    @property
    def _name(self) -> str:
        return self._disposition.get(b"name", b"").decode(errors="replace")

    def _end_header(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition.update(parse_options_header(bytes(self._value))[1])
        self._header.clear()
        self._value.clear()

    def _begin_data(self) -> None:
        if len(self.fields) >= _MAX_FIELDS:
            raise _malformed(f"it has more than {_MAX_FIELDS} fields")
        if self._name == "file":
            if self._filename is not None:
                raise _malformed("it has more than one `file`. Send one file a request")
            self._filename = self._disposition.get(b"filename", b"").decode(errors="replace")

    def _take(self, data: bytes, start: int, end: int) -> None:
        if self._name == "file":
            self._write(memoryview(data)[start:end])
            return
        self._value.extend(data[start:end])
        if len(self._value) > self._field_limit:
            detail = f"The field {self._name[:100]!r} is over {self._field_limit:,} bytes. Send a table as `file`."
            raise TooLarge("body_too_large", detail)

    def _end_part(self) -> None:
        if self._name != "file":
            self.fields.append((self._name, self._value.decode()))
        self._value.clear()

    def _end(self) -> None:
        self._complete = True


def _malformed(reason: str) -> Invalid:
    return Invalid("invalid_form", f"The multipart form cannot be read: {reason}.")


async def _pump(chunks: BoundedBody, body: _RawBody) -> None:
    """A thread parses, hashes and writes each batch while the next arrives."""
    batch: list[bytes] = []
    size = 0
    writing: asyncio.Future[None] | None = None
    try:
        while chunks.more:
            batch.append(await chunks.next_chunk())
            size += len(batch[-1])
            if size >= _BATCH_BYTES:
                if writing:
                    await writing
                writing = asyncio.ensure_future(asyncio.to_thread(_feed, body, batch))
                batch = []
                size = 0
    finally:
        if writing:
            await writing
    await asyncio.to_thread(_feed, body, batch)


def _feed(body: _RawBody, batch: list[bytes]) -> None:
    for chunk in batch:
        body.feed(chunk)
