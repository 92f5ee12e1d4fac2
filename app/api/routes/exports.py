"""Models leaving as JSON or SQL, and coming back as JSON."""

import hashlib
from functools import partial
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.responses import PlainTextResponse

from app.api.bodies import parse_as, read_body
from app.api.documentation import json_body
from app.api.long_work import IdempotencyKey, created, idempotency
from app.api.offloading import on_json
from app.api.responses import EncodedJson
from app.api.routes.models import ModelReply
from app.api.routing import AppContext, Ref, new_router
from app.jobs.kinds import RowValues
from app.scoring.sql.dialects import DialectName
from app.services.models import exports, registry
from app.settings import Settings
from app.spec.training import Name

router = new_router("Models")


@router.get(
    "/models/{ref}/export",
    summary="Export a model as JSON or SQL",
    response_model=exports.ModelExport,
    responses={200: {"content": {"text/plain": {"schema": {"type": "string"}, "example": "SELECT … AS prediction"}}}},
)
def export_model(
    context: AppContext,
    ref: Ref,
    format: Literal["json", "sql"] = "json",
    dialect: DialectName = "postgres",
    table: Annotated[str, Query(min_length=1, description="The table or view that the SQL reads.")] = "input",
    keep: Annotated[list[str], Query(description="Columns for the SQL to pass through.")] = [],  # noqa: B006
) -> Response:
    """JSON is complete, and `POST /models/import` takes it. SQL is one SELECT, preprocessing included."""
    if format == "json":
        return EncodedJson(exports.as_json(context, ref))
    return PlainTextResponse(exports.as_sql(context, ref, dialect, table, keep))


@router.post(
    "/models/import",
    summary="Import an exported model",
    status_code=201,
    response_model=ModelReply,
    openapi_extra=json_body(exports.ModelExport),
)
async def import_model(
    request: Request,
    context: AppContext,
    name: Annotated[Name | None, Query(description="In place of the export's.")] = None,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """It predicts as the original does. Its scores, and so its curves, stay behind."""
    body = await read_body(request, context.settings)
    columns = await on_json(request, len(body), partial(_checked, body, name, context.settings))
    digest = await run_in_threadpool(hashlib.sha256, body)
    once = idempotency(request, idempotency_key, digest.hexdigest(), name)
    model = await run_in_threadpool(exports.store_import, context, columns, once)
    return created(request, await run_in_threadpool(registry.show, context, model), "/models")


def _checked(body: bytes, name: str | None, settings: Settings) -> RowValues:
    return exports.check_import(parse_as(exports.ModelExport, body, settings), name, settings.max_terms)
