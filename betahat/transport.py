"""Requests to the service, with a progress bar for those that take long."""

import io
import json
import os
import sys
from pathlib import Path
from typing import Any

import httpx
from tqdm import tqdm

from betahat.errors import ServiceError
from betahat.summary import JsonObject, printable

LOCAL_URL = "http://127.0.0.1:8000"
_POLL_SECONDS = 0.5


class Transport:
    def __init__(self, url: str | None, api_key: str | None, progress: bool | None) -> None:
        self._url = url or os.environ.get("BETAHAT_URL") or LOCAL_URL
        key = (api_key or os.environ.get("BETAHAT_API_KEY", "")).strip()
        # Scoring a large file takes as long as it takes.
        self.http = httpx.Client(
            headers={b"Authorization": f"Bearer {key}".encode()} if key else {}, timeout=httpx.Timeout(None, connect=10)
        )
        watched = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._bar: dict[str, Any] = {"leave": False, "disable": not (watched if progress is None else progress)}

    def send(self, method: str, path: str, **request: Any) -> httpx.Response:
        """Raises ServiceError unless it succeeds."""
        try:
            reply = self.http.request(method, f"{self._url.rstrip('/')}/{path.lstrip('/')}", **request)
        except (httpx.TransportError, httpx.InvalidURL) as error:
            detail = f"There was no answer from {self._url} ({error}). Start `betahat serve`, or give its URL."
            raise ServiceError(detail) from None
        if reply.headers.get("content-type", "").startswith("application/problem+json"):
            problem = reply.json()
            hint = " The key is read from BETAHAT_API_KEY." if reply.status_code == 401 else ""
            raise ServiceError(problem["detail"] + hint, problem["code"], reply.status_code)
        # Every reply of the service has this header.
        if not reply.is_success or "x-request-id" not in reply.headers:
            raise ServiceError(
                f"{reply.url} answered HTTP {reply.status_code}, and not as Betahat does. Check the URL."
            )
        return reply

    def upload(self, path: str, file: Path | bytes, fields: JsonObject, **request: Any) -> httpx.Response:
        form = {name: _form_value(name, value) for name, value in fields.items() if value is not None}
        name, size = ("data frame", len(file)) if isinstance(file, bytes) else (file.name, file.stat().st_size)
        with (
            io.BytesIO(file) if isinstance(file, bytes) else file.open("rb") as body,
            tqdm.wrapattr(body, "read", size, desc="uploading", **self._bar) as counted,
        ):
            return self.send("POST", path, data=form, files={"file": (name, counted)}, **request)

    def follow(self, collection: str, work: JsonObject, *, cancels: bool = True) -> JsonObject:
        """The resource once it is ready. An interrupt `cancels` it."""
        path = f"/{collection}/{work['id']}"
        try:
            with tqdm(total=1, bar_format="{l_bar}{bar}| {elapsed}", **self._bar) as bar:
                while work["status"] in ("queued", "running"):
                    bar.n = work["progress"]
                    bar.set_description(printable(work["stage"] or work["status"]))
                    work = self.send("GET", path, params={"wait": _POLL_SECONDS}).json()
        except KeyboardInterrupt:
            if cancels:
                self.send("POST", f"{path}/cancel")
            raise
        if error := work["error"]:
            raise ServiceError(error["detail"], error["code"], error["status"])
        if work["status"] == "cancelled":
            raise ServiceError(f"{work['id']} was cancelled.", "cancelled", 409)
        return work


def _form_value(name: str, value: Any) -> Any:
    """`keep` is repeated. Every other field that is not text is JSON."""
    return value if isinstance(value, str) or name == "keep" else json.dumps(value)
