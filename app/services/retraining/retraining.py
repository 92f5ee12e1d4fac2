"""Retraining as long work: it is a training job that also holds a challenge, and may then move an alias."""

from dataclasses import replace
from functools import partial

import orjson
import sqlalchemy as sa
from pydantic import BaseModel

from app.errors import Invalid, Notice
from app.jobs.kinds import Attempt, JobFunction, JobKind, RowValues
from app.services import lifecycle, records
from app.services.context import Context
from app.services.datasets import datasets, names, parts
from app.services.datasets.datasets import ReadyDataset
from app.services.evaluation.stored_model import stored_model
from app.services.models import aliases, documents, registry
from app.services.models.registry import ReadyModel
from app.services.retraining.challenge import Champion, no_new_rows, run_challenge
from app.services.training import training
from app.spec.results import ModelReport
from app.spec.retraining import Challenge, RetrainRequest
from app.spec.training import TrainingSpec
from app.store.tables import models
from app.training.plan.metric import known_metric, reported_options

_TRIAL_SHARE = 0.5


class _Order(BaseModel):
    """What a retraining keeps in its model's row, beside the spec."""

    request: RetrainRequest
    champion: str
    caller: str
    n_moves: int | None
    """Of the alias, when it pointed to the champion."""


def submit(
    context: Context, ref: str, request: RetrainRequest, caller: str, idempotency: lifecycle.Idempotency | None
) -> str:
    if first := lifecycle.find_repeat(context, idempotency):
        return first
    model = registry.find_ready(context, ref)
    champion = registry.find_ready(context, _champion_ref(model, request.promote))
    report = documents.load_report(context, champion)
    _require_same_target(documents.load_report(context, model), report)
    if request.metric is not None:
        known_metric(request.metric, reported_options(report), "metric")
    dataset = names.find_id(context, request.dataset or _newest_dataset(context, model))
    if _adds_no_rows(context, dataset, champion):
        raise no_new_rows(champion.id)

    def order(connection: sa.Connection) -> RowValues:
        n_moves = None
        if request.promote:
            assert model.name is not None
            n_moves = aliases.pin(context, connection, model.name, request.promote, champion.id, caller)
        stored = _Order(request=request, champion=champion.id, caller=caller, n_moves=n_moves)
        return {"retraining": stored.model_dump_json()}

    return training.submit(context, _next_spec(context, model, dataset), idempotency, order)


def _champion_ref(model: ReadyModel, alias: str | None) -> str:
    if alias is None:
        return model.id
    if model.name is None:
        detail = f"The model {model.id} has no name, and so no aliases. Train it with a `name`, or leave out `promote`."
        raise Invalid("wrong_model_name", detail, field="promote")
    # Until there is a `prod`, callers of the bare name get its newest version.
    return model.name if alias == "prod" else f"{model.name}@{alias}"


def _require_same_target(report: ModelReport, of_champion: ModelReport) -> None:
    if report.spec.target != of_champion.spec.target:
        detail = f"The model predicts {report.spec.target!r}, and the alias's model {of_champion.spec.target!r}."
        raise Invalid("rows_differ", f"{detail} They cannot be compared.", field="promote")


def _newest_dataset(context: Context, model: ReadyModel) -> str:
    if newest := model.dataset and names.newest_version(context, model.dataset):
        return newest
    detail = f"Give `dataset`: neither that of {model.id} nor a later version of it is on this server."
    raise Invalid("no_dataset", detail, field="dataset")


def _adds_no_rows(context: Context, dataset: str, champion: ReadyModel) -> bool:
    """As after an append of nothing. The job would find that too, but would use up a version's number."""
    ready = datasets.find(context, dataset)
    return bool(ready and champion.dataset and parts.shared_rows(context, dataset, champion.dataset) == ready.n_rows)


def _next_spec(context: Context, model: ReadyModel, dataset: str) -> TrainingSpec:
    """The request as it was posted, so that whatever it left open is chosen again."""
    posted = orjson.loads(records.find(context, models, model.id, "request").request)
    if posted.get("split"):
        # The held-out rows may be the very ones that the model is retrained for.
        posted["split"]["refit"] = True
    return TrainingSpec.model_validate(posted | {"dataset": dataset})


def kind(context: Context) -> JobKind:
    """Every model's job: plain training, unless the model is a challenger."""
    plain = training.kind(context)

    def prepare(model: str) -> JobFunction:
        train = plain.prepare(model)
        row = records.find(context, models, model, "dataset", "request", "retraining")
        if row.retraining is None:
            return train
        order = _Order.model_validate_json(row.retraining)
        dataset = datasets.find_ready(context, row.dataset)
        spec = TrainingSpec.model_validate_json(row.request)
        return partial(_run, train, spec, order.request, _champion(context, order.champion, dataset), dataset)

    def complete(connection: sa.Connection, model: str, columns: RowValues) -> RowValues:
        if "challenge" in columns:
            columns = _settle(context, connection, model, columns)
        return plain.complete(connection, model, columns)

    return replace(plain, prepare=prepare, complete=complete)


def _champion(context: Context, ref: str, dataset: ReadyDataset) -> Champion:
    model = registry.find_ready(context, ref)
    query = sa.select(models.c.challenge).where(models.c.name == model.name, models.c.challenge.is_not(None))
    with context.database.read() as connection:
        earlier = list(map(Challenge.model_validate_json, connection.scalars(query)))
    return Champion(
        subject=stored_model(context, model, documents.load_report(context, model)),
        shared_rows=parts.shared_rows(context, dataset.id, model.dataset) if model.dataset else 0,
        earlier_tests=[each.n_new for each in earlier if each.champion == model.id and each.n_new],
    )


def _run(
    train: JobFunction,
    spec: TrainingSpec,
    request: RetrainRequest,
    champion: Champion,
    dataset: ReadyDataset,
    attempt: Attempt,
) -> RowValues:
    def during_trial(share: float, stage: str) -> None:
        attempt.progress(_TRIAL_SHARE * share, "testing")

    def afterwards(share: float, stage: str) -> None:
        attempt.progress(_TRIAL_SHARE + (1 - _TRIAL_SHARE) * share, stage)

    challenge, notices = run_challenge(spec, request, champion, dataset, replace(attempt, progress=during_trial))
    columns = train(replace(attempt, progress=afterwards))
    return documents.with_warnings(columns, notices) | {"challenge": challenge.model_dump_json()}


def _settle(context: Context, connection: sa.Connection, model: str, columns: RowValues) -> RowValues:
    """In the transaction that stores the model, so that the alias moves with it or not at all."""
    row = connection.execute(sa.select(models.c.name, models.c.retraining).filter_by(id=model)).one()
    order = _Order.model_validate_json(row.retraining)
    challenge = Challenge.model_validate_json(columns["challenge"])
    alias = order.request.promote
    notices = []
    if alias and _has_won(challenge, model, order.request):
        if aliases.count_moves(connection, row.name, alias) == order.n_moves:
            aliases.move(context, connection, row.name, alias, model, order.caller, _reason(challenge))
            challenge.promoted = True
        else:
            message = f"This version won, but {row.name}@{alias} was moved while it trained, and is left where it is."
            notices.append(Notice(code="alias_moved", message=message))
    elif challenge.better == challenge.champion:
        message = f"{_reason(challenge)} Callers of its name get the newest version, unless `prod` points to another."
        notices.append(Notice(code="worse_than_champion", message=message))
    return documents.with_warnings(columns, notices) | {"challenge": challenge.model_dump_json()}


def _has_won(challenge: Challenge, model: str, request: RetrainRequest) -> bool:
    if request.promote_if == "better":
        return challenge.better == model
    return challenge.ci is not None and challenge.better != challenge.champion


def _reason(challenge: Challenge) -> str:
    of_champion, own = challenge.values
    return (
        f"Retrained: {challenge.metric} is {own:.4g} on the latest {challenge.n:,} rows, "
        f"against the champion's {of_champion:.4g}."
    )
