"""The number or the date that a person would write to part two values."""

import math

import numpy as np

_SINGLE_PRECISION = 1e-7
_MILLISECONDS_A_DAY = 86_400_000
_CALENDAR_UNITS = ("10Y", "Y", "6M", "3M", "M", "D", "12h", "6h", "h", "15m", "m", "s", "ms")


def round_number(low: float, high: float) -> float:
    """At least `low`, and below `high`: a multiple of the largest of 100, 50, 10, 5, 1, 0.5 and so on."""
    # A 32-bit 0.4 is read as 0.40000001, and an edge at 0.4 would part it from the 0.4 that a request sends.
    high -= min(_SINGLE_PRECISION * abs(high), (high - low) / 2)
    if low <= 0 < high:
        return 0.0
    largest = math.floor(math.log10(max(abs(low), abs(high))))
    for exponent in range(largest, max(largest - 16, -300), -1):
        for unit in 5, 1:
            # A whole number and an exponent give 0.3, where 3 × 0.1 would not.
            middle = round((low / 2 + high / 2) / (unit * 10.0**exponent))
            for multiple in middle, middle - 1:
                if low <= (edge := float(f"{multiple * unit}e{exponent}")) < high:
                    return edge
    return low


def round_date(low: float, high: float, *, whole_days: bool) -> float:
    """Likewise, in days since 1970: where a year, a month or a day begins. Among whole days, the last day before."""
    # A step includes its upper edge, so it is 31 December that parts two years.
    lead = int(whole_days)
    first, last = (np.datetime64(round((days + lead) * _MILLISECONDS_A_DAY), "ms") for days in (low, high))
    for unit in _CALENDAR_UNITS:
        start = (last - np.timedelta64(1, "ms")).astype(f"M8[{unit}]").astype("M8[ms]")
        if start >= first:
            return int(start.astype(np.int64)) / _MILLISECONDS_A_DAY - lead
    return low
