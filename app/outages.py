"""What a failure of the machine, rather than of the request, means to a caller."""

import errno

from app.errors import BetahatError, NotFound, Unavailable


def disk_full() -> Unavailable:
    return Unavailable("disk_full", "The server's disk is full. Delete datasets or models, or give it more space.")


def storage_failure(error: OSError) -> NotFound | Unavailable:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return disk_full()
    if isinstance(error, FileNotFoundError):
        return NotFound("file_missing", "A stored file is gone: its dataset or model has been deleted.")
    return Unavailable("storage_unavailable", "File storage does not answer. Try again shortly.")


def internal_error() -> BetahatError:
    return BetahatError("internal_error", "Betahat failed unexpectedly. The server's log has the traceback.")


def unforeseen(error: Exception) -> BetahatError:
    return storage_failure(error) if isinstance(error, OSError) else internal_error()
