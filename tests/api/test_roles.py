"""Every route of the app, called with each role and with no key."""

import re

import pytest

from app.main import app
from app.services import keys
from tests.service import Service
from tests.services.support import open_in

CALLERS = ["nobody", "predict", "read", "write"]
ROUTES = sorted((method, route.path_format) for route in app.routes for method in route.methods - {"HEAD"})
OPEN = {"/", "/console/{name}", "/health", "/ready", "/v2/health/live", "/v2/health/ready", "/openapi.json"}


def least_caller(method, path):
    """As the manual's page on operations has it."""
    if path in OPEN or path.startswith("/docs"):
        return "nobody"
    if path in ("/predict", "/models/{ref}/predict") or path.startswith("/v2"):
        return "predict"
    return "read" if method == "GET" or path in ("/compare", "/evaluate") else "write"


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    """Sends a request as one of CALLERS, or with an unknown key, to a service that holds nothing but keys."""
    folder = tmp_path_factory.mktemp("roles")
    with open_in(folder / "data") as context:
        secrets = {role: keys.create(context, role, None)[1] for role in keys.Role} | {"stranger": "bh_unknown"}
    with Service(folder, training_workers=0, upload_workers=0) as service:

        def send(caller, method, path):
            headers = {} if caller == "nobody" else {"Authorization": f"Bearer {secrets[caller]}"}
            return service.http.request(method, path, headers=headers)

        yield send


def test_the_callers_include_every_role():
    assert CALLERS[1:] == list(keys.Role)


@pytest.mark.parametrize(("method", "route"), ROUTES)
def test_a_route_admits_its_role_and_those_above(call, method, route):
    path = re.sub(r"\{\w+\}", "absent", route)
    least = least_caller(method, route)
    rank = CALLERS.index(least)
    for caller in CALLERS[:rank]:
        assert call(caller, method, path).status_code == (401 if caller == "nobody" else 403), caller
    for caller in CALLERS[rank:]:
        # Once admitted, a request without a body or for an absent resource is refused by the route itself.
        assert call(caller, method, path).status_code in (200, 404, 422), caller
    assert (call("stranger", method, path).status_code == 401) == (least != "nobody")
