"""What each release stored still opens, and gives the replies that the release gave.

Never record a release again. tests/store/record_release.py adds the next one.
"""

import json
import tarfile

import pytest

from tests.service import Service, ok
from tests.store.record_release import RELEASED

FREE_TO_CHANGE = {"message"}


def differences(recorded, found, tolerance=1e-9, place=""):
    """Fields may have been added, and another processor may round differently."""
    if isinstance(recorded, dict) and isinstance(found, dict):
        for key in recorded.keys() - FREE_TO_CHANGE:
            yield from differences(recorded[key], found.get(key, "(absent)"), tolerance, f"{place}.{key}")
    elif isinstance(recorded, list) and isinstance(found, list) and len(recorded) == len(found):
        for index, pair in enumerate(zip(recorded, found, strict=True)):
            yield from differences(*pair, tolerance, f"{place}[{index}]")
    else:
        expected = pytest.approx(recorded, rel=tolerance, abs=tolerance) if isinstance(recorded, float) else recorded
        if found != expected:
            yield f"{place}: {recorded!r} became {found!r}"


def without_auc_intervals(recorded):
    if not isinstance(recorded, dict):
        return recorded
    return {key: without_auc_intervals(value) for key, value in recorded.items() if key != "auc_ci"}


def assert_same(recorded, found, **options):
    assert list(differences(recorded, found, **options)) == []


@pytest.fixture(scope="module", params=sorted(RELEASED.glob("*.tar.xz")), ids=lambda archive: archive.name)
def release(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(request.param) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def recorded(release):
    replies = json.loads((release / "replies.json").read_text())
    # These have a class of under 30 rows, for which the releases' intervals fell short of their level.
    for name in replies["models"].keys() & {"multi-class", "additive-classes"}:
        replies["models"][name]["parts"] = without_auc_intervals(replies["models"][name]["parts"])
    return replies


@pytest.fixture(scope="module")
def upgraded(release):
    """This build, on the release's data directory."""
    with Service(release, upload_workers=0) as service:
        yield service


def with_intervals_stretched(reply):
    """A release cut an interval at 0 even where its own prediction was below that."""
    if not reply.get("intervals"):
        return reply
    pairs = zip(reply["intervals"], reply["predictions"], strict=True)
    return reply | {"intervals": [ends and [min(ends[0], own), max(ends[1], own)] for ends, own in pairs]}


def assert_predicts_as_recorded(service, model, recorded, name):
    for prediction in recorded["models"][name]["predictions"]:
        found = service.predict(model, recorded["rows"], **prediction["options"])
        assert_same(with_intervals_stretched(prediction["reply"]) | {"model": found["model"]}, found, place=name)


def test_datasets_aliases_versions_and_analyses_read_the_same(upgraded, recorded):
    assert_same(recorded["resources"], {path: ok(upgraded.http.get(path)) for path in recorded["resources"]})


def test_a_stored_model_and_its_curves_read_the_same(upgraded, recorded):
    for name, model in recorded["models"].items():
        assert_same(
            model["parts"], {part: upgraded.get(f"/models/{name}{part}") for part in model["parts"]}, place=name
        )


def test_a_stored_model_predicts_the_same(upgraded, recorded):
    for name in recorded["models"]:
        assert_predicts_as_recorded(upgraded, name, recorded, name)


def test_the_releases_export_imports_and_predicts_the_same(upgraded, recorded):
    for name, model in recorded["models"].items():
        imported = ok(upgraded.http.post("/models/import?name=imported", json=model["export"]), 201)
        assert_same(model["parts"][""]["metrics"], imported["metrics"], place=name)
        assert_predicts_as_recorded(upgraded, imported["id"], recorded, name)


def test_a_stored_model_exports_and_imports_again(upgraded, recorded):
    for name, model in recorded["models"].items():
        export = upgraded.get(f"/models/{name}/export")
        if export["model"]["format_version"] == model["export"]["model"]["format_version"]:
            assert_same(model["export"], export, place=name)
        imported = ok(upgraded.http.post("/models/import?name=imported", json=export), 201)
        assert_predicts_as_recorded(upgraded, imported["id"], recorded, name)


@pytest.mark.parametrize("name", ["regression", "interval", "log-target", "offset", "two-class", "multi-class"])
def test_a_stored_spec_trains_the_same_model_on_the_stored_dataset(upgraded, recorded, name):
    model = recorded["models"][name]["parts"][""]
    again = upgraded.post("/models", **model["spec"] | {"name": "again"})
    assert_same(model["coefficients"], again["coefficients"], tolerance=1e-4)
    # The baseline of format 1 wrongly left out the offset.
    for rows in model["metrics"].keys() - ({"baseline"} if model["spec"]["offset"] else set()):
        assert_same(model["metrics"][rows], again["metrics"][rows], tolerance=1e-4, place=rows)


def test_a_name_goes_on_from_its_stored_version_and_keeps_its_alias(upgraded, recorded):
    first = recorded["models"]["regression"]["parts"][""]
    assert upgraded.post("/models", **first["spec"])["version"] == 3
    assert upgraded.get("/models/regression")["id"] == first["id"]


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.json")), ids=lambda path: path.stem)
def test_an_export_saved_on_its_own_predicts_the_same(upgraded, path):
    saved = json.loads(path.read_text())
    model = ok(upgraded.http.post("/models/import?name=imported", json=saved["export"]), 201)
    assert_same(saved["probabilities"], upgraded.predict(model["id"], saved["rows"])["probabilities"])
