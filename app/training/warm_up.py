"""Readies a process for training, so that the jobs that are forked from it need not. Run by itself, it compiles."""

import os
import subprocess
import sys
from functools import cache
from importlib import import_module

from app.compute.kernels import KERNELS


def warm_up() -> bool:
    """False while the kernels are still being compiled. Jobs can run meanwhile, and it should be asked again."""
    _import_fitters()
    if not all(kernel.is_cached() for kernel in KERNELS) and _compile_in_background().poll() is None:
        return False
    load_kernels()
    return True


def load_kernels() -> None:
    _import_fitters()
    for kernel in KERNELS:
        kernel.load()


def _import_fitters() -> None:
    for module in ("train", "models.linear.fitter", "models.additive.fitter"):
        import_module(f"app.training.{module}")


@cache
def _compile_in_background() -> subprocess.Popen[bytes]:
    return subprocess.Popen([sys.executable, "-P", "-m", __name__])


if __name__ == "__main__":
    os.nice(19)
    load_kernels()
