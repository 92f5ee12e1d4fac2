"""Calls every operation that replies with JSON on a real service, and writes the API page's examples."""

import json
import tempfile
from pathlib import Path

from app.api.documentation import EXAMPLES
from tests.service import Service
from tests.walkthrough import run_examples


def shortened(value):
    if isinstance(value, dict):
        return {name: shortened(item) for name, item in value.items()}
    if isinstance(value, list):
        return [shortened(item) for item in value[: 1 if value and isinstance(value[0], dict) else 3]]
    return float(f"{value:.4g}") if isinstance(value, float) else value


def recorded(service):
    """The first reply of each operation, by its id, and an export to import."""
    model = service.train(
        service.post("/datasets", sample="iris")["id"], target="petal width (cm)", features=["species"], cv="none"
    )
    found = {"export": service.get(f"/models/{model['id']}/export") | {"name": "example-copy"}}
    for name, reply in run_examples(service, import_model=found["export"]):
        if reply.content and reply.headers.get("content-type") == "application/json":
            found.setdefault(name, shortened(reply.json()))
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder)) as running:
        lines = [f"  {json.dumps(name)}: {json.dumps(reply)}" for name, reply in recorded(running).items()]
    EXAMPLES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
