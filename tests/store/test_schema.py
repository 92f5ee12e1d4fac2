from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from app.settings import Settings
from app.store.database import Database
from app.store.migrate import migrate
from app.store.tables import metadata


def test_the_migrations_build_the_declared_schema(new_database, tmp_path):
    database = Database(Settings(data_dir=tmp_path, database_url=new_database()))
    for _ in range(2):
        migrate(database)
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    database.engine.dispose()
