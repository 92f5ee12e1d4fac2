"""The console's page and its files. None of them holds any data."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import get_args

import numpy as np
from pydantic import BaseModel

from app.compute.losses import LOSSES, Loss, make_loss
from app.spec.analysis_results import DrawableResult
from app.spec.columns import ColumnType
from app.spec.training import SolverType, TrainingSpec
from app.tables.samples import SAMPLES
from app.training.data.target import MAX_CLASSES
from app.training.models.kinds import KINDS
from app.web.names import NAMES, ROW_SETS
from app.web.templates import template

# Pictures are fetched with the key and shown as blobs. Without a trusted type, no string can become markup.
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_RANGES = {"negative": -1.0, "zero": 0.0, "above-one": 2.0}
"""A value from each range in which a target may be beyond a loss."""
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


@dataclass(frozen=True)
class Asset:
    content: bytes
    media_type: str


@cache
def page() -> str:
    return template("console/console.html").render(
        samples=list(SAMPLES),
        column_types=get_args(ColumnType),
        kinds={name: kind.title for name, kind in KINDS.items()},
        names=NAMES,
        row_sets=list(ROW_SETS.items()),
        losses=list(LOSSES.values()),
        ranges_beyond=_ranges_beyond,
        max_classes=MAX_CLASSES,
        analyses=[result.model_fields["type"].default for result in get_args(DrawableResult)],
        spec_fields=list(_paths(TrainingSpec)),
        solvers=[solver for solver in get_args(SolverType) if solver != "auto"],
    )


def _ranges_beyond(loss: type[Loss]) -> list[str]:
    domain = make_loss(loss.name).domain
    return [name for name, value in _RANGES.items() if domain.excludes(np.array([value]))[0]]


def _paths(model: type[BaseModel]) -> Iterator[str]:
    """Of its fields, and of those within them."""
    for attribute, field in model.model_fields.items():
        name = field.alias or attribute
        yield name
        for part in (field.annotation, *get_args(field.annotation)):
            if isinstance(part, type) and issubclass(part, BaseModel):
                yield from (f"{name}.{inner}" for inner in _paths(part))


@cache
def assets() -> dict[str, Asset]:
    folder = Path(__file__).with_name("static")
    return {
        file.relative_to(folder).as_posix(): Asset(file.read_bytes(), _MEDIA_TYPES[file.suffix])
        for file in folder.rglob("*")
        if file.suffix in _MEDIA_TYPES
    }
