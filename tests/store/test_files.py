"""Flushing a file while it is written."""

import errno
import os
import threading

import pytest

from app.store.files import Files


def test_a_write_that_fails_behind_the_writer_is_raised(tmp_path, monkeypatch):
    failed = threading.Event()

    def fail(descriptor):
        failed.set()
        raise OSError(errno.ENOSPC, "No space left on device")

    def write():
        with Files(str(tmp_path), "files").flushing(tmp_path / "large"):
            (tmp_path / "large").write_bytes(bytes(5 * 2**20))
            assert failed.wait(30)

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        write()
