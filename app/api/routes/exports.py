"""Models leaving as JSON or SQL, and coming back as JSON."""

from typing import Annotated, Literal

from fastapi import Query, Response
from starlette.responses import PlainTextResponse

from app.api.long_work import created
from app.api.responses import EncodedJson
from app.api.routes.models import ModelReply
from app.api.routing import AppContext, Ref, new_router
from app.scoring.sql.dialects import DialectName
from app.services.models import exports, registry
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


@router.post("/models/import", summary="Import an exported model", status_code=201, response_model=ModelReply)
def import_model(
    context: AppContext,
    export: exports.ModelExport,
    name: Annotated[Name | None, Query(description="In place of the export's.")] = None,
) -> Response:
    """It predicts as the original does. Its scores, and so its curves, stay behind."""
    return created(registry.show(context, exports.import_model(context, export, name)), "/models")
