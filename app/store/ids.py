"""Ids sort by age, so an id is also a list's cursor."""

import re
import secrets
import time

_CLOCK_DIGITS = 14


def new_id(prefix: str) -> str:
    return f"{prefix}_{time.time_ns() // 1000:0{_CLOCK_DIGITS}x}{secrets.token_hex(5)}"


def is_id(text: str) -> bool:
    return re.fullmatch("[a-z]+_[0-9a-f]{24}", text) is not None


def age_in_seconds(identifier: str) -> float:
    microseconds = int(identifier.partition("_")[2][:_CLOCK_DIGITS], 16)
    return time.time() - microseconds / 1e6
