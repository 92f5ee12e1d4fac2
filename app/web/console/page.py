"""The console's page and its files. None of them holds any data."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import get_args

from app.compute.losses import LOSSES
from app.spec.columns import ColumnType
from app.spec.training import SolverType
from app.tables.samples import SAMPLES
from app.training.models.kinds import KINDS
from app.web.names import NAMES, ROW_SETS
from app.web.templates import template

# Pictures are fetched with the key and shown as blobs. Without a trusted type, no string can become markup.
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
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
        losses=list(LOSSES),
        solvers=[solver for solver in get_args(SolverType) if solver != "auto"],
    )


@cache
def assets() -> dict[str, Asset]:
    folder = Path(__file__).with_name("static")
    return {
        file.relative_to(folder).as_posix(): Asset(file.read_bytes(), _MEDIA_TYPES[file.suffix])
        for file in folder.rglob("*")
        if file.suffix in _MEDIA_TYPES
    }
