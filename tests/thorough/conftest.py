import pytest


@pytest.fixture
def start(start_service, new_database):
    """Starts servers and workers that share one new database, and give up on a silent worker quickly."""
    shared = {"database_url": new_database(), "lease_seconds": 1.5, "orphan_seconds": 0, "cleanup_seconds": 600}
    return lambda **settings: start_service(**shared | settings)
