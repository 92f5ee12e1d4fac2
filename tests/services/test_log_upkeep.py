"""Merging, expiry and sweeping of a log's parts, and what the recorder does when it cannot keep up."""

import shutil
import threading
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from app.services.context import table_limits
from app.services.logs import logs, outcomes, recorder, upkeep
from app.services.models.cache import ModelCache
from app.services.predictions.predictions import score_json
from app.spec.logs import LogSettings
from app.spec.prediction import PredictRequest
from app.spec.reading import ReadOptions
from tests.services.support import ThisProcess, on_sqlite_only, open_in, run_jobs, train, upload


class Live:
    """A logged model without a server. Nothing happens in the background."""

    def __init__(self, context, folder):
        self.context = replace(context, children={"upload": ThisProcess()})
        self.folder = folder
        train(context, upload(context), name="line")
        run_jobs(context)
        self.recorder = recorder.Recorder(context, folder)
        self.keep(400)
        self.loaded = ModelCache(context).load("line").loaded

    def keep(self, days):
        logs.start(self.context, "line", LogSettings(key="id", keep_days=days))

    def predict(self, *keys, n_bytes=100):
        note = partial(self.recorder.note, self.recorder.recording("line", 1, self.loaded), n_bytes)
        score_json(self.loaded, PredictRequest(rows=[{"id": key, "x": key} for key in keys]), note, as_csv=False)

    def record(self, *keys):
        self.predict(*keys)
        self.recorder.flush()

    def match(self, key, y):
        log = self.snapshot()
        (self.folder / "sent").write_text(f"id,y\n{key},{y}\n")
        return log, outcomes.match(log, self.folder / "sent", ReadOptions(), table_limits(self.context.settings))

    def label(self, key, y):
        assert outcomes.commit(self.context, *self.match(key, y))

    def snapshot(self):
        return logs.snapshot(self.context, "line")

    def tend(self):
        upkeep.Upkeep(self.context, threading.Event()).run()

    def rows(self):
        return [tuple(row.values()) for rows in self.snapshot().read() for row in rows.columns.to_pylist()]

    def counts(self, *names):
        shown = self.recorder.with_own_drops(logs.show(self.context, "line"))
        return tuple(shown[name] for name in names or ("n_rows", "n_labelled", "n_recorded"))

    @property
    def stored(self):
        return Path(self.context.files.path(self.snapshot().id))


@pytest.fixture
def live(tmp_path, new_database):
    with open_in(tmp_path / "data", new_database(), orphan_seconds=0) as context:
        yield Live(context, tmp_path)


def test_merging_changes_nothing_that_a_reader_sees(live):
    for key in range(16):
        live.record(key)
        live.label(key // 2, key)
    earlier = live.snapshot()
    (before,) = earlier.read()
    live.tend()
    assert sorted(part.kind for part in live.snapshot().parts) == ["outcomes", "predictions"]
    for log in (earlier, live.snapshot()):
        (after,) = log.read()
        assert (after.facts, after.columns) == (before.facts, before.columns)
    assert live.rows() == [(key, 2 * key + 1 if key < 8 else None) for key in range(16)]
    live.label(0, 5)
    assert live.counts() == (16, 8, 16)

    # Another server merges the same parts, and is too late.
    upkeep.Upkeep(live.context, threading.Event())._replace(upkeep.to_merge(earlier.parts), None)
    shutil.copytree(live.stored, live.folder / "backup")
    live.tend()
    assert (live.counts(), len(list(live.stored.iterdir()))) == ((16, 8, 16), 3)

    # A backup that was only ever added to brings the merged parts back.
    shutil.copytree(live.folder / "backup", live.stored, dirs_exist_ok=True)
    live.tend()
    assert live.counts() == (16, 8, 16)


def test_expired_rows_leave_the_files_and_take_their_outcomes(live, monkeypatch):
    now = time.time_ns()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: now - 10 * 86_400 * 10**9)
        live.predict(1, 2)
    live.record(3)
    live.label(1, 10)
    live.label(3, 30)
    live.tend()
    assert live.counts() == (3, 2, 3)

    under_way = live.match(2, 20)
    live.keep(9)
    live.tend()
    assert not outcomes.commit(live.context, *under_way)
    assert (live.rows(), live.counts()) == ([(3, 30)], (1, 1, 3))
    live.tend()
    assert [len(pq.read_table(file)) for file in live.stored.iterdir()] == [1, 1]


def test_a_part_that_was_stored_and_not_listed_is_found_and_counts_once(live):
    live.predict(1, 2)
    live.recorder.store()
    (file,) = live.stored.iterdir()
    file.with_name(f"{file.name[:-4]}ffff").write_bytes(file.read_bytes()[:100])
    assert live.counts() == (0, 0, 0)
    live.tend()
    assert live.counts() == (2, 0, 2)
    live.recorder.flush()
    assert live.counts() == (2, 0, 2)


@on_sqlite_only
def test_a_damaged_file_keeps_no_later_part_from_being_found(live):
    for key in (1, 2):
        live.predict(key)
        live.recorder.store()
    first = min(live.stored.iterdir())
    whole = first.read_bytes()
    first.write_bytes(bytes(len(whole) - 8) + whole[-8:])
    with suppress(OSError):
        live.tend()
    assert live.counts("n_recorded") == (1,)


@on_sqlite_only
def test_rows_beyond_what_memory_may_hold_are_counted(live):
    live.predict(1, n_bytes=2**26)
    live.predict(2, 3)
    assert live.counts("n_dropped") == (2,)
    live.recorder.flush()
    live.record(4)
    assert (live.rows(), live.counts("n_dropped")) == ([(1, None), (4, None)], (2,))


@on_sqlite_only
def test_rows_wait_for_storage_that_fails(live):
    live.stored.touch()
    with pytest.raises(FileExistsError):
        live.record(1)
    live.stored.unlink()
    live.record(2)
    assert (live.rows(), live.counts("n_dropped")) == ([(1, None), (2, None)], (0,))


@on_sqlite_only
def test_a_file_that_cannot_be_swept_keeps_no_row_from_expiring(live):
    live.record(1)
    (file,) = live.stored.iterdir()
    whole = file.read_bytes()
    file.with_name(f"{file.name[:-4]}ffff").write_bytes(bytes(len(whole) - 8) + whole[-8:])
    live.keep(1e-9)
    with pytest.raises(OSError, match="thrift"):
        live.tend()
    assert live.rows() == []
