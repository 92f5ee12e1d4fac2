"""What a file says of its labels and numbers holds from the upload to the scored file."""

import csv
import io
import json

import pandas as pd
import pytest

from tests.service import ok

SIZES = ["low", "mid", "high"]
EXACT = {"penalty": "none", "cv": "none"}


@pytest.fixture
def service(sqlite_service):
    return sqlite_service


def scored(service, model, content, **options):
    reply = service.http.post(
        "/predict", content=content, params={"model": model["id"], **options}, headers={"Accept": "text/csv"}
    )
    assert reply.is_success, reply.text
    return reply.content


def rows_of(content, delimiter=","):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig")), delimiter=delimiter))


@pytest.fixture(scope="module")
def line(sqlite_service):
    """y = 2x, and 10 more in the south."""
    table = {"x": [1.5, 2, 3, 4, 5, 6], "area": ["north", "south"] * 3, "y": [3, 14, 6, 18, 10, 22]}
    return sqlite_service.train(table, target="y", task="regression", **EXACT)


def test_an_order_holds_for_references_tables_plots_and_imports(service):
    table = {"size": SIZES * 20, "y": [effect + n % 2 / 10 for n in range(20) for effect in (2, 9, 4)]}
    dataset = service.upload(table, types=json.dumps({"size": SIZES}))["id"]
    model = service.train(dataset, target="y", **EXACT)
    assert model["reference_levels"] == {"size": "low"}
    assert [row["term"] for row in model["coefficients"]][1:] == ["size=mid", "size=high"]
    assert model["inputs"][0]["levels"] == SIZES
    segments = service.post(f"/models/{model['id']}/analyses", type="segments", by="size")
    assert [item["segment"] for item in segments["result"]["items"]] == SIZES
    additive = service.train(dataset, target="y", model="additive", cv="none")
    imported = ok(service.http.post("/models/import", json=service.get(f"/models/{additive['id']}/export")))
    assert service.get(f"/models/{imported['id']}/effects")["items"][0]["values"] == SIZES
    plot = service.http.get(f"/models/{imported['id']}/plots/effect-1.svg").text
    assert sorted(SIZES, key=lambda size: plot.index(f"{size} (33")) == SIZES


@pytest.mark.parametrize(("classes", "ordered"), [([2, 10], False), (["low", "high"], True), (["10", "20"], False)])
def test_classes_come_back_as_they_were(service, classes, ordered):
    target = pd.Categorical([classes[x > 10 if x % 7 else x < 10] for x in range(22)], classes, ordered=ordered)
    content = pd.DataFrame({"x": [x + 0.5 for x in range(22)], "y": target}).to_parquet()
    model = service.train(content, target="y", **EXACT)
    reply = service.predict(model["id"], [{"x": 1}, {"x": 20}])
    assert reply["classes"] == reply["predictions"] == classes


@pytest.mark.parametrize("n_blank", [5, 30])
def test_one_or_blank_is_a_flag(service, n_blank):
    model = service.train({"fog": [1] * 12 + [""] * n_blank, "y": [3, 4] * 6 + [10] * n_blank}, target="y", **EXACT)
    reply = service.predict(model["id"], [{"fog": 1}, {"fog": None}, {"fog": 0}])
    assert (reply["predictions"], reply["warnings"]) == (pytest.approx([3.5, 10, 10]), [])


def test_a_scored_file_has_one_decimal_mark(service, line):
    points = 'x,area,fare,version\n2.5,north,"1,207.925",1.2.3\n3,north,7.25,1.10\n4,north,--,2.0.1\n'
    rows = rows_of(scored(service, line, points, keep="*", spreadsheet="comma"), ";")
    assert [(row["x"], row["fare"], row["version"]) for row in rows] == [
        ("2,5", "1.207,925", "1.2.3"),
        ("3", "7,25", "1.10"),
        ("4", "--", "2.0.1"),
    ]
    commas = "x;area;fare;day\n2,5;north;7.925;01.02.2024\n"
    [row] = rows_of(scored(service, line, commas, keep="*"))
    assert (row["x"], row["fare"], row["day"], float(row["prediction"])) == (
        "2.5",
        "7,925",
        "01.02.2024",
        pytest.approx(5),
    )
    [row] = rows_of(scored(service, line, commas, keep="*", spreadsheet="comma"), ";")
    assert (row["x"], row["fare"]) == ("2,5", "7.925")


@pytest.mark.parametrize(("spreadsheet", "delimiter"), [("point", ","), ("comma", ";")])
def test_a_scored_file_can_be_scored_again(service, line, spreadsheet, delimiter):
    content = "x,area\n2.125,north\n--,south\n"
    for _ in range(3):
        content = scored(service, line, content, keep="*", spreadsheet=spreadsheet)
    rows = rows_of(content, delimiter)
    assert list(rows[0])[2:] == [name + end for end in ("", "_2", "_3") for name in ("prediction", "warnings")]
    assert [row["prediction_3"] for row in rows] == [row["prediction"] for row in rows]


def test_fold_case_applies_at_prediction(service, line):
    content = "x,area\n1,South\n1,NORTH\n1,West\n"
    rows = rows_of(scored(service, line, content, fold_case=True))
    assert [float(row["prediction"]) for row in rows] == pytest.approx([12, 2, 7])
    assert [row["warnings"].count("unseen") for row in rows] == [0, 0, 1]
    assert all("unseen" in row["warnings"] for row in rows_of(scored(service, line, content)))


def test_a_zone_that_the_model_never_saw_is_named(service):
    table = {"t": [f"2024-01-05 {hour:02}:00" for hour in range(24)], "y": range(24)}
    spec = {"target": "y", "features": ["hour(t)"], **EXACT}
    rows = [{"t": "2024-01-05 09:00"}, {"t": "2024-01-05T09:00:00-07:00"}]
    model = service.train(table, **spec)
    assert [(each["code"], each["rows"]) for each in service.predict(model["id"], rows)["warnings"]] == [
        ("utc_calendar", [1])
    ]
    zoned = pd.DataFrame({"t": pd.to_datetime([rows[1]["t"]])})
    for content in (zoned.to_csv(index=False), zoned.to_parquet()):
        reply = ok(service.http.post("/predict", content=content, params={"model": model["id"]}))
        assert [each["code"] for each in reply["warnings"]] == ["utc_calendar"]
    assert not service.predict(service.train(table, **spec, timezone="America/Denver")["id"], rows)["warnings"]


@pytest.mark.parametrize(("tick", "no", "policy"), [(1, 0, "drop"), ("TRUE", False, "error"), ("Yes", "No", "drop")])
def test_the_blank_of_a_flag_is_an_answer_under_every_policy(service, tick, no, policy):
    table = {"fog": [tick] * 6 + [""] * 4, "y": [3, 4] * 3 + [10] * 4}
    model = service.train(table, target="y", preprocess={"missing": policy}, **EXACT)
    reply = service.predict(model["id"], [{"fog": tick}, {"fog": None}, {"fog": no}])
    assert (reply["predictions"], reply["warnings"]) == (pytest.approx([3.5, 10, 10]), [])


def test_a_flag_as_the_target_is_refused_with_the_way_out(service):
    dataset = service.upload({"x": [1.5, 2, 7, 4, 5, 3], "won": [1, "", 1, "", "", 1]})["id"]
    refusal = service.http.post("/models", json={"dataset": dataset, "target": "won"}).json()
    assert (refusal["code"], "not missing(" in refusal["detail"]) == ("invalid_target", True)
    model = service.train(dataset, target="not missing(won)", features=[], **EXACT)
    assert service.predict(model["id"], [{}])["probabilities"] == [pytest.approx([0.5, 0.5])]


def test_cells_behind_an_apostrophe_score_again_the_same(service):
    text = (
        "@gain,lead,test,y\n-$1.50,0:00:10,+ve,8.5\n$2.25,-0:00:20,-ve,82.25\n$4.00,0:00:05,-ve,109\n"
        "-$3.00,-0:01:00,+ve,-63\n$1.00,0:00:01,+ve,2\n"
    )
    dataset = ok(service.http.post("/datasets", files={"file": text}))["id"]
    model = service.train(dataset, target="y", features=["`@gain`", "lead", "test"], **EXACT)
    once = scored(service, model, text, keep="*")
    rows = rows_of(scored(service, model, once, keep="*", spreadsheet="comma"), ";")
    again = [float(row["prediction_2"].replace(",", ".")) for row in rows]
    assert again == pytest.approx([8.5, 82.25, 109, -63, 2])
    assert [(row["'@gain"], row["test"]) for row in rows[:2]] == [("'-$1,50", "'+ve"), ("$2,25", "'-ve")]
