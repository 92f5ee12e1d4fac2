"""The ways people write a number."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Mark = Literal[".", ","]
"""A decimal mark."""
OTHER_MARK: dict[Mark, Mark] = {".": ",", ",": "."}
FLAG_LETTERS = "bcdefnpruz"
"""What Eurostat and others put beside a figure, as in `125 b`: break, confidential, estimated and so on."""
FLAGGED = "flag"
"""Stands for the unit of a number that has such letters."""
CLOCK = "h:mm:ss"
"""Stands for the unit of a duration or a time of day, which is stored as seconds."""

_CLOCK = re.compile(r"[-+]?[0-9]{1,4}:[0-5][0-9]:[0-5][0-9](?:[.,][0-9]+)?")
_SYMBOL = r"(?:US|AU|CA|NZ|HK|[ACRS])?\$|[€£¥₹₩₽₺₪₫฿₴₦₱]"
_CURRENCY = rf"{_SYMBOL}|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN|BRL|kr\.?|zł|Kč|Rs\.?"
# A one-letter unit needs a space before it, since 5G and 10m are as likely to be labels.
_MEASURE = r"[%‰]|°[CF]?|[mk]g|lbs?|oz|[mck]m|ft|mi|m[lL]|k?m[²³]|sq ?ft|km/h|mph|kWh?|ms|sec|min|hrs?|(?<= )[gmlLsht]"
_NUMERAL = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])?(?:(?P<before>{_CURRENCY}) ?(?P<inner>[-+(])?)?"
    r"(?P<digits>[0-9](?:[0-9.,' ]*[0-9])?\.?|[.,][0-9]+)(?P<exponent>[eE][-+]?[0-9]{1,3})?"
    rf"(?P<trailing>-)?(?: ?(?P<after>{_CURRENCY}|{_MEASURE})| (?P<flags>[{FLAG_LETTERS}]{{1,3}}))?(?P<close>\))?"
)
# Ungrouped, grouped in threes, or grouped the Indian way (12,34,567).
_DIGITS = {
    mark: re.compile(
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?P<gap>[{other}' ])[0-9]{{3}}(?:(?P=gap)[0-9]{{3}})*"
        rf"|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}(?![,0-9]))(?:[{mark}][0-9]*)?"
    )
    for mark, other in OTHER_MARK.items()
}
_TO_ASCII = str.maketrans("−–\xa0\u202f\u2009’", "--   '")
_CURRENCY_SYMBOL = re.compile(_SYMBOL)


class Numeral(NamedTuple):
    plain: dict[Mark, str]
    """What `float` can read, for each decimal mark under which the text is a number. No digit is added or lost."""
    unit: str | None

    @property
    def ambiguous(self) -> bool:
        return len(set(self.plain.values())) > 1

    def value(self, preferred: Mark) -> float:
        number = float(self.plain.get(preferred) or self.plain[OTHER_MARK[preferred]])
        return float(seconds_of(np.array(number))) if self.unit == CLOCK else number


def seconds_of(hmmss: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of times without their colons, as 13243 is 1:32:43."""
    hmm, seconds = np.divmod(np.abs(hmmss), 100)
    hours, minutes = np.divmod(hmm, 100)
    return np.round(np.sign(hmmss) * (3600 * hours + 60 * minutes + seconds), 6)


def read_numeral(text: str) -> Numeral | None:
    if _CLOCK.fullmatch(text):
        return Numeral(dict.fromkeys(OTHER_MARK, text.replace(":", "").replace(",", ".").lstrip("+")), CLOCK)
    match = _NUMERAL.fullmatch(text if text.isascii() else text.translate(_TO_ASCII))
    if match is None or (match["before"] and match["after"]):
        return None
    signs = [sign for sign in match.group("open", "sign", "inner", "trailing") if sign]
    if len(signs) > 1 or ("(" in signs) != bool(match["close"]):
        return None
    sign = "-" if signs and signs != ["+"] else ""
    digits = match["digits"]
    plain = {
        mark: sign + re.sub(f"[^0-9{mark}]", "", digits).replace(",", ".") + (match["exponent"] or "")
        for mark, pattern in _DIGITS.items()
        if pattern.fullmatch(digits) and digits.count(mark) <= 1
    }
    unit = FLAGGED if match["flags"] else match["before"] or match["after"]
    return Numeral(plain, unit) if plain else None


def read_shape(shape: str) -> Numeral | None:
    """Of a text with nines for its digits. Whether minutes and seconds are below 60 is for the caller to check."""
    return read_numeral(shape.replace(":9", ":5"))


def with_other_mark(text: str, mark: Mark) -> str:
    """1,234.5 for 1.234,5, and the reverse. What is not a number under `mark` stays as it is."""
    numeral = read_numeral(text.strip())
    if numeral is None or mark not in numeral.plain:
        return text
    if numeral.unit == CLOCK:
        return text.replace(mark, OTHER_MARK[mark])
    return re.sub("[.,](?=[0-9])|(?<=[0-9])[.,]", lambda found: "," if found[0] == "." else ".", text)


def unit_fits(written: str | None, unit: str | None) -> bool:
    """Whether a number written with one unit belongs in a column that has another."""
    return written is None or written == unit or (unit is None and is_currency_symbol(written))


def is_currency_symbol(unit: str) -> bool:
    return bool(_CURRENCY_SYMBOL.fullmatch(unit))


def numbers_among(words: Iterable[str], mark: Mark) -> list[float]:
    """The numbers, such as -999, among the words that mean a missing value."""
    return [numeral.value(mark) for numeral in map(read_numeral, words) if numeral]
