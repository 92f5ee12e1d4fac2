"""Runs the given acceptance checker against a fresh service on SQLite, and then on Postgres."""

import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.servers import Postgres
from tests.service import Service

with closing(Postgres()) as postgres:
    for database_url in (None, postgres.new_database()):
        with tempfile.TemporaryDirectory() as folder, Service(Path(folder), database_url=database_url) as service:
            subprocess.run([sys.executable, sys.argv[1], service.url], check=True)
