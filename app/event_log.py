"""The service's own log: one JSON object a line on standard error.

An exception's message may quote data, so only `debug` shows it.
"""

import logging
import os
import traceback
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import orjson

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_STANDARD_ERROR = 2
_NOT_EXTRA = {*vars(logging.makeLogRecord({})), "message", "color_message"}


def configure(level: str) -> None:
    logging.basicConfig(handlers=[_Handler(quote_errors=level == "debug")], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for name in ("app", "uvicorn", "uvicorn.error"):
        logger = logging.getLogger(name)
        logger.handlers = []
        logger.propagate = True
        logger.setLevel(level.upper())
    # Uvicorn's access log would repeat ours, and add each query string.
    access = logging.getLogger("uvicorn.access")
    access.handlers = []
    access.propagate = False


def write(level: str, message: str, fields: dict[str, Any]) -> None:
    """The access log calls this directly: `logging` would add a tenth to the cost of a prediction."""
    entry = {"time": datetime.now(UTC), "level": level, "message": message, "request_id": request_id.get(), **fields}
    # One write a line keeps processes from interleaving, and a log on a full disk must not fail the request.
    with suppress(OSError):
        os.write(_STANDARD_ERROR, orjson.dumps(entry, str, orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE))


def encodable(text: str) -> str:
    """A message may quote a lone surrogate, which UTF-8 cannot hold."""
    return text.encode(errors="backslashreplace").decode()


class _Handler(logging.Handler):
    def __init__(self, *, quote_errors: bool) -> None:
        super().__init__()
        self._quote_errors = quote_errors

    def emit(self, record: logging.LogRecord) -> None:
        fields = {name: value for name, value in vars(record).items() if name not in _NOT_EXTRA}
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)
            fields["exception"] = repr(error) if self._quote_errors else type(error).__name__
            if isinstance(error, OSError) and error.strerror:
                fields["reason"] = error.strerror
            fields["traceback"] = [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
        write(record.levelname.lower(), encodable(record.getMessage()), {"logger": record.name, **fields})
