"""Which failed requests are sent again, and when."""

import random
import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx

from betahat.values import JsonObject

_PASSING_STATUSES = (429, 502, 503, 504)
_PASSING_ERRORS = (httpx.NetworkError, httpx.TimeoutException, httpx.RemoteProtocolError)
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 5
_BLIND_RETRIES = 2


class Retries:
    """Those of one request.

    It goes on for `seconds` if it is told when to come back, or is `waiting` for work that has begun. Otherwise the
    cause may well last, as a wrong URL does, and it soon gives up.
    """

    def __init__(self, seconds: float, *, waiting: bool) -> None:
        self._seconds = seconds
        self._waiting = waiting
        self._deadline: float | None = None
        self._count = 0

    def pause_after(self, failure: httpx.Response | Exception) -> float | None:
        """In seconds, or None to give up."""
        if not _may_pass(failure):
            return None
        asked = _retry_after(failure) if isinstance(failure, httpx.Response) else None
        if asked is None and not self._waiting and self._count >= _BLIND_RETRIES:
            return None
        # From the first failure, since an upload may have taken any time.
        self._deadline = self._deadline or time.monotonic() + self._seconds
        backoff = min(_FIRST_PAUSE * 2 ** min(self._count, 10), _LONGEST_PAUSE)
        # Clients that were refused together do not all come back together.
        pause = max(asked or 0, backoff) * random.uniform(1, 1.2)
        self._count += 1
        return pause if time.monotonic() + pause <= self._deadline else None


def problem_in(reply: httpx.Response) -> JsonObject:
    """Empty unless the service itself refused. A gateway's own problems have no `code`."""
    is_problem = reply.headers.get("content-type", "").startswith("application/problem+json")
    return reply.json() if is_problem and "code" in reply.json() else {}


def _may_pass(failure: httpx.Response | Exception) -> bool:
    if isinstance(failure, Exception):
        return isinstance(failure, _PASSING_ERRORS)
    problem = problem_in(failure)
    # Work that was done and failed would only give the same answer.
    has_failed = "id" in problem or problem.get("code") == "job_crashed"
    return failure.status_code in _PASSING_STATUSES and not has_failed


def _retry_after(reply: httpx.Response) -> float | None:
    """The header has seconds or a date."""
    text = reply.headers.get("retry-after", "")
    if text.isdecimal():
        return float(text)
    try:
        return (parsedate_to_datetime(text).replace(tzinfo=UTC) - datetime.now(UTC)).total_seconds()
    except ValueError:
        return None
