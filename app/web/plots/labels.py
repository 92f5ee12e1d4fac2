"""Users' names and numbers, made to fit a picture."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from app.features.encoding import spell
from app.spec.base import Label

SEPARATED_FROM = 10_000
"""Thousands are separated only from here, so that a year stays a year."""


def text(label: Label, limit: int = 28) -> str:
    """On one line, without the control characters that XML forbids, and cut in the middle to keep both ends."""
    shown = "".join(character if character.isprintable() else " " for character in spell(label))
    return shown if len(shown) <= limit else f"{shown[: limit // 2]}…{shown[-((limit - 1) // 2) :]}"


def distinct(labels: Sequence[Label], limit: int) -> list[str]:
    """As `text`, but labels that would then look alike keep the part in which they differ."""
    whole = [spell(label) for label in labels]
    alike = defaultdict(set)
    for name in whole:
        alike[text(name, limit)].add(name)
    shown: dict[str, str] = {}
    for cut, names in alike.items():
        shown |= dict.fromkeys(names, cut) if len(names) == 1 else _told_apart(sorted(names), limit)
    return [shown[name] for name in whole]


def _told_apart(names: list[str], limit: int) -> dict[str, str]:
    """`names` are sorted, so the first and the last share no more than all do."""
    kept = limit // 3
    shared = next(
        (place for place, (a, b) in enumerate(zip(names[0], names[-1], strict=False)) if a != b), len(names[0])
    )
    start = max(shared - kept // 2, kept)
    end = start + limit - kept - 2
    parts = [text(f"{name[:kept]}…{name[start:end]}{'…' if name[end:] else ''}", limit) for name in names]
    if len(set(parts)) < len(parts):
        parts = [f"{text(part, limit - 3)} #{place}" for place, part in enumerate(parts, 1)]
    return dict(zip(names, parts, strict=True))


def ratio(value: float | None) -> str:
    """Near 1, with the digits that show how far from it it is."""
    distance = 0 if value is None else round(abs(value - 1), 12)
    return f"{value:.{1 - math.floor(math.log10(distance))}f}" if 0 < distance < 0.01 else number(value, 4)


def number(value: float | None, digits: int = 3) -> str:
    if value is None or not np.isfinite(value):
        return "undefined"
    whole = ",.0f" if abs(value) >= SEPARATED_FROM - 0.5 else ".0f"
    shown = format(value + 0.0, whole if 10**digits - 0.5 <= abs(value) < 1e9 else f".{digits}g")
    return shown.replace("e-0", "e-").replace("e+0", "e+").replace("-", "−")
