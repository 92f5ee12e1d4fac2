"""What the tests' jobs do. A child process imports them from here."""

import os
import time

from app.errors import Invalid
from app.jobs import supervisor  # noqa: F401

warmed_in = []


def warm_up():
    warmed_in.append(os.getpid())


def warmed_up_here(progress):
    return warmed_in == [os.getpid()]


def succeed(attempt):
    _keep_file(attempt)
    return {"n_rows": 7}


def refuse(attempt):
    _keep_file(attempt)
    raise Invalid("unreadable_file", "It is no table.", field="file")


def raise_bug(attempt):
    raise KeyError("a private value")


def die(attempt):
    os._exit(1)


def run_forever(attempt):
    _keep_file(attempt)
    while True:
        attempt.progress(0.25, "looping")
        time.sleep(0.02)


def _keep_file(attempt):
    local = attempt.scratch / "result"
    local.write_text(attempt.token)
    attempt.keep(local, "result")


def read_source(attempt):
    attempt.files.open(f"{attempt.resource}/source")
