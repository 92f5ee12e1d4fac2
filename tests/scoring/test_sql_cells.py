"""No cell ends an exported query. Each gives what `/predict` gives, or null where the manual says so."""

import math
import random

import numpy as np
import pytest

from app.errors import Invalid
from app.scoring.scorer import Scorer
from app.scoring.sql_export import export_sql
from app.tables.columns.values import converter

DAYS = [str(np.datetime64("2023-01-01") + 7 * week) for week in range(20)]
EXACT = {"penalty": "none", "cv": "none"}


def scored(database, model, cells, kind="text"):
    """`cells` has a list for each column."""
    rows = [dict(zip(cells, row, strict=True), id=i) for i, row in enumerate(zip(*cells.values(), strict=True))]
    database.create("input", dict.fromkeys(cells, kind) | {"id": "integer"}, rows)
    query = export_sql(Scorer(model), database.dialect, "input", keep=["id"])
    return [row[0] for row in database.connection.execute(f"{query} ORDER BY id")]


def days_model(fit, date_format):
    """It predicts the days since 1970."""
    days = [int(np.datetime64(day).astype(int)) for day in DAYS]
    model = fit({"t": DAYS, "y": days}, features=["t"], **EXACT).model
    return model.model_copy(update={"inputs": [model.inputs[0].respelled(date_format=date_format)]})


def as_predict_reads(model, text):
    try:
        days = converter(model.inputs[0])(text)
    except Invalid:
        return None
    return pytest.approx(model.encoding.numbers[0].fill if math.isnan(days) else days, abs=1e-7, rel=0)


NO_DATES = [
    *["0000-00-00", "0000-01-01", "2023-02-30", "2023-02-29", "1900-02-29", "2023-04-31", "2023-13-01", "2023-01-00"],
    *["before 2019", "now", "today", "epoch", "2460000.5", "2023-01-01 24:00", "2023-01-01 10:61", "2023-01-01 soon"],
    *["2023-01-01 10:00 Mars/Olympus", "2023-01-01 10:00+99", "2023-01-01 BC", "99999999999-01-01", "30/02/2023"],
]
ANY_FORMAT = [
    *["2024-02-29", "2000-02-29", "2024/03/05", "2024-03-05 3:04", "2024-03-05T23:59:59.9999999Z", "n/a", ""],
    *["2024-03-05 12:04 AM", "2024-03-05 3:04:05 pm", "2024-03-05 10:00 UTC", "2024-03-05T10:00:00.25-0830"],
]
FORMATS = {
    "%Y-%m-%d": ["2024-3-5", "2024-3-15 7:30"],
    "%Y%m%d": ["20240305", "20240229 10:30"],
    "%Y%m": ["202403"],
    "%Y%m%d%H%M%S": ["20240305102030"],
    "%d/%m/%Y": ["5/3/2024", "05/03/2024 14:30", "31/12/1999, 1:05 PM"],
    "%m/%d/%Y %I:%M %p": ["5/3/2024 3:04 PM"],
    "%d.%m.%y": ["05.03.68", "05.03.69"],
    "%a, %d %b %Y": ["Tue, 5 Mar 2024", "Sunday, 1st September 2024 at 10:00"],
    "%b %d, %Y": ["Sept. 3, 2024", "MAY 22nd, 2024"],
    "%d%b%Y": ["05MAR2024"],
    "%Y年%m月%d日": ["2024年3月5日"],
}


@pytest.mark.parametrize("date_format", FORMATS)
def test_dates_are_read_in_the_training_format_and_in_isos(fit, sql_database, date_format):
    model = days_model(fit, date_format)
    good = [*FORMATS[date_format], *ANY_FORMAT]
    expected = {text: as_predict_reads(model, text) for text in good}
    assert None not in expected.values()
    expected |= dict.fromkeys([*NO_DATES, "20230230"])
    assert dict(zip(expected, scored(sql_database, model, {"t": list(expected)}), strict=True)) == expected


@pytest.mark.parametrize("date_format", ["%Y-%m-%d", "%Y%m%d", "%b %d, %Y"])
def test_a_damaged_date_is_null_or_right(fit, sql_database, date_format):
    model = days_model(fit, date_format)
    chance = random.Random(0)

    def damaged(text):
        place = chance.randrange(len(text) + 1)
        return text[:place] + chance.choice([*"01239-+:./ TZp", ""]) + text[place + chance.randrange(2) :]

    texts = [damaged(chance.choice([*FORMATS[date_format], *ANY_FORMAT])) for _ in range(1500)]
    read = {text: days for text, days in zip(texts, scored(sql_database, model, {"t": texts}), strict=True) if days}
    expected = {text: days for text in read if (days := as_predict_reads(model, text)) is not None}
    assert len(expected) > 50
    assert {text: read[text] for text in expected} == expected


def test_a_plain_z_in_a_format_is_no_zone(fit, sql_database):
    model = days_model(fit, "%Y-%m-%dT%H:%M:%SZ")
    model = model.model_copy(update={"inputs": [model.inputs[0].respelled(timezone="Europe/Paris")]})
    text = "2024-03-05T23:30:00Z"
    assert scored(sql_database, model, {"t": [text]}) == [as_predict_reads(model, text)]


def test_a_date_format_that_sql_cannot_read_is_refused(fit):
    with pytest.raises(Invalid, match="cannot read dates such as") as error:
        export_sql(Scorer(days_model(fit, "%I%p %d/%m/%Y")), "postgres", "input")
    assert error.value.code == "not_exportable"


RANDOM = np.random.default_rng(0)
TABLE = {name: RANDOM.uniform(1, 3, 200).round(3).tolist() for name in "aby"}
EXTREMES = ["0", "2", "-2", "700", "-699", "-720", "1e-20", "1e20", "1e-200", "1e200", "5e-324", "1.7e308", "-1.7e308"]
NO_NUMBERS = ["1e999", "-1e999", "1e99999999999", "9" * 500]


@pytest.mark.parametrize(
    "spec",
    [
        {"features": ["a", "b", "a:b", "a^9", "log(a):b^3"]},
        {"features": ["a * b", "a / b", "a + b", "a - b"]},
        {"features": ["exp(a) * exp(b)", "exp(a):exp(b)", "log10(a)"], "model": {"loss": "gamma"}},
        {"features": ["a ^ b"], "offset": "a", "target": "y > 2"},
        {"features": ["a", "b"], "model": {"type": "additive", "pairs": [["a", "b"]]}, "penalty": "auto"},
        {"features": ["a^9", "a:b"], "model": "tree", "penalty": "auto"},
    ],
)
def test_no_number_ends_the_query(fit, sql_database, spec):
    model = fit(TABLE, **EXACT | spec).model
    pairs = [(a, b) for a in [*EXTREMES, "1e-999", *NO_NUMBERS] for b in EXTREMES]
    a, b = zip(*pairs, strict=True)
    result = dict(zip(pairs, scored(sql_database, model, {"a": a, "b": b}), strict=True))
    assert all(value is None or math.isfinite(value) for value in result.values())
    assert all(result[text, "2"] is None for text in NO_NUMBERS)
    assert result["2", "2"] is not None
    assert result["1e-999", "2"] == result["0", "2"]


def test_what_underflows_is_0(fit, sql_database):
    model = fit(TABLE, features=["exp(a) * exp(b)", "exp(a):exp(b)", "exp(a)^2"], penalty="ridge", cv="none").model
    cells = {"a": [-699.0, -5000.0], "b": [-699.0, 0.0]}
    [intercept] = model.predictor.intercepts
    assert scored(sql_database, model, cells, "double precision") == pytest.approx([intercept] * 2)


def test_durations_dashes_and_flags_are_read_as_in_training(fit, sql_database):
    table = {"t": ["0:00:10", "1:02:03", "0:30:00", "--"] * 4, "flag": [1, 1, 1, 1, None, None, None, None] * 2}
    seconds = np.array([10, 3723, 1800, 5533 / 3] * 4)
    model = fit(table | {"y": (seconds + [5 * bool(flag) for flag in table["flag"]]).tolist()}, **EXACT).model
    expected = {"1:32:43": 5563, "-0:01:01,5": -61.5, "100:00:00.25": 360000.25, "90": 90, "--": 5533 / 3}
    expected |= dict.fromkeys(["1:32", "1:3:4", ":10:10", "1:-1:00", "1:00:1e9", "1:00:000", "1:60:00", "1:00:60"])
    cells = {"t": [*expected, "0", "0"], "flag": [None] * len(expected) + ["1", "0"]}
    assert scored(sql_database, model, cells) == pytest.approx([*expected.values(), 5, 0], abs=1e-6)


def test_a_curve_is_read_at_and_between_its_knots_and_postgres_gets_no_branch_for_each(fit, sql_database):
    x = np.linspace(0, 10, 400)
    model = fit({"x": x.tolist(), "y": np.sin(x).tolist()}, model="additive", cv="none").model
    [curve] = model.predictor.effects
    knots = np.array(curve.axes[0].knots)
    at = np.concatenate([knots, (knots[1:] + knots[:-1]) / 2, [-5, 1e-300, 1e300]])
    expected = model.predictor.bases[0] + np.interp(at, knots, curve.effect[0][:-1])
    np.testing.assert_allclose(scored(sql_database, model, {"x": at.tolist()}, "double precision"), expected, atol=1e-9)
    assert export_sql(Scorer(model), "postgres", "input").count("WHEN") < 20 < len(knots)


def test_postgres_gets_no_branch_for_each_level(fit):
    table = {"g": [f"level {row % 50}" for row in range(200)], "k": [row // 4 for row in range(200)]} | TABLE
    model = fit(table, features=["g", "C(k)"], penalty="ridge", cv="none").model
    assert export_sql(Scorer(model), "postgres", "input").count("WHEN") < 25
