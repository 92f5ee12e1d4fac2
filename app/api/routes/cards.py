"""Rating tables and scorecards."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from app.api.headers import wants_csv
from app.api.offloading import context_of, written_by
from app.api.responses import EncodedJson
from app.api.routing import AppContext, Ref, new_router
from app.scoring.requests.csv_text import csv_bytes
from app.services.evaluation.cards import prepare_rating_table, prepare_scorecard
from app.spec.cards import PointsItem, RatingTable, Relativity, Scorecard

router = new_router("Models")

_ALSO_CSV: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {"schema": {"type": "string"}}}}}
_BASE = "(base)"
Tabulate = Callable[[], RatingTable | Scorecard]


@router.get(
    "/models/{ref}/rating-table", summary="Get the relativities", response_model=RatingTable, responses=_ALSO_CSV
)
async def get_rating_table(request: Request, context: AppContext, ref: Ref) -> Response:
    """For a log link of labels and steps. `Accept: text/csv` gives CSV, with `base` in its first row."""
    with context.scratch.folder() as scratch:
        return await _reply(request, await run_in_threadpool(prepare_rating_table, context, ref, scratch))


@router.get("/models/{ref}/scorecard", summary="Get the points", response_model=Scorecard, responses=_ALSO_CSV)
async def get_scorecard(request: Request, context: AppContext, ref: Ref) -> Response:
    """For a model that was trained with `scorecard`. `Accept: text/csv` gives CSV, with `base` in its first row."""
    return await _reply(request, await run_in_threadpool(prepare_scorecard, context, ref))


async def _reply(request: Request, tabulate: Tabulate) -> Response:
    """A label may have millions of levels."""
    write, media_type = (_write_csv, "text/csv") if wants_csv(request) else (_write_json, EncodedJson.media_type)
    return await written_by(request, context_of(request).tasks.documents, partial(write, tabulate), media_type)


def _write_json(tabulate: Tabulate, reply: Path) -> None:
    reply.write_bytes(tabulate().model_dump_json().encode())


def _write_csv(tabulate: Tabulate, reply: Path) -> None:
    table = tabulate()
    item, figure = (PointsItem, "points") if isinstance(table, Scorecard) else (Relativity, "relativity")
    base = dict.fromkeys(item.model_fields) | {"term": _BASE, figure: table.base}
    reply.write_bytes(csv_bytes([base, base.values(), *(vars(each).values() for each in table.items)]))
