"""The service's problems and warnings, as Python's."""

import inspect
import warnings
from collections import defaultdict
from collections.abc import Sequence

from betahat.display import printable
from betahat.values import JsonObject

_NAMED_COLUMNS = 5


class ServiceError(Exception):
    """Its text is the service's message. `code` is stable, and `status` is None where there was no answer."""

    def __init__(
        self, detail: str, code: str = "service_unreachable", status: int | None = None, id: str | None = None
    ) -> None:
        super().__init__(detail)
        self.code = code
        self.status = status
        self.id = id
        """The model or dataset that was being waited for."""


class BetahatWarning(UserWarning):
    """Something about the data or the model that a user should know. Its text ends with the code."""


class BetahatNote(BetahatWarning):
    """All of a reply's notes, which need no action."""


def by_severity(notices: Sequence[JsonObject]) -> tuple[list[JsonObject], list[JsonObject]]:
    """The warnings, and the notes."""
    notes = [notice for notice in notices if notice.get("severity") == "note"]
    return [notice for notice in notices if notice.get("severity") != "note"], notes


def folded(notes: Sequence[JsonObject]) -> list[str]:
    """A line for each code, with its first message and the other columns that it is about."""
    by_code = defaultdict(list)
    for note in notes:
        by_code[note["code"]].append(note)
    lines = []
    for code, (first, *others) in by_code.items():
        message = first["message"]
        if others:
            names = [repr(note["column"]) for note in others[:_NAMED_COLUMNS] if note.get("column")]
            such_as = "such as " if len(names) < len(others) else ""
            message += f" And {len(others)} more like it" + (f", {such_as}on {', '.join(names)}." if names else ".")
        lines.append(f"{message} ({code})")
    return lines


def warn_of(notices: Sequence[JsonObject]) -> None:
    """Each warning by itself, and then the notes as one."""
    serious, notes = by_severity(notices)
    level = _level_of_caller()
    for warning in serious:
        warnings.warn(printable(f"{warning['message']} ({warning['code']})"), BetahatWarning, stacklevel=level)
    if notes:
        warnings.warn("\n  ".join(map(printable, folded(notes))), BetahatNote, stacklevel=level)


def _level_of_caller() -> int:
    """So that a warning points at the user's line, and not at one of the client's."""
    frame = inspect.currentframe()
    level = 0
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
        level += 1
    return level
