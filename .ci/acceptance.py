"""Runs the acceptance cases and the replay of released formats in the given folder, on SQLite and then on Postgres.

Postgres gets only the core cases and those of the live routine, since no fit depends on the database.
"""

import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.servers import Postgres
from tests.service import BETAHAT, Service

ACCEPTANCE = Path(sys.argv[1], "acceptance")
ADDITIONS = ["traps", "practice", "answers", "edges", "levels", "words", "curves", "steps", "service"]
CASES = [*sorted(ACCEPTANCE.glob("cases/*.jsonl")), *(ACCEPTANCE / f"additions/{name}.jsonl" for name in ADDITIONS)]
ON_POSTGRES = [file for file in CASES if file.stem in ("core", "service")]


def run(script: str, *arguments: str | Path) -> None:
    subprocess.run([sys.executable, Path(sys.argv[1], script), *arguments], check=True)


with closing(Postgres()) as postgres:
    for database_url, cases in ((None, CASES), (postgres.new_database(), ON_POSTGRES)):
        with tempfile.TemporaryDirectory() as folder, Service(Path(folder), database_url=database_url) as service:
            run("acceptance/check.py", service.url, *cases)
    run("released/replay.py", BETAHAT)
    run("released/replay.py", BETAHAT, "--postgres", postgres.new_database())
