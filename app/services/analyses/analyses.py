"""Analyses as long work: checking a request, queueing it, and showing its result."""

from functools import partial
from typing import Any

import orjson
import sqlalchemy as sa
from pydantic import TypeAdapter

from app.errors import Conflict, NotFound
from app.jobs.kinds import JobFunction, JobKind
from app.services import work
from app.services.analyses import job as analysing
from app.services.context import Context
from app.services.datasets import datasets
from app.services.models import models
from app.services.models.scores import locate_scores
from app.services.training import job as fitting
from app.spec.analyses import AnalysisRequest, EvaluationRequest, ImportanceRequest
from app.store.ids import new_id
from app.store.tables import analyses

_SHOWN = ("model", "type", "dataset")
_REQUEST: TypeAdapter[AnalysisRequest] = TypeAdapter(AnalysisRequest)


def submit(context: Context, ref: str, request: AnalysisRequest, idempotency: work.Idempotency | None) -> str:
    if first := work.repeated(context, idempotency):
        return first
    model = models.find_ready(context, ref)
    subject = _subject(context, model, request)
    analysing.check(request, subject, fitting.budget(context.settings))
    dataset = getattr(request, "dataset", None) or model.dataset
    columns = {"model": model.id, "type": request.type, "dataset": dataset, "request": request.model_dump_json()}

    def create(connection: sa.Connection) -> str:
        analysis = new_id("anl")
        work.add(context, connection, analyses, dataset, id=analysis, **columns)
        return analysis

    try:
        return work.submit(context, idempotency, create)
    except sa.exc.IntegrityError:
        # The model was deleted meanwhile.
        raise work.not_found("model", ref) from None


def kind(context: Context) -> JobKind:
    def prepare(analysis: str) -> JobFunction:
        row = _row(context, analysis, "model", "dataset", "request")
        if error := datasets.failure(context, row.dataset):
            raise error
        request = _REQUEST.validate_json(row.request)
        subject = _subject(context, models.find_ready(context, row.model), request)
        return partial(analysing.run, request, subject, datasets.find_ready(context, row.dataset))

    return JobKind(analyses, "training", prepare)


def _subject(context: Context, model: models.ReadyModel, request: AnalysisRequest) -> analysing.AnalysedModel:
    on_other_rows = isinstance(request, EvaluationRequest | ImportanceRequest) and request.dataset is not None
    training = None if on_other_rows else _training_data(context, model, request.type)
    scores = {on: locate_scores(context, model, on)[1] for on in model.scored}
    report = models.load_report(context, model)
    return analysing.AnalysedModel(model.id, models.load_scoring_model(context, model), report, training, scores)


def _training_data(context: Context, model: models.ReadyModel, analysis: str) -> datasets.ReadyDataset:
    try:
        return datasets.find_ready(context, model.dataset or "")
    except NotFound:
        fate = f"its dataset {model.dataset} has been deleted" if model.dataset else "it was imported without them"
        detail = f"The analysis {analysis!r} needs the model's training rows, and {fate}. Train it again here."
        raise Conflict("no_training_rows", detail) from None


def _row(context: Context, analysis: str, *columns: str) -> work.Row:
    with context.database.read() as connection:
        row = connection.execute(work.head(analyses, *columns).where(analyses.c.id == analysis)).first()
    if row is None:
        raise work.not_found("analysis", analysis)
    return row


def _view(row: work.Row) -> work.View:
    documents = {"request": orjson.Fragment(row.request), "result": orjson.Fragment(row.result or "null")}
    return work.view(work.fields(row, *_SHOWN) | documents)


def show(context: Context, analysis: str) -> work.View:
    return _view(_row(context, analysis, *_SHOWN, "request", "result"))


def list_analyses(context: Context, ref: str, paging: work.Paging) -> dict[str, Any]:
    query = work.head(analyses, *_SHOWN, "request", "result").where(analyses.c.model == models.find_id(context, ref))
    return work.page(context, query, paging, _view)


def cancel(context: Context, analysis: str) -> work.View:
    work.cancel(context, analyses, analysis)
    return show(context, analysis)


def delete(context: Context, analysis: str) -> None:
    _row(context, analysis)
    with context.database.write() as connection:
        work.remove(connection, analyses, analysis)
    work.forget(context, [analysis])
