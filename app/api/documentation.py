"""The OpenAPI document."""

from collections.abc import Iterable
from copy import copy
from pathlib import Path
from typing import Any

import orjson
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel

from app.api import walkthrough
from app.api.access import role_needed
from app.api.responses import PROBLEM_JSON, ProblemDetails

JsonObject = dict[str, Any]
EXAMPLES = Path(__file__).with_name("examples.json")
"""A real reply of each operation, shortened, and an export, from `python -m tests.api.record_examples`."""
_SCHEMAS = "#/components/schemas/"


def document(app: FastAPI) -> None:
    def openapi() -> JsonObject:
        app.openapi_schema = app.openapi_schema or _describe(app)
        return app.openapi_schema

    app.openapi = openapi  # type: ignore[method-assign]


def _describe(app: FastAPI) -> JsonObject:
    described = get_openapi(
        title=app.title, version=app.version, summary=app.summary, routes=list(map(_without_head, app.routes))
    )
    described["info"]["description"] = walkthrough.INTRODUCTION
    described["tags"] = [{"name": name} for name in walkthrough.TAGS]
    schemas = described["components"]["schemas"]
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    described["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    examples = orjson.loads(EXAMPLES.read_bytes())
    for path, operations in described["paths"].items():
        for method, operation in operations.items():
            _add_examples(operation, examples)
            if method == "delete":
                operation["tags"] = [walkthrough.DELETING]
            _add_errors_and_role(operation, method.upper(), path)
    described["paths"] = walkthrough.in_order(described["paths"])
    _hoist_definitions(described["paths"], schemas)
    for schema in schemas.values():
        _simplify(schema, named=True)
    _simplify(described["paths"])
    return described


def _without_head(route: Any) -> Any:
    """HEAD goes with every GET, and would give generated clients each method twice."""
    shown = copy(route)
    shown.methods = route.methods - {"HEAD"}
    return shown


def schema_of(model: type[BaseModel]) -> JsonObject:
    """For `openapi_extra`, where a route reads its own body."""
    schema = model.model_json_schema(ref_template=_SCHEMAS + "{model}")
    return {"$ref": _SCHEMAS + schema["title"], "$defs": {schema["title"]: schema}}


def json_body(model: type[BaseModel]) -> JsonObject:
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema_of(model)}}}}


def path_parameter(name: str) -> JsonObject:
    return {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}


def _add_examples(operation: JsonObject, recorded: JsonObject) -> None:
    name = operation["operationId"]
    if reply := recorded.get(name):
        next(iter(operation["responses"].values()))["content"]["application/json"]["example"] = reply
    bodies = {"An export": recorded["export"]} if name == "import_model" else walkthrough.BODIES.get(name)
    if bodies:
        examples = {title: {"value": body} for title, body in bodies.items()}
        operation["requestBody"]["content"]["application/json"]["examples"] = examples
    for parameter in operation.get("parameters", ()):
        if parameter["in"] == "path":
            parameter["example"] = walkthrough.in_path(name, parameter["name"])


def _add_errors_and_role(operation: JsonObject, method: str, path: str) -> None:
    responses = operation["responses"]
    if "HTTPValidationError" in str(responses.get("422")):
        del responses["422"]
    if path.startswith("/v2"):
        error = {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}
        content = {"application/json": {"schema": error}}
    else:
        error = schema_of(ProblemDetails)
        content = {PROBLEM_JSON: {"schema": error}}
    responses.setdefault("4XX", {"description": "The request is at fault.", "content": content})
    responses.setdefault("503", {"description": "The database, storage or a worker is away.", "content": content})
    if role := role_needed(method, path):
        operation["security"] = [{"key": []}, {}]
        operation["description"] = (
            f"{operation.get('description', '')}\n\nWith API keys, it needs the role `{role}`.".strip()
        )


def _hoist_definitions(node: Any, schemas: JsonObject) -> None:
    """Moves the `$defs` of schemas that routes gave themselves to where their references point."""
    if isinstance(node, dict):
        for name, schema in node.pop("$defs", {}).items():
            _hoist_definitions(schema, schemas)
            # A model that is also a reply has one schema. As a request it has every form, and so serves for both.
            schemas[name] = schema
    for child in _children(node):
        _hoist_definitions(child, schemas)


def _simplify(node: Any, *, named: bool = False) -> None:
    """For client generators."""
    if isinstance(node, dict):
        # Many do not know `prefixItems`, and a pair of one type has a plainer form.
        if (items := node.get("prefixItems")) and items.count(items[0]) == len(items):
            node["items"] = node.pop("prefixItems")[0]
        # They name a class after a field's title, which other fields have too.
        if not named and isinstance(node.get("title"), str):
            del node["title"]
        # They cannot write such a default, and the fields within have their own.
        if isinstance(node.get("default"), dict | list) and node.keys() & {"anyOf", "$ref"}:
            del node["default"]
        node = {name: child for name, child in node.items() if name not in ("example", "examples")}
    for child in _children(node):
        _simplify(child)


def _children(node: Any) -> Iterable[Any]:
    if isinstance(node, dict):
        return node.values()
    return node if isinstance(node, list) else ()
