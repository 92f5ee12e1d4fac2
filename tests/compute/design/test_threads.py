import threading
from contextlib import closing

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

from app.compute.design.threads import Threads


@pytest.fixture
def threads():
    with closing(Threads(2)) as pool:
        yield pool


@pytest.fixture
def blas_threads():
    blas = ThreadpoolController().select(user_api="blas")
    if not blas.info():
        pytest.skip("this BLAS has no thread setting")
    with blas.limit(limits=2):
        yield lambda *_: max(library["num_threads"] for library in blas.info())


def test_results_keep_their_order_when_a_later_item_ends_first(threads):
    second_done = threading.Event()

    def work(item):
        assert item or second_done.wait(30)
        second_done.set()
        return item

    assert list(threads.map(work, [0, 1])) == [0, 1]


def test_work_runs_only_a_little_ahead(threads):
    started = []
    results = threads.map(started.append, range(100))
    next(results)
    threads.close()
    assert len(started) <= 4


def test_blas_has_one_thread_only_while_blocks_run_side_by_side(threads, blas_threads):
    assert list(threads.map(blas_threads, range(3))) == [1, 1, 1]
    assert list(threads.map(blas_threads, range(1))) == [2]


def test_blas_gets_its_threads_back_after_maps_in_step_and_errors(threads, blas_threads):
    assert list(zip(threads.map(abs, [1, 2]), threads.map(abs, [3, 4, 5]), strict=False)) == [(1, 3), (2, 4)]
    assert blas_threads() == 2
    with pytest.raises(ZeroDivisionError):
        list(threads.map(lambda item: 1 / item, range(9)))
    assert blas_threads() == 2


def test_the_callers_floating_point_settings_apply(threads):
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        list(threads.map(np.exp, [1.0, 1e9]))
