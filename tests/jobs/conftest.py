import pytest

from app.jobs import queue
from app.settings import Settings
from app.store.database import Database
from app.store.ids import new_id
from app.store.migrate import migrate
from app.store.tables import datasets


class Jobs:
    """Datasets' jobs, a transaction for each step. `later` moves the database's clock on by that many seconds."""

    LEASE_SECONDS = 100

    def __init__(self, database):
        self.database = database

    def add(self, needs=None):
        resource = new_id("ds")
        with self.database.write() as connection:
            connection.execute(datasets.insert(), {"id": resource, "request": "{}"})
            queue.enqueue(connection, self.database.clock, datasets, resource, needs)
        return resource

    def take(self, later=0, kinds=("datasets",), running_here=()):
        clock = self.database.clock + later
        with self.database.write() as connection:
            return queue.take(connection, queue.next_job(clock, kinds, running_here), clock, self.LEASE_SECONDS)

    def step(self, function, *arguments, **options):
        with self.database.write() as connection:
            return function(connection, *arguments, **options)

    def row(self, resource):
        with self.database.read() as connection:
            return connection.execute(datasets.select().filter_by(id=resource)).one()


@pytest.fixture
def settings(tmp_path, new_database):
    return Settings(data_dir=tmp_path, database_url=new_database(), drain_seconds=0)


@pytest.fixture
def jobs(settings):
    database = Database(settings)
    migrate(database)
    yield Jobs(database)
    database.engine.dispose()
