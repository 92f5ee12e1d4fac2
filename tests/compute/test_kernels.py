"""Knowing whether a kernel is in Numba's cache."""

import importlib
import os

SOURCE = """
from app.compute.kernels import Kernel

def double(value):
    return 2 * value

def new_kernel():
    return Kernel(double, "f8(f8)", reordered=False, in_python=True)
"""


def test_a_kernel_counts_as_cached_once_loaded_after_a_reinstall(tmp_path, monkeypatch):
    (tmp_path / "reinstalled.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    new_kernel = importlib.import_module("reinstalled").new_kernel
    assert not new_kernel().is_cached()
    new_kernel().load()
    (index,) = tmp_path.rglob("*.nbi")
    os.utime(index, (0, 0))

    new_kernel().load()
    assert new_kernel().is_cached()
