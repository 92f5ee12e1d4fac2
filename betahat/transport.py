"""Requests to the service, with retries, and a progress bar for those that take long."""

import io
import json
import os
import shutil
import sys
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any

import httpx

from betahat.errors import ServiceError
from betahat.progress import Bar, CountedFile
from betahat.retries import Retries, problem_in
from betahat.values import JsonObject, plain

LOCAL_URL = "http://127.0.0.1:8000"
RETRY_SECONDS = 120
_POLL_SECONDS = 0.5
_POLL_TIMEOUT = 30
_PROXY_ADVICE = {
    413: "The request is larger than a proxy allows. In nginx, raise `client_max_body_size`.",
    502: "A proxy could not reach the service.",
    503: "A proxy could not reach the service.",
    504: "A proxy stopped waiting for the service. In nginx, raise `proxy_read_timeout`.",
}


class Transport:
    def __init__(self, url: str | None, api_key: str | None, progress: bool | None, retry_seconds: float) -> None:
        self._url = url or os.environ.get("BETAHAT_URL") or LOCAL_URL
        key = (api_key or os.environ.get("BETAHAT_API_KEY", "")).strip()
        # Scoring a large file takes as long as it takes.
        self.http = httpx.Client(
            headers={b"Authorization": f"Bearer {key}".encode()} if key else {}, timeout=httpx.Timeout(None, connect=10)
        )
        watched = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._shows_progress = watched if progress is None else progress
        self._retry_seconds = retry_seconds

    def send(
        self, method: str, path: str, *, body: JsonObject | None = None, retries: Retries | None = None, **request: Any
    ) -> httpx.Response:
        """Raises ServiceError unless it succeeds. `request` has httpx's own arguments."""
        url = f"{self._url.rstrip('/')}/{path.lstrip('/')}"
        headers = dict(request.pop("headers", {}))
        if body is not None:
            headers["Content-Type"] = "application/json"
            request["content"] = json.dumps(plain(body))
        if method == "POST":
            # If only the reply is lost, the retry finds the work that the first try began.
            headers["Idempotency-Key"] = str(uuid.uuid4())
        retries = retries or Retries(self._retry_seconds, waiting=False)
        with Bar(self._shows_progress) as bar:
            while True:
                outcome: httpx.Response | Exception
                try:
                    outcome = self.http.request(method, url, headers=headers, **request)
                except (httpx.TransportError, httpx.InvalidURL) as error:
                    outcome = error
                # Every reply of the service has this header.
                if isinstance(outcome, httpx.Response) and outcome.is_success and "x-request-id" in outcome.headers:
                    return outcome
                failure = self._as_error(outcome)
                pause = retries.pause_after(outcome)
                if pause is None:
                    raise failure
                bar.show(f"trying again after {failure.code}", 0)
                time.sleep(pause)

    def upload(self, path: str, file: Path | bytes, fields: JsonObject, **request: Any) -> httpx.Response:
        form = {name: _form_value(name, value) for name, value in plain(fields).items() if value is not None}
        name = "data frame" if isinstance(file, bytes) else file.name
        with Bar(self._shows_progress) as bar, _rewindable(file) as source:
            size = source.seek(0, os.SEEK_END)
            source.seek(0)
            return self.send("POST", path, data=form, files={"file": (name, CountedFile(source, size, bar))}, **request)

    def create(self, path: str, collection: str, body: JsonObject) -> JsonObject:
        """Starts work on a resource of the `collection`, and gives it once it is ready."""
        return self.follow(collection, self.send("POST", path, body=body, params={"wait": 0}).json())

    def every_item(self, path: str) -> list[JsonObject]:
        """Of all a list's pages."""
        page = self.send("GET", path).json()
        items: list[JsonObject] = page["items"]
        while page["next_cursor"]:
            page = self.send("GET", path, params={"cursor": page["next_cursor"]}).json()
            items += page["items"]
        return items

    def follow(self, collection: str, work: JsonObject, *, cancels: bool = True) -> JsonObject:
        """The resource once it is ready. An interrupt `cancels` it."""
        path = f"/{collection}/{work['id']}"
        try:
            with Bar(self._shows_progress) as bar:
                while work["status"] in ("queued", "running"):
                    bar.show(work["stage"] or work["status"], work["progress"])
                    work = self._poll(path, work["id"])
        except KeyboardInterrupt:
            if cancels:
                self.send("POST", f"{path}/cancel", retries=Retries(0, waiting=False))
            raise
        if error := work["error"]:
            raise ServiceError(error["detail"], error["code"], error["status"], work["id"])
        if work["status"] == "cancelled":
            raise ServiceError(f"{work['id']} was cancelled.", "cancelled", 409, work["id"])
        return work

    def _poll(self, path: str, work_id: str) -> JsonObject:
        retries = Retries(self._retry_seconds, waiting=True)
        try:
            return self.send("GET", path, retries=retries, params={"wait": _POLL_SECONDS}, timeout=_POLL_TIMEOUT).json()
        except ServiceError as error:
            goes_on = "" if error.status == 404 else " Its work was not cancelled, so look for it later by that id."
            detail = f"Gave up waiting for {work_id}. {error}{goes_on}"
            raise ServiceError(detail, error.code, error.status, work_id) from None

    def _as_error(self, outcome: httpx.Response | Exception) -> ServiceError:
        if isinstance(outcome, Exception):
            detail = f"There was no answer from {self._url} ({outcome}). Start `betahat serve`, or give its URL."
            return ServiceError(detail)
        status = outcome.status_code
        if problem := problem_in(outcome):
            hint = " The key is read from BETAHAT_API_KEY." if status == 401 else ""
            return ServiceError(problem["detail"] + hint, problem["code"], status, problem.get("id"))
        advice = _PROXY_ADVICE.get(status, "Check the URL.")
        return ServiceError(f"{outcome.url} answered HTTP {status}, and not as Betahat does. {advice}", status=status)


def _rewindable(file: Path | bytes) -> Any:
    """httpx states a file's length first, and goes back to its start for each try. A pipe allows neither."""
    if isinstance(file, bytes):
        return io.BytesIO(file)
    if file.is_file():
        return io.FileIO(file)
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    with file.open("rb") as pipe:
        shutil.copyfileobj(pipe, copy)
    return copy


def _form_value(name: str, value: Any) -> Any:
    """`keep` is repeated. Every other field that is not text is JSON."""
    return value if isinstance(value, str) or name == "keep" else json.dumps(value)
