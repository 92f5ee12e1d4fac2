"""Immutable files in a directory or on S3, named `<resource id>/<file>`."""

import os
import shutil
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from app.errors import Unavailable

_FLUSH_SECONDS = 0.03
_FLUSH_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Files:
    """It can be pickled, and connects on first use in each process."""

    url: str
    folder: str
    """One per database, so that a server started on the wrong database cannot clean away another's files."""

    @property
    def filesystem(self) -> fs.FileSystem:
        return _connect(self.url)[0]

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    def path(self, name: str = "") -> str:
        """Where `filesystem` has the file."""
        return f"{_connect(self.url)[1]}/{self.folder}/{name}".rstrip("/")

    def open(self, name: str) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path(name))

    def put(self, local: Path, name: str) -> None:
        """Moves a scratch file in. It is durable on return, so a commit may then refer to it."""
        if not self.is_local:
            fs.copy_files(str(local.resolve()), self.path(name), destination_filesystem=self.filesystem)
            local.unlink()
            return
        target = Path(self.path(name))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(local, target)
        _sync(target)

    @contextmanager
    def flushing(self, local: Path) -> Iterator[None]:
        """Sends a scratch file to the disk while the block writes it, so that `put` has little left to wait for."""
        ended = threading.Event()

        def flush() -> None:
            flushed = 0
            while self.is_local and not ended.wait(_FLUSH_SECONDS):
                if (size := local.stat().st_size) > flushed + _FLUSH_BYTES:
                    _fsync(local)
                    flushed = size

        local.touch()
        with ThreadPoolExecutor(1) as pool:
            flusher = pool.submit(flush)
            try:
                yield
            finally:
                ended.set()
        # The system reports a failed write only once, so `put` would not hear of it.
        flusher.result()

    def copy(self, name: str, new_name: str) -> None:
        if self.is_local:
            self.filesystem.create_dir(self.path(new_name).rpartition("/")[0])
        self.filesystem.copy_file(self.path(name), self.path(new_name))
        if self.is_local:
            _sync(Path(self.path(new_name)))

    def fetch(self, name: str, scratch: Path) -> Path:
        """A local path to read the file from: its own, or a copy in `scratch`."""
        if self.is_local:
            return Path(self.path(name))
        copy = scratch.resolve() / name.replace("/", ".")
        fs.copy_files(self.path(name), str(copy), source_filesystem=self.filesystem)
        return copy

    def names(self, resource: str = "") -> list[str]:
        selector = fs.FileSelector(self.path(resource), recursive=True, allow_not_found=True)
        found = self.filesystem.get_file_info(selector)
        return [info.path.removeprefix(f"{self.path()}/") for info in found if info.is_file]

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path(name))

    def delete_all(self, resource: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.path(resource))

    def check(self) -> None:
        """Raises unless the directory or the bucket is there."""
        root = _connect(self.url)[1]
        if not self.is_local:
            root = root.partition("/")[0]
        if self.filesystem.get_file_info(root).type != fs.FileType.Directory:
            raise Unavailable("storage_unavailable", "The storage directory or bucket does not exist.")


@cache
def _connect(url: str) -> tuple[fs.FileSystem, str]:
    if "://" in url:
        filesystem, root = fs.FileSystem.from_uri(url)
    else:
        filesystem = fs.LocalFileSystem()
        root = str(Path(url).resolve())
    if isinstance(filesystem, fs.LocalFileSystem):
        Path(root).mkdir(parents=True, exist_ok=True)
    return filesystem, root.rstrip("/")


def _sync(file: Path) -> None:
    """The file, and the entries of the two directories that may be new with it."""
    for path in (file, file.parent, file.parent.parent):
        _fsync(path)


def _fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
