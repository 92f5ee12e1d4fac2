"""Calls every operation that replies with JSON on a real service, and writes the API page's examples."""

import json
import tempfile
from pathlib import Path

from app.api.documentation import EXAMPLES
from tests.service import CHURN, CHURN_ROW, Service, ok


def shortened(value):
    if isinstance(value, dict):
        return {name: shortened(item) for name, item in value.items()}
    if isinstance(value, list):
        return [shortened(item) for item in value[: 1 if value and isinstance(value[0], dict) else 3]]
    return float(f"{value:.4g}") if isinstance(value, float) else value


def replies(service):
    """By operation id."""
    first = service.train(CHURN, target="churned", name="churn")
    dataset = first["dataset"]
    service.train(dataset, target="churned", name="tuned", penalty="lasso")
    service.train(dataset, target="tenure", name="number")
    service.train(dataset, target="churned", name="curved", model="additive", features=["plan"])
    analysis = service.post("/models/churn/analyses", type="learning_curve")["id"]
    ok(service.http.put("/aliases/churn/prod", json={"model": "churn:1"}))
    tensors = [{"name": name, "datatype": "BYTES", "shape": [1], "data": [str(v)]} for name, v in CHURN_ROW.items()]
    bodies = {
        "create_dataset": {"rows": [{"size": 50, "price": 110}, {"size": 80, "price": 175}]},
        "create_model": {"dataset": dataset, "target": "churned"},
        "import_model": service.get("/models/churn/export") | {"name": "copy"},
        "create_analysis": {"type": "learning_curve"},
        "put_alias": {"model": "churn:1"},
        "compare": {"models": ["churn", "tuned"], "metric": "auc"},
        "evaluate": {"y_true": [0, 0, 1, 1], "y_score": [0.1, 0.6, 0.4, 0.9]},
        **{name: {"model": "churn", "rows": [CHURN_ROW]} for name in ("predict", "predict_with")},
        **{name: {"inputs": tensors} for name in ("infer", "infer_version")},
    }
    found = {}
    for path, operations in service.get("/openapi.json")["paths"].items():
        for method, operation in operations.items():
            name = operation["operationId"]
            if "application/json" in next(iter(operation["responses"].values())).get("content", ()):
                ref = {"get_path": "tuned", "get_residuals": "number", "get_effects": "curved"}.get(name, "churn")
                known = {
                    "id": analysis if "analyses" in path else dataset,
                    "name": "churn",
                    "alias": "prod",
                    "version": 1,
                }
                found[name] = ok(service.http.request(method, path.format(ref=ref, **known), json=bodies.get(name)))
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder)) as running:
        lines = [f"  {json.dumps(name)}: {json.dumps(shortened(reply))}" for name, reply in replies(running).items()]
    EXAMPLES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
