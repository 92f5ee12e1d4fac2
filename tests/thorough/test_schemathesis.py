"""The service against its own OpenAPI document."""

import subprocess

from tests.service import BETAHAT, CHURN

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_schemathesis_finds_no_server_error_and_no_departure(start_service, tmp_path):
    service = start_service()
    model = service.train(CHURN, target="churned", name="churn", penalty="lasso")
    analysis = service.post("/models/churn/analyses", type="learning_curve")
    # Real resources take generated requests past the look-up. Deletions get generated names.
    known = f'"path.ref" = "churn", "path.name" = "churn", "body.dataset" = "{model["dataset"]}", "query.wait" = 5'
    (tmp_path / "schemathesis.toml").write_text(
        f"""
        [[operations]]
        include-path-regex = "^/(models|v2|predict|aliases)"
        exclude-method = "DELETE"
        exclude-path-regex = "plots/"
        parameters = {{ {known} }}
        [[operations]]
        include-path-regex = "^/datasets/"
        exclude-method = "DELETE"
        parameters = {{ "path.id" = "{model["dataset"]}" }}
        [[operations]]
        include-path-regex = "^/analyses/"
        parameters = {{ "path.id" = "{analysis["id"]}" }}
        """
    )
    command = [BETAHAT.with_name("schemathesis"), "run", f"{service.url}/openapi.json", "--checks", CHECKS]
    options = ["--seed", "1", "--max-examples", "5", "--phases", "examples,coverage,fuzzing", "--no-color"]
    # A report draws a dozen plots, on cores that other tests are using.
    options += ["--request-timeout", "120"]
    done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:]
