"""Use cases without a server. Jobs run only when a test says so, and in its own process."""

import hashlib
from dataclasses import replace

import orjson
import pytest

from app.errors import BetahatError
from app.jobs import queue
from app.jobs.supervisor import Supervisor
from app.services.analyses import analyses
from app.services.context import open_context
from app.services.datasets import adding, datasets
from app.services.models import exports
from app.services.training import training
from app.settings import Settings
from app.spec.reading import ReadOptions
from app.spec.training import TrainingSpec

# y is 1 + 2x, give or take 0.5. The errors sum to 0 at each x, so least squares finds that line exactly.
LINE = "x,y\n" + "".join(f"{x},{1 + 2 * x + error}\n" for x in range(15) for error in (-0.5, 0.5))
on_sqlite_only = pytest.mark.parametrize("engine_name", ["sqlite"])
"""For tests that the database has no bearing on."""


def open_in(folder, database_url=None, **settings):
    """The environment's own database, storage and key are never used."""
    return open_context(
        Settings(data_dir=folder, database_url=database_url, storage_url=None, api_key=None, **settings)
    )


class ThisProcess:
    """In place of a pool of children, which takes seconds to warm up."""

    def run(self, call, threads, watch):
        return call(watch)


def run_jobs(context):
    kinds = {kind.table.name: kind for kind in (datasets.kind(context), training.kind(context), analyses.kind(context))}
    here = replace(context, children=dict.fromkeys(context.children, ThisProcess()))
    clock = context.database.clock
    while True:
        with context.database.write() as connection:
            claim = queue.take(connection, queue.next_job(clock, list(kinds), []), clock, 100)
        if claim is None:
            return
        Supervisor(here, kinds[claim.kind], claim, must_stop=lambda: False).run()


def upload(context, text=LINE, idempotency=None, **options):
    with context.scratch.folder() as folder:
        path = folder / "upload"
        path.write_text(text)
        file = datasets.ReceivedFile(path, "table.csv", len(text), hashlib.sha256(text.encode()).hexdigest())
        return adding.add_file(context, file, None, ReadOptions(**options), idempotency)


def line_spec(**fields):
    return TrainingSpec.model_validate({"target": "y", "penalty": "none", "cv": "none"} | fields)


def train(context, dataset, idempotency=None, **fields):
    return training.submit(context, line_spec(dataset=dataset, **fields), idempotency)


def import_model(context, export, name=None):
    checked = exports.check_import(exports.ModelExport.model_validate_json(export), name, context.settings.max_terms)
    return exports.store_import(context, checked)


def page(context, dataset, start, limit):
    with context.scratch.folder() as folder:
        datasets.write_rows(context.files, datasets.find_ready(context, dataset), start, limit, folder / "page")
        return orjson.loads((folder / "page").read_bytes())


def shown(view):
    return orjson.loads(view.json)


def refusal(use_case, *arguments, **options):
    """The code of the error that a call must raise."""
    with pytest.raises(BetahatError) as raised:
        use_case(*arguments, **options)
    return raised.value.code
