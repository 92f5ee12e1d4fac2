"""Between UTC and the clocks of a time zone. Times are microseconds since 1970."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from app.spec.columns import Spelling
from app.tables.columns.dates import MICROSECONDS_A_DAY

Times = NDArray[np.int64]
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
# Python's calendar ends just beyond these.
_EARLIEST, _LATEST = ((datetime(year, 6, 1) - _EPOCH) // _MICROSECOND for year in (1, 9999))


def on_the_clock(utc: Times, timezone: str) -> Times:
    zone = ZoneInfo(timezone)
    return utc + _offsets(utc, lambda moment: moment.replace(tzinfo=UTC).astimezone(zone))


def in_utc(on_clock: Times, timezone: str) -> Times:
    """A time that the clocks show twice is the earlier of the two."""
    zone = ZoneInfo(timezone)
    return on_clock - _offsets(on_clock, lambda moment: moment.replace(tzinfo=zone))


def as_trained(times: Times, zoned: NDArray[np.bool_], spelling: Spelling) -> Times:
    """Times in UTC if the model's were written with a zone, and otherwise by the clock. `zoned` ones are in UTC."""
    if spelling.timezone is None:
        return times
    if spelling.zone:
        return np.where(zoned, times, in_utc(times, spelling.timezone))
    return np.where(zoned, on_the_clock(times, spelling.timezone), times)


class OffsetChange(NamedTuple):
    """All in seconds."""

    at: int
    before: int
    after: int


@lru_cache(16)
def offset_changes(timezone: str) -> list[OffsetChange]:
    """From 1900. The last is no change, but the end of the list in 2100."""

    def offsets(seconds: Times) -> Times:
        zone = ZoneInfo(timezone)
        return _look_up(seconds * 10**6, lambda moment: moment.replace(tzinfo=UTC).astimezone(zone)) // 10**6

    days = np.arange("1900-01-01", "2100-01-02", dtype="M8[D]").astype("M8[s]").astype(np.int64)
    daily = offsets(days)
    changed = np.flatnonzero(np.diff(daily))
    low, high = days[changed], days[changed + 1]
    while (high - low > 1).any():
        middle = (low + high) // 2
        unchanged = offsets(middle) == daily[changed]
        low, high = np.where(unchanged, middle, low), np.where(unchanged, high, middle)
    changes = map(OffsetChange, high.tolist(), daily[changed].tolist(), daily[changed + 1].tolist())
    return [*changes, OffsetChange(int(days[-1]), int(daily[-1]), int(daily[-1]))]


def _offsets(times: Times, placed: Callable[[datetime], datetime]) -> Times:
    """Looked up once for each day, and time by time only on the days when the clocks change."""
    days, day_of_time = np.unique(times // MICROSECONDS_A_DAY, return_inverse=True)
    at_start = _look_up(days * MICROSECONDS_A_DAY, placed)
    changing = (at_start != _look_up((days + 1) * MICROSECONDS_A_DAY, placed))[day_of_time]
    offsets = at_start[day_of_time]
    offsets[changing] = _look_up(times[changing], placed)
    return offsets


def _look_up(times: Times, placed: Callable[[datetime], datetime]) -> Times:
    clipped = np.clip(times, _EARLIEST, _LATEST).tolist()
    offsets = (placed(_EPOCH + time * _MICROSECOND).utcoffset() or timedelta() for time in clipped)
    return np.array([offset // _MICROSECOND for offset in offsets], np.int64)
