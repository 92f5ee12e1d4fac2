"""What a training job does in its child process. The solvers are imported there only: they are slow to load."""

import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

import pyarrow as pa

from app.blocks.connection import Cluster
from app.blocks.source import open_source
from app.blocks.streamed import Room
from app.features.expressions.source import ComputedSource
from app.features.frame import Source, from_arrow
from app.jobs.kinds import Attempt, RowValues
from app.services.datasets.datasets import ReadyDataset
from app.services.models.documents import stored_columns
from app.services.models.scores import save_scores
from app.settings import Settings
from app.spec.training import TrainingSpec
from app.tables.sheet_rows import refusing_with_sheet_rows
from app.training.plan.plan import Plan
from app.training.plan.review import Budget, review


def job_budget(settings: Settings) -> Budget:
    return Budget(memory=int(settings.job_memory), max_terms=settings.max_terms)


def open_rows(attempt: Attempt, dataset: ReadyDataset, *, streamed: bool) -> AbstractContextManager[Source]:
    settings = attempt.settings
    tls = settings.dask_tls_ca_file, settings.dask_tls_cert, settings.dask_tls_key
    cluster = Cluster(settings.dask_scheduler, *tls) if settings.dask_scheduler else None
    paths = dataset.paths(attempt.files)
    room = Room(attempt.scratch, int(settings.job_disk))
    return open_source(
        attempt.files.filesystem, *paths, streamed=streamed, threads=attempt.threads, room=room, cluster=cluster
    )


@contextmanager
def planned(spec: TrainingSpec, dataset: ReadyDataset, attempt: Attempt) -> Iterator[tuple[Plan, Source]]:
    """The source has the plan's computed columns. This worker may have another memory limit than the server had."""
    profile = dataset.exact_profile(attempt.files, attempt.scratch)
    reviewed = review(spec, profile, job_budget(attempt.settings), partial(open_rows, attempt, dataset, streamed=True))
    with open_rows(attempt, dataset, streamed=reviewed.streamed) as source:
        yield reviewed.plan, ComputedSource(source, reviewed.plan.expressions)


def run(spec: TrainingSpec, dataset: ReadyDataset, attempt: Attempt) -> RowValues:
    from app.services.models.covariance import save_covariance
    from app.training.train import train

    with refusing_with_sheet_rows(dataset.profile.sheet_rows), planned(spec, dataset, attempt) as (plan, source):
        trained = train(plan, source, attempt.progress)
    if trained.covariance is not None:
        save_covariance(attempt, trained.covariance)
    for on, scores in trained.scores.items():
        save_scores(attempt, on, scores)
    test = trained.scores.get("test")
    documents = {"cv": trained.cv, "path": trained.path, "history": trained.history}
    return {
        **stored_columns(trained.model, trained.report),
        **{name: document and document.model_dump_json() for name, document in documents.items()},
        "scored": list(trained.scores),
        # Uses the file's digest, so that reuse of its test rows is seen even if it is uploaded again.
        "test_rows": test and hashlib.sha256(dataset.sha256.encode() + test.rows.astype("<i8").tobytes()).hexdigest(),
    }


def warm_up() -> bool:
    from app.training.warm_up import warm_up

    # PyArrow imports what it needs for this on first use, which each child would otherwise repeat.
    from_arrow(pa.chunked_array([[0.5]]))
    return warm_up()
