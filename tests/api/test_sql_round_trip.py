"""A random typed table is dumped from a real database and trained on. The exported SQL must then equal `/predict`."""

import csv
import io
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest

from tests.exported_sql import assert_equals_prediction
from tests.service import ok, problem
from tests.simulated import as_rows

N = 60
LABELS = ["plain", "\ttabbed", "no-break\xa0", "it's", "e\u0301tude", "Étude", "NA", "", None, "back\\slash"]
LONG = "a class whose name runs on for more than the sixty-three bytes of a name, "


def random_table(random, postgres):
    """For each column: its SQL type, its values, and the terms that it may give."""

    def some(*values):
        return [values[index] for index in random.integers(len(values), size=N)]

    def numbers(*odd):
        return [
            odd[random.integers(len(odd))] if random.random() < 0.2 else round(random.normal(5), 3) for _ in range(N)
        ]

    moments = [datetime(2023, 1, 1, tzinfo=UTC) + timedelta(minutes=int(m)) for m in random.integers(10**6, size=N)]
    days = [date(2020, 1, 1) + timedelta(int(day)) for day in random.integers(2000, size=N)]
    infinite = [np.inf, -np.inf, np.nan] if postgres else [np.inf, -np.inf]
    return {
        "wide": ("double precision", numbers(None, *infinite), ["wide", "wide^2"]),
        "narrow": ("real", numbers(None, -999), ["narrow"]),
        "exact": ("numeric(9, 3)", numbers(None), ["exact", "exact:truth"]),
        "typed": ("text", list(map(str, numbers("n/a", "?", " 7 ", "-999"))), ["typed"]),
        "share": ("text", [f"{value}%" for value in numbers(0)], ["share"]),
        "price": ("money" if postgres else "text", [f"${value * 300:,.2f}" for value in numbers(1)], ["price"]),
        "level": ("real", some(0.1, 0.2, 0.7, None), ["level"]),
        "truth": ("boolean", some(True, False, None), ["truth"]),
        "answer": ("text", some("y", "N", "n", None), ["answer"]),
        "agreed": ("character(5)", some("Yes", "yes", "NO"), ["agreed"]),
        "label": ("text", some(*LABELS), ["label", "label:agreed"]),
        "day": ("date", days if postgres else list(map(str, days)), ["day", "month(day)", "year(day)"]),
        "moment": (
            "timestamptz",
            moments if postgres else [moment.isoformat() for moment in moments],
            ["moment", "weekday(moment)"],
        ),
        "amount": ("double precision", random.normal(size=N).tolist(), []),
        "kind": ("text", some(LONG + "one", LONG + "two", "short"), []),
    }


def dump(connection, postgres):
    if postgres:
        with connection.cursor().copy("COPY input TO STDOUT (FORMAT csv, HEADER)") as copy:
            return b"".join(copy)
    cursor = connection.execute("SELECT * FROM input")
    text = io.StringIO()
    csv.writer(text).writerows([[column[0] for column in cursor.description], *cursor])
    return text.getvalue().encode()


@pytest.mark.parametrize("seed", range(12))
def test_sql_equals_predict_on_the_table_that_was_dumped(sqlite_service, sql_database, seed):
    random = np.random.default_rng(seed)
    postgres = sql_database.dialect == "postgres"
    table = random_table(random, postgres)
    rows = [dict(zip(table, row, strict=True)) for row in zip(*(each[1] for each in table.values()), strict=True)]
    sql_database.create("input", {name: each[0] for name, each in table.items()}, rows)
    if postgres:
        sql_database.connection.execute("SET TIME ZONE 'America/Los_Angeles'")
    dumped = dump(sql_database.connection, postgres)
    options = {"na_values": "[-999]", "types": '{"answer": "boolean"}', "fold_case": seed % 3 == 0}
    dataset = sqlite_service.upload(dumped, **options)["id"]
    model = sqlite_service.train(
        dataset,
        target="kind" if seed % 2 else "amount",
        features=[random.choice(terms) for _, _, terms in table.values() if terms],
        preprocess={"categorical": ["level"]},
        timezone=random.choice(["UTC", "Asia/Kolkata", "Europe/London"]),
        cv="none",
        **{"model": "tree"} if seed % 4 == 2 else {"penalty": {"type": "ridge", "lambda": 0.1}},
    )["id"]
    if postgres:
        # The session that scores need not be set like the one that dumped.
        sql_database.connection.execute("SET TIME ZONE 'Asia/Tokyo'; SET DateStyle = 'SQL, DMY'")
    expected = ok(sqlite_service.http.post(f"/models/{model}/predict", content=dumped))
    result = sql_database.score(sqlite_service, model)
    assert_equals_prediction(result.fetchall(), expected)
    assert len({column[0] for column in result.description}) == len(result.description)


@pytest.fixture(scope="module")
def by_the_clock(sqlite_service):
    """Models of times with and without a zone, in Paris."""
    times = [f"2024-03-{day:02}T23:30" for day in range(1, 29)]
    spec = {"features": ["t", "weekday(t)"], "target": "y", "timezone": "Europe/Paris", "penalty": "none", "cv": "none"}
    tables = ({"t": [time + zone for time in times], "y": np.arange(28) % 7 + np.arange(28) / 9} for zone in ("Z", ""))
    return [sqlite_service.train(table, **spec)["id"] for table in tables]


def test_times_with_and_without_a_zone_are_read_alike(sqlite_service, by_the_clock, sql_database):
    rows = [{"t": t} for t in ("2024-07-01T23:30:00Z", "2024-07-01 23:30", "2024-01-01T01:00:00+09:00", "2024-07-01")]
    sql_database.create("input", {"t": "text"}, rows)
    for model in by_the_clock:
        result = sql_database.score(sqlite_service, model).fetchall()
        assert_equals_prediction(result, sqlite_service.predict(model, rows))


def test_a_cell_that_sql_cannot_read_gives_null_and_not_a_filled_value(sqlite_service, sql_database):
    model = sqlite_service.train("x;y\n1,5;3\n2,5;5\n1.000,5;2001\n", target="y", penalty="none", cv="none")["id"]
    rows = [{"x": x} for x in ("1.000,5", "2,25", "NA", "twelve", "1.125")]
    result = [value for (value,) in sql_database.run_export(sqlite_service, model, {"x": "text"}, rows)]
    assert result == [*map(pytest.approx, sqlite_service.predict(model, rows[:3])["predictions"]), None, None]


@pytest.mark.parametrize(
    ("dialect", "names", "levels"),
    [
        ("postgres", [LONG + "a", LONG + "b"], "ab"),
        ("sqlite", ["t", "T"], "ab"),
        ("sqlite", "ab", ["съешь же", "французских"]),
    ],
)
def test_what_a_dialect_cannot_tell_apart_is_refused(sqlite_service, dialect, names, levels):
    table = dict(zip(names, ([1.5, 2.5, 4.5, 3.5], [*levels] * 2), strict=True)) | {"y": [1, 2, 4, 8]}
    dataset = sqlite_service.upload(table, fold_case=True)["id"]
    model = sqlite_service.train(dataset, target="y", penalty="none", cv="none")["id"]
    problem(sqlite_service.http.get(f"/models/{model}/export?format=sql&dialect={dialect}"), 422, "not_exportable")


def test_zones_slashes_and_flags_in_text_are_read_as_predict_reads_them(sqlite_service, sql_database):
    times = ["2024-01-02 20:00:00-08", "2024-01-05 03:00:00+00", "2024-01-09 20:00:00-0800", "2024/01/12"] * 6
    table = {"t": times, "x": ["125 b", "130.5", "128 ep"] * 8, "y": np.random.default_rng(0).normal(size=24)}
    model = sqlite_service.train(table, target="y", features=["t", "x"], penalty="none")["id"]
    rows = as_rows(table)
    result = sql_database.run_export(sqlite_service, model, {"t": "text", "x": "text"}, rows)
    assert_equals_prediction(result, sqlite_service.predict(model, rows))
