import os
import subprocess
import sys

import pytest

from tests.servers import ROOT
from tests.simulated import FEATURES, messy

SCRIPT = """
import pathlib, sys
from app.services.training.job import warm_up
warm_up()
from tests.simulated import messy
from tests.stored_table import stored
with stored(messy(), pathlib.Path(sys.argv[1])) as table:
    before = set(sys.modules)
    table.train({"target": "y"})
print(*set(sys.modules) - before)
"""
COLD = """
import pathlib, sys
from tests.simulated import FEATURES, messy
from tests.stored_table import stored
with stored(messy(task="binary"), pathlib.Path(sys.argv[1])) as table:
    print(*(each.estimate for each in table.train({"target": "y", "features": FEATURES}).report.coefficients))
"""


def test_a_linear_model_imports_nothing_of_ours_after_the_warm_up(tmp_path):
    """Each job is a fresh fork, so it would repeat any such import."""
    imported = subprocess.check_output([sys.executable, "-c", SCRIPT, tmp_path], cwd=ROOT, text=True).split()
    assert [name for name in imported if name.startswith("app.")] == []


def test_a_small_model_waits_for_no_kernel_and_is_the_same(tmp_path, fit):
    cold = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    printed = subprocess.check_output([sys.executable, "-c", COLD, tmp_path], cwd=ROOT, env=cold, text=True)
    assert list(tmp_path.rglob("*.nbi")) == []
    expected = [each.estimate for each in fit(messy(task="binary"), features=FEATURES).report.coefficients]
    assert list(map(float, printed.split())) == pytest.approx(expected, rel=1e-9)
