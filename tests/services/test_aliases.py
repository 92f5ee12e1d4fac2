"""An alias that a person and a retraining both go to create."""

import time
from concurrent.futures import ThreadPoolExecutor

from app.services.models import aliases
from tests.services.support import run_jobs, train, upload


def test_a_retraining_does_not_take_over_an_alias_that_is_being_created(context):
    dataset = upload(context)
    chosen, newest = (train(context, dataset, name="line") for _ in range(2))
    run_jobs(context)

    def pin():
        with context.database.write() as connection:
            return aliases.pin(context, connection, "line", "prod", newest, "local")

    with ThreadPoolExecutor(1) as pool:
        with context.database.write() as connection:
            aliases.move(context, connection, "line", "prod", chosen, "local", None)
            pinning = pool.submit(pin)
            time.sleep(0.3)
        assert pinning.result() is None
    assert aliases.show(context, "line", "prod")["model"] == chosen
