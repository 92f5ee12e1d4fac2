"""A table of the report, with its cells as text."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    head: list[str]
    rows: list[list[str]]
    labels: int = 1
    """How many of the first columns are words rather than numbers."""
