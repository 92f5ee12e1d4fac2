"""Errors and warnings that reach users. Each has a stable code, listed in the manual."""

import difflib
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, Field

_LONGEST_MESSAGE = 1500
_SHARE_THAT_MATTERS = 0.1
_LISTED_ROWS = 20


class BetahatError(Exception):
    """A failure that a user can act on. `detail` names the cause and the way out."""

    status: ClassVar[int] = 500

    def __init__(
        self, code: str, detail: str, *, field: str | None = None, errors: Sequence[tuple[str, str]] = ()
    ) -> None:
        """`errors` pairs each field at fault with its message, where there are several."""
        self.code = code
        self.detail = shortened(detail)
        self.field = field and shortened(field)
        self.errors = [(shortened(name), shortened(message)) for name, message in errors]
        super().__init__(self.detail)

    def __reduce__(self) -> tuple[Any, ...]:
        # These cross process boundaries, and the default would drop the keyword arguments.
        return partial(type(self), field=self.field, errors=self.errors), (self.code, self.detail)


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


Severity = Literal["warning", "note"]

NOTE_CODES = {
    # Of a file
    "title_skipped",
    "units_skipped",
    "footer_skipped",
    "no_header",
    "duplicate_column",
    "other_sheets",
    "leading_zeros",
    "long_integers",
    "unit_removed",
    "na_level",
    "nothing_new",
    "outcomes_corrected",
    # Of a model
    "column_skipped",
    "rows_left_out",
    "imputed",
    "levels_pooled",
    "few_target_values",
    "penalty_added",
    "words_unused",
    "nonlinear",
    "collinear",
    "no_std_errors",
    "imbalanced",
    "lambda_at_edge",
    "copied_rows",
    "model_chosen",
    "many_levels",
    "known_levels",
    "test_set_reused",
    # Of a comparison
    "parameters_differ",
}
"""The codes that are notes, unless the size of the case says otherwise. Any other is a warning."""


def usual_severity(code: str) -> Severity:
    return "note" if code in NOTE_CODES else "warning"


def severity_of_share(share: float) -> Severity:
    """For something that was done to this share of the rows, such as filling them in or leaving them out."""
    return "warning" if share >= _SHARE_THAT_MATTERS else "note"


class Notice(BaseModel):
    """A warning. There is one per code and column."""

    code: str
    severity: Severity = Field(
        default_factory=lambda fields: usual_severity(fields["code"]),
        description="`warning` if it should change what the reader does or trusts, else `note`.",
    )
    message: str
    column: str | None = None
    rows: list[int] | None = None
    columns: list[str] | None = Field(
        None, description="Where it is about several, of which `column` is one.", exclude_if=lambda names: names is None
    )


def rows_left_out(message: str, column: str, rows: Iterable[int], share: float) -> Notice:
    """`rows` are their numbers in the dataset, and `share` is their part of the rows that count."""
    first_rows = [int(row) for row in islice(rows, _LISTED_ROWS)]
    severity = severity_of_share(share)
    return Notice(code="rows_left_out", severity=severity, message=message, column=column, rows=first_rows)


def warnings_first(notices: Iterable[Notice]) -> list[Notice]:
    """Then the notes. Each keep their order."""
    return sorted(notices, key=lambda notice: notice.severity == "note")


NoticeList = Annotated[list[Notice], AfterValidator(warnings_first)]
"""The `warnings` of a reply."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence offering the valid name that `name` is probably a slip for, or a part of. Empty if there is none."""
    typed = name[:200].lower()
    by_lower_case = {option[:200].lower(): option for option in valid}
    # One wrong letter is a larger share of a short name.
    nearest = difflib.get_close_matches(typed, by_lower_case, n=1, cutoff=0.75 if len(typed) > 3 else 0.66)
    if not nearest and len(typed) > 3:
        nearest = sorted((option for option in by_lower_case if typed in option), key=len)
    return f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""


def shortened(message: str) -> str:
    """A message may quote a name of any length. The cause is at its start, and the way out at its end."""
    if len(message) <= _LONGEST_MESSAGE:
        return message
    kept = _LONGEST_MESSAGE // 3
    return f"{message[:kept]} ... {message[-kept:]}"
