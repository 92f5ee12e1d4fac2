"""Local space for uploads in flight and jobs' working files. Each process locks a folder of its own."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout


class Scratch:
    def __init__(self, data_dir: Path) -> None:
        self._root = data_dir.resolve() / "scratch"
        self._own = self._root / secrets.token_hex(8)
        self._lock = FileLock(self._own.with_suffix(".lock"), thread_local=False)
        self._lock.acquire()

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """An empty folder, removed afterwards."""
        folder = self._own / secrets.token_hex(8)
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def sweep(self) -> None:
        """Removes what dead processes left: the system releases a lock however its holder ends."""
        for owner in {self._root / path.stem for path in self._root.iterdir()} - {self._own}:
            with suppress(Timeout), FileLock(owner.with_suffix(".lock"), blocking=False):
                _remove(owner)

    def close(self) -> None:
        _remove(self._own)
        self._lock.release()


def _remove(owner: Path) -> None:
    shutil.rmtree(owner, ignore_errors=True)
    owner.with_suffix(".lock").unlink(missing_ok=True)
