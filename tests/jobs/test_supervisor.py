"""Attempts in real child processes."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from app.jobs import queue
from app.jobs.children import ChildPool
from app.jobs.kinds import JobKind
from app.jobs.notifier import Notifier
from app.jobs.runner import Runner
from app.jobs.supervisor import JobContext, Supervisor
from app.settings import Settings
from app.store.files import Files
from app.store.scratch import Scratch
from app.store.tables import datasets
from tests.jobs import functions
from tests.servers import wait_until


@pytest.fixture(scope="module")
def children():
    with closing(ChildPool("tests.jobs.functions:warm_up", Settings(job_niceness=0))) as pool:
        yield pool


@pytest.fixture
def context(settings, jobs, children):
    files = Files(str(settings.data_dir), "files")
    lanes = {"upload": children, "training": children}
    with closing(Scratch(settings.data_dir)) as scratch:
        yield JobContext(settings, jobs.database, files, scratch, Notifier(jobs.database), lanes)


def kind_of(function):
    return JobKind(datasets, "upload", prepare=lambda resource: function)


def supervise(context, claim, function):
    Supervisor(context, kind_of(function), claim, must_stop=lambda: False).run()


def test_a_stale_owner_stores_nothing_and_its_successor_does(context, jobs):
    job = jobs.add()
    stale = jobs.take()
    fresh = jobs.take(later=150)
    supervise(context, stale, functions.succeed)
    assert (jobs.row(job).status, jobs.row(job).n_rows, context.files.names()) == ("running", None, [])

    supervise(context, fresh, functions.succeed)
    assert (jobs.row(job).status, jobs.row(job).n_rows) == ("ready", 7)
    assert context.files.names() == [f"{job}/{fresh.token}.result"]


def test_an_error_ends_the_job_at_once_and_a_bug_shows_no_data(context, jobs):
    refused, buggy = jobs.add(), jobs.add()
    supervise(context, jobs.take(), functions.refuse)
    supervise(context, jobs.take(), functions.raise_bug)
    error = json.loads(jobs.row(refused).error)
    assert error == {"status": 422, "code": "unreadable_file", "detail": "It is no table.", "field": "file"}
    assert json.loads(jobs.row(buggy).error)["code"] == "internal_error"
    assert "private" not in jobs.row(buggy).error
    assert jobs.take(later=1000) is None
    assert context.files.names() == []


def test_a_child_that_keeps_dying_uses_up_three_attempts(context, jobs):
    job = jobs.add()
    statuses = []
    while claim := jobs.take(later=50):
        supervise(context, claim, functions.die)
        statuses.append(jobs.row(job).status)
    assert statuses == ["queued", "queued", "failed"]
    assert json.loads(jobs.row(job).error)["code"] == "job_crashed"


def test_a_job_whose_workers_went_silent_three_times_is_not_run_again(context, jobs):
    job = jobs.add()
    claims = [jobs.take(later=later) for later in (0, 200, 400, 600)]
    supervise(context, claims[-1], functions.succeed)
    assert json.loads(jobs.row(job).error)["code"] == "job_crashed"


def test_heartbeats_carry_progress_out_and_a_cancellation_in(context, jobs):
    job = jobs.add()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(supervise, context, jobs.take(), functions.run_forever)
        try:
            wait_until(lambda: jobs.row(job).stage == "looping", "a heartbeat")
            assert jobs.row(job).progress == 0.25
        finally:
            jobs.step(queue.cancel, datasets, job)
    running.result()
    assert jobs.row(job).status == "cancelled"
    assert context.files.names() == []


def test_a_runner_keeps_to_its_workers_and_hands_jobs_back_as_it_drains(context, jobs):
    queued = [jobs.add() for _ in range(context.settings.upload_workers + 1)]
    runner = Runner(context, [kind_of(functions.run_forever)])
    runner.start()
    try:
        wait_until(lambda: all(jobs.row(job).stage == "looping" for job in queued[:-1]), "the jobs to start")
        assert jobs.row(queued[-1]).status == "queued"
    finally:
        runner.drain()
    assert {jobs.row(job).status for job in queued} == {"queued"}
    assert jobs.take(later=1).attempt == 1


@pytest.mark.parametrize("before_fork", [True, False], ids=["Linux", "macOS"])
def test_warming_up_comes_after_the_fork_where_that_is_safer(monkeypatch, before_fork):
    monkeypatch.setattr("app.jobs.children._WARM_BEFORE_FORK", before_fork)
    with closing(ChildPool("tests.jobs.functions:warm_up", Settings(job_niceness=0))) as pool:
        assert pool.run(functions.warmed_up_here, 1, lambda *_: None) is not before_fork


def test_a_missing_file_is_logged_as_a_fault_unless_its_job_was_withdrawn(context, jobs, caplog):
    withdrawn, held = jobs.add(), jobs.add()
    claim = jobs.take()
    jobs.step(queue.cancel, datasets, withdrawn)
    supervise(context, claim, functions.read_source)
    supervise(context, jobs.take(), functions.read_source)
    assert [record.resource for record in caplog.records if record.exc_info] == [held]
    assert (jobs.row(withdrawn).status, json.loads(jobs.row(held).error)["code"]) == ("cancelled", "file_missing")
