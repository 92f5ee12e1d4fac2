"""What a single word means: a missing value, true or false, or a label."""

import unicodedata
from collections.abc import Callable, Iterable

from app.spec.columns import Spelling
from app.tables.columns.numerals import FLAG_LETTERS

LABEL_TYPES = ("categorical", "text")
ALWAYS_MISSING = ("", "?")
_NOT_AVAILABLE = ("na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat", "null", "\\n")
_DASHES = ("--", "---", "--:--", "--:--:--")
_INFINITIES = tuple(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "∞"))
_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!")
# Statistical offices write a colon, at times with a letter for the reason.
_WITHHELD = (":", *(f": {flag}" for flag in FLAG_LETTERS))
MISSING_WORDS = frozenset(_NOT_AVAILABLE + _DASHES + _INFINITIES + _SPREADSHEET_ERRORS + _WITHHELD)
"""In lower case. They are missing among numbers, dates and booleans, but may be levels among labels."""

TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}
"""What a column already known to be boolean may hold. Only `true` and `false` make a column boolean."""
YES_NO = ("yes", "no")
"""Labels that match in any case."""

PADDING = " \t\n\r\v\f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x200C)))


def tidy(text: str) -> str:
    """The form in which cells are compared."""
    return unicodedata.normalize("NFC", text.strip(PADDING))


def likeness(label: str) -> str:
    """Equal for labels that a reader would take for one: they differ in case, width, spacing or a final stop."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().rstrip(".,;。\0").split())


def is_missing(text: str) -> bool:
    return text in ALWAYS_MISSING or text.lower() in MISSING_WORDS


def as_text(value: bool | int | float | str) -> str:
    """A typed value as a text file would hold it."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return str(value)


def labeller(spelling: Spelling) -> Callable[[str], str | None]:
    """From tidy text to the label that is stored for it."""
    missing = {*ALWAYS_MISSING, *spelling.missing_words}

    def label(text: str) -> str | None:
        if text in missing:
            return None
        folded = text.casefold()
        return spelling.labels.get(folded, folded if spelling.fold_case else text)

    return label


def quoted(text: str) -> str:
    """A cell or line, short enough for a message."""
    return repr(text if len(text) <= 80 else text[:77] + "...")


def listed(texts: Iterable[str]) -> str:
    return ", ".join(map(quoted, texts))
