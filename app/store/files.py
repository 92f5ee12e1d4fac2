"""Immutable files in a directory or on S3, named `<resource id>/<file>`."""

import logging
import os
import re
import shutil
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow as pa
from pyarrow import fs

from app.errors import Unavailable

_FLUSH_SECONDS = 0.03
_FLUSH_BYTES = 4 * 2**20
_URL = re.compile(r"\w+://|s3:", re.IGNORECASE)
_BOOLEANS = {"true": True, "false": False}

logger = logging.getLogger(__name__)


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
        """Raises, within seconds, unless the directory or the bucket is there."""
        if not self._finds_root():
            raise Unavailable("storage_unavailable", "The storage directory or bucket does not exist.")

    def _finds_root(self) -> bool:
        filesystem, root = _connect(self.url, attempts=1)
        top = root if self.is_local else root.partition("/")[0]
        return filesystem.get_file_info(top).type == fs.FileType.Directory

    def require_usable(self) -> None:
        """Refuses a wrong setting. An outage is no reason not to start, since predictions need no files."""
        try:
            _connect(self.url)
        except (ValueError, TypeError, pa.ArrowException):
            # Neither the URL nor the error is quoted, since they may hold a secret.
            raise _unusable("it must be a directory, or like s3://bucket/folder?region=eu-west-1") from None
        except OSError as error:
            raise _unusable(str(error)) from None
        if self.is_local and not os.access(_connect(self.url)[1], os.W_OK):
            raise _unusable("this user may not write to the directory")
        try:
            if not self._finds_root():
                raise _unusable("the bucket does not exist")
        except OSError as error:
            if "ACCESS_DENIED" in str(error):
                raise _unusable("the bucket refuses these credentials") from None
            logger.warning("File storage does not answer. Check BETAHAT_STORAGE_URL", extra={"reason": str(error)})


def _unusable(reason: str) -> Unavailable:
    return Unavailable("storage_unavailable", f"The storage (BETAHAT_STORAGE_URL) cannot be used: {reason}.")


@cache
def _connect(url: str, attempts: int = 3) -> tuple[fs.FileSystem, str]:
    """An attempt on a silent S3 server lasts some three seconds."""
    if url.startswith("file://"):
        url = fs.FileSystem.from_uri(url)[1]
    if _URL.match(url):
        return _connect_s3(url, attempts)
    root = Path(url).resolve()
    root.mkdir(parents=True, exist_ok=True)
    return fs.LocalFileSystem(), str(root).rstrip("/")


def _connect_s3(url: str, attempts: int) -> tuple[fs.FileSystem, str]:
    """Arrow's own reading of the URL would make thirty attempts."""
    parts = urlsplit(url)
    if parts.scheme != "s3" or not parts.hostname or parts.port:
        raise ValueError
    options = {name: _BOOLEANS.get(value, value) for name, value in parse_qsl(parts.query, strict_parsing=True)}
    if parts.username:
        options |= {"access_key": unquote(parts.username), "secret_key": unquote(parts.password or "")}
    if not options.keys() & {"region", "endpoint_override"}:
        options["region"] = fs.resolve_s3_region(parts.hostname)
    filesystem = fs.S3FileSystem(**options, retry_strategy=fs.AwsStandardS3RetryStrategy(attempts))
    return filesystem, f"{parts.hostname}{unquote(parts.path)}".rstrip("/")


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
