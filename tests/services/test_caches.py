"""Loaded models and keys follow changes: this process's at once, and another's when it catches up."""

import asyncio

from app.api.long_work import settle
from app.services import keys
from app.services.models import aliases, registry
from app.services.models.cache import ModelCache
from tests.servers import wait_until
from tests.services.support import import_model, on_sqlite_only, refusal, run_jobs, train, upload


def test_a_name_follows_new_versions_aliases_and_deletions(context, export):
    cache = ModelCache(context)
    first = import_model(context, export)
    assert cache.peek("line") is None
    loaded = cache.load("line")
    assert [cache.peek(ref) for ref in ("line", "line:1", first)] == [loaded] * 3

    second = train(context, upload(context), name="line")
    assert cache.peek("line") is loaded
    run_jobs(context)
    assert cache.peek("line") is None
    assert cache.load("line").id == second

    aliases.point(context, "line", "prod", first, "local", None)
    assert cache.peek("line") is loaded
    registry.delete(context, second)
    assert (cache.peek(second), cache.peek("line:2")) == (None, None)
    assert refusal(cache.load, second) == "not_found"
    assert cache.versions(loaded) == [1]


def test_another_process_is_followed(context, new_context, export):
    other = new_context()
    cache = ModelCache(context)
    model = import_model(other, export)
    with context.changes.following():
        assert cache.load("line").id == model
        registry.delete(other, model)
        wait_until(lambda: cache.peek(model) is None, "the deletion to be noticed")
    assert cache.peek("line") is None


def test_a_version_that_is_reported_ready_is_what_its_name_means(context, new_context, export):
    cache = ModelCache(context)
    import_model(context, export)
    cache.load("line")
    second = import_model(new_context(), export)
    assert asyncio.run(settle(context, registry.show, second, wait=0)).status == "ready"
    assert cache.peek("line") is None


@on_sqlite_only
def test_the_least_recently_used_model_makes_room(new_context, export):
    context = new_context(model_cache_size=2)
    cache = ModelCache(context)
    models = [import_model(context, export) for _ in range(3)]
    cache.load(models[0])
    cache.load(models[1])
    cache.peek("line:1")
    cache.load(models[2])
    assert [cache.peek(model) is not None for model in models] == [True, False, True]


def test_a_revoked_key_stops_working_and_does_not_reopen_the_service(context, new_context):
    keyring = keys.Keyring(context)
    assert not keyring.keyless
    context.changes.catch_up()
    assert keyring.keyless

    key_id, key = keys.create(context, keys.Role.READ, "reader")
    assert keyring.identify(key.encode()) == keys.Caller(key_id, keys.Role.READ)
    assert keyring.identify(b"another") is None

    keys.revoke(new_context(), key_id)
    context.changes.catch_up()
    assert keyring.identify(key.encode()) is None
    assert not keyring.keyless
    assert refusal(keys.revoke, context, "key_0") == "not_found"


@on_sqlite_only
def test_past_the_grace_period_only_refs_that_cannot_move_are_trusted(new_context, export):
    context = new_context(cache_grace_seconds=1)
    keyring = keys.Keyring(context)
    cache = ModelCache(context)
    import_model(context, export)
    loaded = cache.load("line")
    wait_until(lambda: cache.peek("line") is None, "the grace period to end")
    assert cache.peek("line:1") is loaded
    assert refusal(keyring.identify, b"any") == "database_unavailable"

    context.changes.catch_up()
    assert cache.peek("line") is loaded
