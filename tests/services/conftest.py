from contextlib import ExitStack

import pytest

from app.services.models import exports
from tests.services.support import open_in, run_jobs, train, upload


@pytest.fixture
def new_context(tmp_path, new_database):
    """Each call opens the same database and files, as another process would. Keyword arguments are settings."""
    url = new_database()
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(open_in(tmp_path, url, **settings))


@pytest.fixture
def context(new_context):
    return new_context()


@pytest.fixture(scope="session")
def export(tmp_path_factory):
    """A model of LINE named `line`, from another installation."""
    with open_in(tmp_path_factory.mktemp("exporter")) as context:
        model = train(context, upload(context), name="line")
        run_jobs(context)
        return exports.as_json(context, model)
