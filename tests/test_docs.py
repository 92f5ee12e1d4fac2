"""The manual names every setting and code, and its links lead somewhere."""

import ast
import re

import pytest

from app import errors
from app.settings import Settings
from app.spec.reading import ReadOptions
from app.spec.training import TrainingSpec
from betahat import ServiceError
from tests.servers import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
ERRORS = {
    "BetahatError",
    "MethodNotAllowed",
    "UnsupportedCoding",
    *(kind.__name__ for kind in errors.BetahatError.__subclasses__()),
}


def codes_in_source():
    """Codes are written as literals where they are raised."""
    found = {"Errors": {ServiceError("").code}, "Warnings": set()}
    for path in (ROOT / "app").rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text())):
            name = getattr(getattr(call, "func", None), "id", None)
            if name in ERRORS and call.args and isinstance(call.args[0], ast.Constant):
                found["Errors"].add(call.args[0].value)
            method = getattr(getattr(call, "func", None), "attr", None)
            if method in ("warn", "read_as_labels") and isinstance(call.args[0], ast.Constant):
                found["Warnings"].add(call.args[0].value)
            if name == "for_each_column":
                found["Warnings"].add(call.args[0].value)
            if name == "Notice":
                found["Warnings"] |= {
                    k.value.value for k in call.keywords if k.arg == "code" and isinstance(k.value, ast.Constant)
                }
    return found


@pytest.mark.parametrize("kind", ["Errors", "Warnings"])
def test_the_listed_codes_are_those_in_the_source(kind):
    section = (DOCS / "codes.md").read_text().split(f"## {kind}")[1].split("\n## ")[0]
    first_cells = re.findall(r"^\| ([^|]+) \|", section, re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", " ".join(first_cells))) == codes_in_source()[kind]


def test_the_listed_settings_are_those_that_exist():
    listed = set(re.findall(r"`BETAHAT_(\w+)`", (DOCS / "operations.md").read_text()))
    assert listed == {name.upper() for name in Settings.model_fields}


@pytest.mark.parametrize(("model", "page"), [(TrainingSpec, "spec.md"), (ReadOptions, "data-files.md")])
def test_every_field_is_documented(model, page):
    schema = model.model_json_schema()
    # A spec's `reading` takes the reading options, which are on their own page.
    schema.get("$defs", {}).pop("Rereading", None)
    fields = {name for part in (schema, *schema.get("$defs", {}).values()) for name in part.get("properties", ())}
    assert fields - set(re.findall(r"`(?:\w+\.)?(\w+)", (DOCS / page).read_text())) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_architecture_page_names_files_that_exist():
    named = re.findall(r"`(\w+/[\w/]*(?:\.py)?)`", (DOCS / "architecture.md").read_text())
    existing = [f"/{path.relative_to(ROOT)}" for top in ("app", "tests", "alembic") for path in (ROOT / top).rglob("*")]
    assert len(named) > 40
    assert [name for name in named if not any(f"/{name}" in f"{path}/" for path in existing)] == []
