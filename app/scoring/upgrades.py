"""Brings a model saved in an earlier format up to the present one, as it is loaded or imported.

To change the format, raise `Model.format_version` and append a step. What is stored is never rewritten.
The report has no steps: it is served as it was stored, so it may only gain fields that have a default.
"""

from collections.abc import Callable
from typing import Any

UPGRADES: list[Callable[[dict[str, Any]], dict[str, Any]]] = []
"""The first takes a model's JSON from format 1 to format 2, and so on."""


def upgrade(document: Any) -> Any:
    """Anything but a model of an earlier format is left for validation to judge."""
    version = document.get("format_version") if isinstance(document, dict) else None
    if not isinstance(version, int) or version < 1:
        return document
    for reached, step in enumerate(UPGRADES[version - 1 :], version + 1):
        try:
            document = step(document) | {"format_version": reached}
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"This is not a model of format {version}") from error
    return document
