"""Analyses as long work: checking a request, queueing it, and showing its result."""

import re
from functools import partial
from typing import Any, get_args

import orjson
import sqlalchemy as sa
from pydantic import TypeAdapter

from app.errors import Conflict
from app.jobs.kinds import JobFunction, JobKind
from app.services import lifecycle, records
from app.services.analyses import job
from app.services.context import Context
from app.services.datasets import datasets, names
from app.services.evaluation.stored_model import stored_model
from app.services.models import documents, registry
from app.services.models.scores import locate_scores
from app.services.training.job import job_budget
from app.spec.analyses import AnalysisRequest, DriftRequest, EvaluationRequest, ImportanceRequest, SegmentsRequest
from app.spec.analysis_results import DrawableResult
from app.store.ids import new_id
from app.store.tables import analyses

_SHOWN = ("model", "type", "dataset")
_REQUEST: TypeAdapter[AnalysisRequest] = TypeAdapter(AnalysisRequest)
_RESULTS = {result.model_fields["type"].default: result for result in get_args(DrawableResult)}


def submit(context: Context, ref: str, request: AnalysisRequest, idempotency: lifecycle.Idempotency | None) -> str:
    if first := lifecycle.find_repeat(context, idempotency):
        return first
    model = registry.find_ready(context, ref)
    if other := getattr(request, "dataset", None):
        request = request.model_copy(update={"dataset": names.find_id(context, other)})
    subject = _subject(context, model, request)
    job.check(request, subject, job_budget(context.settings))
    dataset = getattr(request, "dataset", None) or _scored_dataset(context, model, request)
    columns = {"model": model.id, "type": request.type, "dataset": dataset, "request": request.model_dump_json()}
    try:
        return lifecycle.submit(context, analyses, lambda _: {"id": new_id("anl"), **columns}, dataset, idempotency)
    except sa.exc.IntegrityError:
        # The model was deleted meanwhile.
        raise records.not_found("model", ref) from None


def kind(context: Context) -> JobKind:
    def prepare(analysis: str) -> JobFunction:
        row = records.find(context, analyses, analysis, "model", "dataset", "request")
        datasets.raise_if_failed(context, row.dataset)
        request = _REQUEST.validate_json(row.request)
        subject = _subject(context, registry.find_ready(context, row.model), request)
        dataset = datasets.find_ready(context, row.dataset)
        return partial(job.run, request, subject, dataset, datasets.name_of(context, row.dataset))

    return JobKind(analyses, "training", prepare)


def _subject(context: Context, model: registry.ReadyModel, request: AnalysisRequest) -> job.AnalysedModel:
    stored = stored_model(context, model, documents.load_report(context, model))
    on_other_rows = isinstance(request, EvaluationRequest | ImportanceRequest) and request.dataset is not None
    by_deciles = isinstance(request, DriftRequest) and bool(stored.model.distributions)
    data = None
    if not on_other_rows and not by_deciles:
        data = _find_data(context, _scored_dataset(context, model, request), request.type)
    if isinstance(request, SegmentsRequest) and request.on:
        stored.scores[request.on] = locate_scores(context, model, request.on)[1]
    return job.AnalysedModel(**vars(stored), data=data)


def _scored_dataset(context: Context, model: registry.ReadyModel, request: AnalysisRequest) -> str | None:
    """The model's own, unless the request is about the rows of an evaluation."""
    if isinstance(request, SegmentsRequest) and request.on:
        return locate_scores(context, model, request.on)[0]
    return model.dataset


def _find_data(context: Context, dataset: str | None, analysis: str) -> datasets.ReadyDataset:
    if found := datasets.find_if_kept(context, dataset):
        return found
    fate = f"its dataset {dataset} has been deleted" if dataset else "it was imported without them"
    detail = f"The analysis {analysis!r} needs the model's rows, and {fate}. Train it again here."
    raise Conflict("no_training_rows", detail)


def _fields(row: records.Record) -> dict[str, Any]:
    stored = {"request": orjson.Fragment(row.request), "result": orjson.Fragment(row.result or "null")}
    return records.fields(row, *_SHOWN) | stored


def find_id(context: Context, ref: str) -> str:
    """A model's ref means its newest analysis. An id is taken as it is."""
    if re.fullmatch("anl_[0-9a-f]*", ref):
        return ref
    newest = sa.select(sa.func.max(analyses.c.id)).where(analyses.c.model == registry.find_id(context, ref))
    with context.database.read() as connection:
        if found := connection.scalar(newest):
            return found
    raise records.not_found("analysis of", ref)


def show(context: Context, analysis: str) -> records.View:
    row = records.find(context, analyses, analysis, *_SHOWN, "request", "result")
    return records.view(_fields(row))


def list_analyses(context: Context, ref: str, paging: records.Paging) -> dict[str, Any]:
    query = records.select(analyses, *_SHOWN, "request", "result").filter_by(model=registry.find_id(context, ref))
    return records.page(context, query, paging, _fields)


def drawable_results(context: Context, model: registry.ReadyModel, analysis: str | None) -> dict[str, DrawableResult]:
    """By type: the newest result of each, or only that of `analysis`."""
    of_model = analyses.c.model == model.id
    with context.database.read() as connection:
        if analysis is None:
            newest = sa.select(sa.func.max(analyses.c.id)).where(of_model, analyses.c.status == "ready")
            wanted: sa.ColumnElement[bool] = analyses.c.id.in_(newest.group_by(analyses.c.type))
        else:
            wanted = analyses.c.id == analysis
        rows = connection.execute(records.select(analyses, "type", "result").where(of_model, wanted)).all()
    if analysis is not None:
        if not rows:
            raise records.not_found("analysis of this model with the id", analysis)
        records.require_ready("analysis", rows[0])
    return {row.type: _RESULTS[row.type].model_validate_json(row.result) for row in rows if row.type in _RESULTS}


def cancel(context: Context, analysis: str) -> records.View:
    lifecycle.cancel(context, analyses, analysis)
    return show(context, analysis)


def delete(context: Context, analysis: str) -> None:
    records.find(context, analyses, analysis)
    with context.database.write() as connection:
        lifecycle.remove(connection, analyses, analysis)
    lifecycle.discard_files(context, [analysis])
