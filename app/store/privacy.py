"""Keeps what the service stores from the machine's other users."""

import logging
import os
import stat
from pathlib import Path

_OTHERS = stat.S_IRWXG | stat.S_IRWXO
_SQLITE_SUFFIXES = ("", "-wal", "-shm", ".lock")

logger = logging.getLogger(__name__)


def create_privately() -> None:
    """From now on, in this process and those that it starts, whichever library writes the file."""
    os.umask(_OTHERS)


def close_data_dir(data_dir: Path) -> None:
    """A directory that also holds other things, such as /tmp or a home, keeps its own mode."""
    with_data = [data_dir / "files", data_dir / "scratch", *sqlite_files(data_dir / "betahat.sqlite")]
    close_to_others(*with_data)
    if set(data_dir.iterdir()) <= {*with_data, data_dir / "kernels", data_dir / "fonts"}:
        close_to_others(data_dir)


def sqlite_files(database: Path) -> list[Path]:
    return [Path(f"{database}{suffix}") for suffix in _SQLITE_SUFFIXES]


def close_to_others(*paths: Path) -> None:
    """With all that they hold, as after a restore from a backup."""
    for path in paths:
        try:
            _close(path.resolve())
        except OSError as error:
            logger.warning("Other users may be able to read %s: %s", path, error.strerror)


def _close(path: Path) -> None:
    try:
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode) or not mode & _OTHERS:
            return
        # A folder is closed last, so one that is closed needs no second walk.
        for inner in path.iterdir() if stat.S_ISDIR(mode) else ():
            _close(inner)
        path.chmod(stat.S_IMODE(mode) & ~_OTHERS)
    except FileNotFoundError:
        # It has not been needed yet, or another process has just removed it.
        return
