"""Drives a peer in a process of its own, because peers need other versions of NumPy, or R.

The peer loads the arrays and prints its versions. For each line that it is sent, it fits once and prints
a line of numbers: the seconds taken, the lambda chosen, then the coefficients of each class, the intercept first.
"""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.data import Loss, Table
from benchmarks.harness import Run
from benchmarks.service import Failure

SCRIPTS = Path(__file__).with_name("peers")
_R_PEERS = {"cv.glmnet", "lm", "rq"}
_NOT_INSTALLED = 3

versions: set[str] = set()
"""Of every peer that has run."""


class Peer:
    def __init__(self, name: str, process: subprocess.Popen[str]) -> None:
        self._name = name
        self._process = process
        self.chosen_lambda = 0.0
        self.coefficients = np.empty(0)

    def fit(self) -> float:
        print(file=self._process.stdin, flush=True)
        numbers = np.array(self.read_line().split(), float)
        self.chosen_lambda = float(numbers[1])
        self.coefficients = numbers[2:]
        return float(numbers[0])

    def read_line(self) -> str:
        """Empty if the peer is not installed."""
        assert self._process.stdout
        line = self._process.stdout.readline()
        if not line and self._process.wait() != _NOT_INSTALLED:
            raise Failure(f"{self._name} stopped with status {self._process.returncode}")
        return line.strip()


def hand_over(directory: Path, table: Table, lambdas: list[float]) -> None:
    table.x.tofile(directory / "x")
    table.codes.tofile(directory / "codes")
    table.y.tofile(directory / "y")
    np.array(lambdas, float).tofile(directory / "lambdas")


@contextmanager
def start_peer(run: Run, name: str, loss: Loss, l1_ratio: float, folds: int) -> Iterator[Peer | None]:
    """Yields None if the peer is not installed."""
    program, script = ("Rscript", "fit.R") if name in _R_PEERS else (run.peers / "bin/python", "fit.py")
    if not shutil.which(program):
        yield None
        return
    command = [program, SCRIPTS / script, name, run.scratch, loss, str(l1_ratio), str(folds)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            peer = Peer(name, process)
            installed = peer.read_line()
            versions.update(filter(None, installed.split("; ")))
            yield peer if installed else None
        finally:
            process.kill()
