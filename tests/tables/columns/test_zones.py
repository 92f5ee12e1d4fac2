from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from app.tables.columns.zones import in_utc, offset_changes, on_the_clock


@pytest.mark.parametrize("name", ["America/St_Johns", "Australia/Lord_Howe", "Asia/Kolkata"])
def test_clock_times_and_changes_agree_with_zoneinfo(name):
    zone = ZoneInfo(name)
    changes = offset_changes(name)[-200:-1]
    seconds = np.array([change.at + step for change in changes for step in (-1, 0, 5000)])
    offsets = [datetime.fromtimestamp(second, zone).utcoffset().total_seconds() for second in seconds.tolist()]
    assert (on_the_clock(seconds * 10**6, name) // 10**6 - seconds).tolist() == offsets
    assert [(change.before, change.after) for change in changes] == list(zip(offsets[::3], offsets[1::3], strict=True))
    placed = [datetime.fromtimestamp(second, UTC).replace(tzinfo=zone).timestamp() for second in seconds.tolist()]
    assert (in_utc(seconds * 10**6, name) // 10**6).tolist() == placed
