"""Errors and warnings that reach users. Each has a stable code, listed in the manual."""

import difflib
from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar

from pydantic import BaseModel


class BetahatError(Exception):
    """A failure that a user can act on. `detail` names the cause and the way out."""

    status: ClassVar[int] = 500

    def __init__(self, code: str, detail: str, *, field: str | None = None) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.field = field

    def __reduce__(self) -> tuple[Any, ...]:
        # These cross process boundaries, and the default would drop the keyword argument.
        return partial(type(self), field=self.field), (self.code, self.detail)


class Unauthorized(BetahatError):
    status = 401


class Forbidden(BetahatError):
    status = 403


class NotFound(BetahatError):
    status = 404


class Conflict(BetahatError):
    status = 409


class TooLarge(BetahatError):
    status = 413


class Invalid(BetahatError):
    status = 422


class TooMany(BetahatError):
    status = 429


class Unavailable(BetahatError):
    status = 503


class Notice(BaseModel):
    """A warning. There is one per code and column."""

    code: str
    message: str
    column: str | None = None
    rows: list[int] | None = None


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence offering the valid name nearest to `name`; empty when there is none to offer."""
    by_lower_case = {option.lower(): option for option in valid}
    nearest = difflib.get_close_matches(name.lower()[:200], by_lower_case, n=1, cutoff=0)
    return f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
