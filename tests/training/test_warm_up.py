import subprocess
import sys

from tests.servers import ROOT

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


def test_a_linear_model_imports_nothing_of_ours_after_the_warm_up(tmp_path):
    """Each job is a fresh fork, so it would repeat any such import."""
    imported = subprocess.check_output([sys.executable, "-c", SCRIPT, tmp_path], cwd=ROOT, text=True).split()
    assert [name for name in imported if name.startswith("app.")] == []
