import threading
from concurrent.futures import ThreadPoolExecutor

from app.services import operations
from app.services.datasets import datasets
from app.services.lifecycle import Idempotency
from app.services.training import training
from app.store.ids import new_id
from tests.services.support import line_spec, refusal, run_jobs, upload

KEY = Idempotency("key", "request")


def folders(context):
    return {name.partition("/")[0] for name in context.files.names()}


def test_a_key_means_one_request_until_its_resource_is_deleted(context):
    first = upload(context, idempotency=KEY)
    assert upload(context, idempotency=KEY) == first
    assert refusal(upload, context, idempotency=Idempotency("key", "another request")) == "idempotency_key_reused"
    assert folders(context) == {first}

    datasets.delete(context, first)
    assert upload(context, idempotency=KEY) != first


def test_simultaneous_repeats_make_one_resource(context):
    start = threading.Barrier(4)

    def send(_):
        start.wait()
        return upload(context, idempotency=KEY)

    with ThreadPoolExecutor(4) as pool:
        (dataset,) = set(pool.map(send, range(4)))
    assert folders(context) == {dataset}
    assert operations.census(context).resources["datasets", "queued"] == 1


def test_a_full_queue_refuses_new_work_but_answers_a_repeat(new_context):
    context = new_context(max_queued_jobs=1)
    first = upload(context, idempotency=KEY)
    assert refusal(upload, context) == "queue_full"
    assert upload(context, idempotency=KEY) == first
    assert folders(context) == {first}


def test_an_upload_for_training_stays_only_if_a_new_model_comes_of_it(context):
    refused, used, repeated = upload(context), upload(context), upload(context)
    run_jobs(context)
    assert refusal(training.submit_upload, context, line_spec(target="z"), refused, None) == "unknown_column"
    model = training.submit_upload(context, line_spec(), used, KEY)
    assert training.submit_upload(context, line_spec(), repeated, KEY) == model
    assert folders(context) == {used}


def test_clean_up_removes_only_what_is_old_enough(context, new_context, tmp_path):
    dataset = upload(context, idempotency=KEY)
    orphan = new_id("ds")
    (tmp_path / "stray").write_text("x")
    context.files.put(tmp_path / "stray", f"{orphan}/source")
    operations.clean_up(context)
    assert folders(context) == {dataset, orphan}
    assert upload(context, idempotency=KEY) == dataset

    operations.clean_up(new_context(orphan_seconds=0, idempotency_seconds=1e-6))
    assert folders(context) == {dataset}
    assert upload(context, idempotency=KEY) != dataset
