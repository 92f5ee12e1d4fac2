"""The service's problems and warnings, as Python's."""

import warnings
from collections.abc import Iterable
from typing import Any

from betahat.summary import printable


class ServiceError(Exception):
    """Its text is the service's message. `code` is stable, and `status` is None where there was no answer."""

    def __init__(self, detail: str, code: str = "service_unreachable", status: int | None = None) -> None:
        super().__init__(detail)
        self.code = code
        self.status = status


class BetahatWarning(UserWarning):
    """Something about the data or the model that a user should know. Its text ends with the code."""


def warn_of(notices: Iterable[dict[str, Any]], depth: int = 1) -> None:
    """`depth` counts the client's own calls, so that the warning points at the user's line."""
    for notice in notices:
        warnings.warn(printable(f"{notice['message']} ({notice['code']})"), BetahatWarning, stacklevel=2 + depth)
