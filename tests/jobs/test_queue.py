import threading
from concurrent.futures import ThreadPoolExecutor

from app.jobs import queue
from app.store.database import Database
from app.store.tables import datasets, models


def test_rivals_claim_each_job_once(jobs, settings):
    queued = [jobs.add() for _ in range(12)]
    start = threading.Barrier(4)

    def work():
        # Its own engine, as another process would have, so that only the database keeps the rivals apart.
        rival = type(jobs)(Database(settings))
        start.wait()
        taken = [claim.id for claim in iter(rival.take, None)]
        rival.database.engine.dispose()
        return taken

    with ThreadPoolExecutor(4) as pool:
        rivals = [pool.submit(work) for _ in range(4)]
    assert sorted(job for rival in rivals for job in rival.result()) == queued


def test_jobs_start_oldest_first_and_after_the_dataset_they_need(jobs):
    first = jobs.add()
    dependant = jobs.add(needs=first)
    last = jobs.add()
    assert jobs.take(kinds=["models"]) is None
    claims = [jobs.take(), jobs.take()]
    assert [(claim.id, claim.jobs_on_host) for claim in claims] == [(first, 1), (last, 2)]
    assert jobs.take() is None
    assert jobs.step(queue.count_waiting) == 1

    assert jobs.step(queue.close, claims[0])
    assert jobs.take().id == dependant


def test_a_heartbeat_extends_the_lease_and_records_progress(jobs):
    job = jobs.add()
    claim = jobs.take()
    assert jobs.step(queue.renew, claim, jobs.database.clock + 500, 0.5, "halfway")
    row = jobs.row(job)
    assert (row.status, row.progress, row.stage) == ("running", 0.5, "halfway")
    assert jobs.take(later=400) is None
    assert jobs.take(later=600).id == job


def test_an_expired_lease_passes_on_and_shuts_out_its_first_owner(jobs):
    job = jobs.add()
    stale = jobs.take()
    assert jobs.take(later=50) is None
    assert jobs.take(later=150, running_here=[job]) is None
    fresh = jobs.take(later=150)
    assert (stale.attempt, fresh.attempt) == (1, 2)

    assert not jobs.step(queue.renew, stale, jobs.database.clock, 0.9, "stale")
    jobs.step(queue.release, stale, jobs.database.clock, counts=False)
    assert not jobs.step(queue.close, stale)
    row = jobs.row(job)
    assert (row.status, row.attempt, row.progress) == ("running", fresh.token, 0)
    assert jobs.step(queue.close, fresh)


def test_a_released_job_waits_its_delay_and_loses_only_an_attempt_that_counts(jobs):
    job = jobs.add()
    jobs.step(queue.release, jobs.take(), jobs.database.clock + 30, counts=False)
    assert jobs.row(job).status == "queued"
    assert jobs.take() is None
    again = jobs.take(later=60)
    assert again.attempt == 1
    jobs.step(queue.release, again, jobs.database.clock, counts=True)
    assert jobs.take(later=1).attempt == 2


def test_cancelling_ends_queued_and_running_jobs_but_not_finished_ones(jobs):
    finished, running, queued = jobs.add(), jobs.add(), jobs.add()
    done = jobs.take()
    jobs.step(queue.close, done)
    jobs.step(queue.succeed, done, {})
    claim = jobs.take()

    jobs.step(queue.cancel, models, running)
    assert jobs.step(queue.unfinished, [finished, running, queued]) == {running, queued}
    for job in (finished, running, queued):
        jobs.step(queue.cancel, datasets, job)
    assert [jobs.row(job).status for job in (finished, running, queued)] == ["ready", "cancelled", "cancelled"]
    assert not jobs.step(queue.renew, claim, jobs.database.clock, 0.5, "late")
    assert jobs.take(later=1000) is None
