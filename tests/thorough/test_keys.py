"""Keys from their creation on the command line to their revocation."""

from tests.codes.provoking import confirm, provokes
from tests.servers import wait_until
from tests.service import CHURN, CHURN_ROW, problem


@provokes("role_too_low")
def test_keys_have_roles_are_stored_hashed_and_end_the_keyless_mode(start_service):
    service = start_service()
    model = service.train(CHURN, target="churned", name="churn")
    keys = {role: service.run("keys", "create", "--role", role) for role in ("predict", "read", "write")}
    calls = [
        ("POST", "/predict", {"model": "churn", "rows": [CHURN_ROW]}),
        ("GET", "/v2/models/churn", None),
        ("POST", "/predict", {"model": "churn", "dataset": model["dataset"]}),
        ("GET", "/models/churn", None),
        ("GET", "/metrics", None),
        ("PUT", "/aliases/churn/prod", {"model": "churn"}),
    ]

    def statuses(key):
        headers = {"Authorization": f"Bearer {key}"}
        return [
            service.http.request(method, path, json=body, headers=headers).status_code for method, path, body in calls
        ]

    wait_until(lambda: service.http.get("/models").status_code == 401, "the keyless mode to end")
    assert statuses("wrong") == [401] * 6
    assert statuses(keys["predict"]) == [200, 200, 403, 403, 403, 403]
    assert statuses(keys["read"]) == [200, 200, 200, 200, 200, 403]
    assert statuses(keys["write"]) == [200] * 6
    confirm(service.http.get("/models", headers={"Authorization": f"Bearer {keys['predict']}"}), "role_too_low")
    assert {service.http.get(path).status_code for path in ("/health", "/ready", "/docs", "/openapi.json")} == {200}
    stored = b"".join(path.read_bytes() for path in [*service.data_dir.glob("betahat.sqlite*"), service.log])
    assert not any(key.encode() in stored for key in keys.values())

    for line in service.run("keys", "list").splitlines():
        service.run("keys", "revoke", line.split()[0])
    wait_until(lambda: statuses(keys["write"]) == [401] * 6, "the revocation")
    problem(service.http.get("/models"), 401, "key_required")
