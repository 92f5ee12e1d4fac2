"""Datasets: upload, list, profile, rows, correlations, cancel and delete."""

from functools import partial
from typing import Annotated, Any, Literal

from fastapi import Depends, Path, Query, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from app.api.bodies import validate
from app.api.dataset_bodies import (
    APPEND_TO,
    DatasetOptions,
    DatasetRequest,
    may_be_json_object,
    read_json_request,
    reading_options,
)
from app.api.documentation import schema_of
from app.api.headers import media_type
from app.api.long_work import (
    DEFAULT_WAIT,
    IdempotencyKey,
    Page,
    PageQuery,
    Wait,
    Work,
    created,
    creation_replies,
    idempotency,
    settle,
)
from app.api.offloading import on_json, written_by
from app.api.responses import EncodedJson, Json
from app.api.routing import AppContext, new_router
from app.api.uploads import BINARY, Upload, form_schema, is_multipart, receive_upload
from app.errors import Notice
from app.services.context import Context
from app.services.datasets import adding, datasets, names
from app.services.records import Status
from app.spec.columns import ColumnProfile, Correlations

router = new_router("Datasets")


def _dataset_id(context: AppContext, id: Annotated[str, Path(description="Or a name, for its newest.")]) -> str:
    return names.find_id(context, id)


DatasetId = Annotated[str, Depends(_dataset_id)]


class DatasetSummary(Work):
    name: str | None
    sha256: str | None = Field(description="Of the bytes that were read.")
    n_bytes: int | None
    n_rows: int | None
    n_columns: int | None
    append_to: str | None = Field(None, description="The dataset whose rows come first. It may have been deleted.")


class Dataset(DatasetSummary):
    columns: list[ColumnProfile]
    n_profiled: int | None = Field(
        None,
        description="Set after a small append to a large table: quartiles, outliers, histograms and the counts of "
        "many levels are then of so many leading rows, and `n_unique` is an estimate.",
    )
    options: dict[str, Any] = Field(description="The reading options that were given.")
    read_as: dict[str, Any] | None = Field(description="Every reading option as finally used.")
    sheet_rows: dict[str, int | None] = Field(
        {},
        description="A spreadsheet's number for each row that follows skipped lines, or comes first without a header. "
        "Null ends a list that is too long.",
    )
    warnings: list[Notice]


_BODY = {
    "required": True,
    "content": {
        "application/json": {"schema": schema_of(DatasetRequest)},
        "multipart/form-data": {"schema": form_schema(name="The file's name by default.", append_to=APPEND_TO)},
        "application/octet-stream": {"schema": BINARY},
    },
}


@router.post("/datasets", summary="Upload a table", openapi_extra={"requestBody": _BODY}, **creation_replies(Dataset))
async def create_dataset(
    request: Request, context: AppContext, wait: Wait = DEFAULT_WAIT, idempotency_key: IdempotencyKey = None
) -> Response:
    """Delimited text (also gzip), Parquet, xlsx, JSON or JSON Lines. Reading options go in the form or the query."""
    async with receive_upload(request) as upload:
        wait = upload.wait(wait)
        dataset = await _add(context, request, upload, idempotency_key)
    return created(request, await settle(context, datasets.show, dataset, wait), "/datasets")


async def _add(context: Context, request: Request, upload: Upload, key: str | None) -> str:
    body = upload.require_file()
    read = None
    if not is_multipart(request) and may_be_json_object(upload):
        declared = media_type(request) == "application/json"
        read = await on_json(request, body.size, partial(read_json_request, upload, declared=declared))
    asked, file = read or (None, body)
    given = asked or validate(DatasetOptions, upload.options())
    options = reading_options(given)
    asked_for = options.model_dump() | given.model_dump(include={"append_to"}, exclude_none=True)
    once = idempotency(request, key, body.sha256, given.name, asked_for)
    if asked and asked.sample is not None:
        add = partial(adding.add_sample, context, asked.sample)
    elif asked and asked.log is not None:
        add = partial(adding.add_log, context, asked.log)
    elif asked and asked.from_ is not None:
        add = partial(adding.add_again, context, asked.from_, replace=asked.replace)
    else:
        add = partial(adding.add_file, context, file)
    return await run_in_threadpool(add, given.name, options, once, given.append_to)


@router.get("/datasets", summary="List datasets", response_model=Page[DatasetSummary])
def list_datasets(context: AppContext, paging: PageQuery, status: Status | None = None) -> Json:
    return Json(datasets.list_datasets(context, paging, status))


@router.get("/datasets/{id}", summary="Get a dataset's status and profile", response_model=Dataset)
async def get_dataset(context: AppContext, dataset: DatasetId, wait: Wait = 0) -> Response:
    return EncodedJson((await settle(context, datasets.show, dataset, wait)).json)


@router.get("/datasets/{id}/rows", summary="Get a page of rows", response_model=Page[dict[str, Any]])
async def get_rows(
    request: Request,
    context: AppContext,
    dataset: DatasetId,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 50,
    cursor: Annotated[int, Query(ge=0, le=10**15, description="The number of the first row, from 0.")] = 0,
) -> Response:
    """In file order, as typed."""
    ready = await run_in_threadpool(datasets.find_ready, context, dataset)
    return await written_by(
        request, context.tasks.documents, partial(datasets.write_rows, context.files, ready, cursor, limit)
    )


@router.get("/datasets/{id}/correlations", summary="Correlate the numeric columns", response_model=Correlations)
async def get_correlations(
    request: Request,
    context: AppContext,
    dataset: DatasetId,
    method: Literal["pearson", "spearman"] = "pearson",
    target: Annotated[str | None, Query(description="Also rank the other columns against this one.")] = None,
) -> Response:
    """Each pair uses the rows that have both values."""
    ready = await run_in_threadpool(datasets.find_ready, context, dataset)
    write = partial(datasets.write_correlations, context.files, ready, method, target)
    return await written_by(request, context.tasks.correlating, write)


@router.post("/datasets/{id}/cancel", summary="Stop reading a dataset", response_model=Dataset)
def cancel_dataset(context: AppContext, dataset: DatasetId) -> Response:
    """Does nothing to one that has finished."""
    return EncodedJson(datasets.cancel(context, dataset).json)


@router.delete("/datasets/{id}", summary="Delete a dataset", status_code=204, response_class=Response)
def delete_dataset(context: AppContext, dataset: DatasetId) -> None:
    """Its models keep predicting. While one is being trained on it, the reply is 409."""
    datasets.delete(context, dataset)
