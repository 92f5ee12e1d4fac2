"""The manual's examples run, and give what it says."""

import csv
import json
import os
import re
import subprocess

import numpy as np
import pytest

from tests import walkthrough
from tests.servers import ROOT
from tests.service import BETAHAT, require

DOCS = ROOT / "docs"


def run_examples(service, tmp_path, *pages):
    """Blocks that call the service, in the order in which a reader meets them."""
    require("curl")
    text = "".join(page.read_text() for page in pages)
    blocks = [block for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL) if "localhost:8000" in block]
    assert "".join(blocks).count("curl ") >= 3
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    script = "\n".join(blocks).replace("localhost:8000", service.url.removeprefix("http://"))
    strict = 'set -euo pipefail\ncurl() { command curl --noproxy "*" --silent --show-error --fail-with-body "$@"; }\n'
    environment = os.environ | {"PATH": f"{BETAHAT.parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-c", strict + script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-1000:] + done.stderr


def test_the_examples_run(start_service, tmp_path):
    pages = "data-files.md", "serving.md", "effects.md", "scorecards.md", "console.md"
    run_examples(start_service(), tmp_path, *(DOCS / page for page in pages))


def test_the_readmes_model_is_additive_and_its_effect_bends(sqlite_service, tmp_path):
    run_examples(sqlite_service, tmp_path, ROOT / "README.md")
    assert sqlite_service.get("/models/electricity")["kind"] == "additive"
    [curve] = sqlite_service.get("/models/electricity/effects", term="temperature")["items"]
    cold, mild, hot = np.interp([0, 18, 30], curve["values"], curve["effect"])
    assert [cold - mild, hot - mild] == pytest.approx([0.8 * 14, 1.1 * 8], abs=1)
    assert "Effect on kwh" in (tmp_path / "temperature.svg").read_text()


def test_the_specs_example_trains_as_it_says(sqlite_service):
    random = np.random.default_rng(0)
    area, rooms = random.uniform(40, 200, 400), random.integers(1, 6, 400)
    sold = np.datetime64("2020-01-01") + random.integers(1500, size=400)
    price = area * random.lognormal(7, 0.2, 400)
    sqlite_service.upload(
        {"agent": rooms % 2, "sold": sold, "area": area, "rooms": rooms, "price": price}, name="houses.csv"
    )
    (example,) = re.findall(r"```json\n(.*?)```", (DOCS / "spec.md").read_text(), re.DOTALL)
    model = sqlite_service.post("/models", **json.loads(example))
    assert model["spec"]["features"] == ["area", "rooms", "area / rooms", "month(sold)"]
    assert model["metrics"]["test"]["r2"] > 0.5


def test_the_python_examples_run(start_service, tmp_path):
    blocks = re.findall(
        r"```python\n(.*?)```", "".join((DOCS / page).read_text() for page in ("python.md", "tutorial.md")), re.DOTALL
    )
    service = start_service()
    environment = os.environ | {"BETAHAT_URL": service.url}
    subprocess.run([BETAHAT.with_name("python"), "-c", "\n".join(blocks)], cwd=ROOT, env=environment, check=True)
    assert service.get("/models/quitters")["version"] == 3


def test_the_recipes_find_the_truth_that_was_simulated(sqlite_service, tmp_path):
    service = sqlite_service
    run_examples(service, tmp_path, DOCS / "recipes.md")

    def coefficient(model, term):
        return next(each for each in service.get(f"/models/{model}")["coefficients"] if each["term"] == term)

    def rating_table(model):
        table = service.get(f"/models/{model}/rating-table")
        return table["base"], {item["term"]: item["relativity"] for item in table["items"]}

    _, of_frequency = rating_table("frequency")
    assert of_frequency["region=city"] / of_frequency["region=rural"] == pytest.approx(1.5, rel=0.1)
    assert of_frequency["age=(-inf, 25]"] == pytest.approx(2, rel=0.1)
    assert coefficient("severity", "log(car_value)")["estimate"] == pytest.approx(0.3, abs=0.05)
    [premium] = service.predict("premium", [{"age": 22, "region": "city", "car_value": 15000, "years": 1}])[
        "predictions"
    ]
    assert premium == pytest.approx(1100, rel=0.1)
    base, relativities = rating_table("premium")
    terms = "cut(age, 25)=(-inf, 25]", "region=city", "cut(car_value, 10000, 20000)=(10000, 20000]"
    assert base * np.prod([relativities[term] for term in terms]) == pytest.approx(premium)
    assert_credit_is_scored_as_simulated(service, tmp_path)
    low, high = coefficient("grants", "grant=true")["ci"]
    assert 0.05 < low < 0.1 < high < 0.15
    monday = service.predict("demand", [{"time": "2025-01-06 08:00", "temperature": 4, "rain": 0}], interval=0.9)
    assert monday["predictions"] == pytest.approx([175], rel=0.05)
    assert monday["intervals"][0] == pytest.approx([112, 247], rel=0.12)
    spam = service.predict("spam", [{"message": "Claim your PRIZES, you have won!", "new_sender": True}], explain=True)
    assert spam["predictions"] == [True]
    assert {each["word"]: each["contribution"] for each in spam["explanations"][0]["words"]}["prizes"] > 0


def assert_credit_is_scored_as_simulated(service, folder):
    sound = {"income": 50_000, "limit_used": 70, "late_payments": 0, "home": "own"}
    best, *others = service.predict("credit", [sound, sound | {"limit_used": 71}, sound | {"income": None}])["points"]
    assert [best - points for points in others] == pytest.approx([40, 20], abs=6)
    applicants = {row["id"]: row for row in csv.DictReader((folder / "applicants.csv").read_text().splitlines())}
    declined = list(csv.DictReader((folder / "declined.csv").read_text().splitlines()))
    assert 10 < len(declined) < 60
    for row in declined:
        # A risk of 15% is odds of 17 to 3, or 537 points.
        assert int(row["points"]) <= 539
        assert row["reason_1"] in ("limit_used", "late_payments")
        assert row["reason_1_value"] == applicants[row["id"]][row["reason_1"]]


def test_the_tutorial_notices_a_change_and_promotes_a_version(start_service, tmp_path):
    service = start_service()
    run_examples(service, tmp_path, DOCS / "tutorial.md", DOCS / "live.md")
    assert service.get("/models/leavers:1")["kind"] == "linear"
    assert service.post("/compare", models=["leavers:2", "leavers:1"], metric="auc", on="cv")["ci"][1] < 0.01
    best = service.get("/models/leavers:1/thresholds", on="cv", cost_fn=5, cost_fp=1)["best"]["cost"]
    assert best["threshold"] == pytest.approx(0.16, abs=0.005)
    [month] = service.get("/logs/leavers/performance")["items"]
    assert (month["n_labelled"], month["degraded"]) == (500, True)
    assert not any(each["shifted"] for each in month["drift"])
    assert [move["version"] for move in service.get("/aliases/leavers/prod/history")["items"]] == [1, 3, 1]


def test_the_optimiser_example_reaches_the_minimum(tmp_path):
    command = [BETAHAT.with_name("python"), ROOT / "examples" / "rosenbrock.py", tmp_path / "picture.png"]
    assert "nesterov, fixed 0.001: (1.0000, 1.0000)" in subprocess.check_output(command, text=True)
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")


def test_the_api_pages_examples_run_from_top_to_bottom_twice(start_service):
    service = start_service()
    names, again = ([name for name, _ in walkthrough.run_examples(service)] for _ in range(2))
    assert again == names
    assert names[0] == "create_dataset"
    assert (
        names.index("create_model") < names.index("export_model") < names.index("predict") < names.index("delete_model")
    )
