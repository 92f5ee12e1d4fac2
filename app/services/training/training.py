"""Training as long work: checking a spec, queueing it, and storing the model."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import sqlalchemy as sa

from app.errors import BetahatError, Invalid
from app.jobs.kinds import JobFunction, JobKind, RowValues
from app.services import lifecycle, records
from app.services.context import Context
from app.services.datasets import datasets, names
from app.services.models.history import with_history_warnings
from app.services.models.registry import next_version
from app.services.training import job
from app.spec.training import TrainingSpec
from app.store.ids import new_id
from app.store.tables import models
from app.training.plan.review import check_spec

# About 4,000 columns. Checking a spec against a wider dataset in the server would keep predictions waiting.
_MAX_OUTLINE_LENGTH = 2**20


def submit(
    context: Context,
    spec: TrainingSpec,
    idempotency: lifecycle.Idempotency | None,
    more_columns: Callable[[sa.Connection], RowValues] = lambda _: {},
) -> str:
    """A spec whose dataset is still being read, or is very wide, is checked when its job starts."""
    if first := lifecycle.find_repeat(context, idempotency):
        return first
    if spec.dataset is None:
        detail = "Name the data: give `dataset`, or send a multipart `file` with `target`."
        raise Invalid("no_dataset", detail, field="dataset")
    dataset_id = names.find_id(context, spec.dataset)
    spec = spec.model_copy(update={"dataset": dataset_id})
    dataset = datasets.find(context, dataset_id)
    if dataset and len(dataset.outline) <= _MAX_OUTLINE_LENGTH:
        check_spec(spec, dataset.profile, job.job_budget(context.settings))
    # Only what was given is stored, since training tells a default from the same value asked for.
    columns = {"name": spec.name, "dataset": spec.dataset, "request": spec.model_dump_json(exclude_unset=True)}

    def new_row(connection: sa.Connection) -> RowValues:
        version = next_version(context, connection, spec.name)
        return {"id": new_id("mdl"), "version": version, **columns, **more_columns(connection)}

    return lifecycle.submit(context, models, new_row, spec.dataset, idempotency)


def submit_upload(context: Context, spec: TrainingSpec, dataset: str, idempotency: lifecycle.Idempotency | None) -> str:
    """Trains on an uploaded `dataset` in place of the spec's own, and deletes it unless a new model comes of it."""
    try:
        datasets.raise_if_failed(context, dataset)
        model = submit(context, spec.model_copy(update={"dataset": dataset}), idempotency)
    except BetahatError:
        with suppress(BetahatError):
            datasets.delete(context, dataset)
        raise
    if idempotency and records.find(context, models, model, "dataset").dataset != dataset:
        datasets.delete(context, dataset)
    return model


def kind(context: Context) -> JobKind:
    def prepare(model: str) -> JobFunction:
        row = records.find(context, models, model, "dataset", "request")
        datasets.raise_if_failed(context, row.dataset)
        spec = TrainingSpec.model_validate_json(row.request)
        return partial(job.run, spec, datasets.find_ready(context, row.dataset))

    # A new ready version changes what its name means, so caches must hear of it.
    return JobKind(models, "training", prepare, complete=with_history_warnings, transaction=context.changes.write)
