"""Ordinary tables go in, as Parquet and as JSON Lines, and what was given comes back."""

import dataclasses
import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from betahat import BetahatWarning, Client, uploads

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")

N = 60
ROW = np.arange(N)
X = np.random.default_rng(0).normal(size=N)
NOISY = X + np.random.default_rng(1).normal(size=N)
QUICK = {"penalty": "none", "cv": "none"}


@pytest.fixture(scope="module")
def client(sqlite_service):
    with Client(sqlite_service.url) as own:
        yield own


@pytest.fixture(params=["parquet", "json lines"])
def each_format(request, monkeypatch):
    if request.param == "json lines":
        monkeypatch.setattr(uploads, "find_spec", lambda _: None)


def columns_read(client, table):
    dataset = client.get(f"/datasets/{client.upload(table)}")
    assert dataset["n_rows"] == N
    return {column["name"]: column for column in dataset["columns"]}


def check(read, expected):
    """`expected` has each column's type, its number of missing cells, and its least value or its levels."""
    found = {
        name: (
            column["type"],
            column["n_missing"],
            {each["level"] for each in column["top_levels"]} if column.get("top_levels") else column["min"],
        )
        for name, column in read.items()
    }
    assert found == expected


def with_gap(values, gap=None):
    return [*list(values)[:-1], gap]


def test_the_types_of_pandas(client, each_format):
    days = pd.date_range("2024-03-01 08:30", periods=N)
    words = ["a", "b"] * (N // 2)
    start = "2024-03-01T08:30:00"
    cases = {
        "nullable": (pd.array(with_gap(ROW), "Int64"), ("numeric", 1, 0)),
        "nullable float": (pd.array(with_gap(ROW + 0.5), "Float32"), ("numeric", 1, 0.5)),
        "half": (ROW.astype("float16"), ("numeric", 0, 0)),
        "infinite": (with_gap(ROW + 0.1, np.inf), ("numeric", 1, 0.1)),
        "flag": (pd.array(with_gap(ROW % 2 == 0), "boolean"), ("boolean", 1, {True, False})),
        "object flag": (with_gap(ROW % 2 == 0, np.nan), ("boolean", 1, {True, False})),
        "string": (pd.array(with_gap(words), "string"), ("categorical", 1, {"a", "b"})),
        "object": (pd.Series(with_gap(words, np.nan), dtype=object), ("categorical", 1, {"a", "b"})),
        "arrow": (pd.array(with_gap(ROW), "int32[pyarrow]"), ("numeric", 1, 0)),
        "arrow text": (pd.array(with_gap(words), pd.ArrowDtype(pa.string())), ("categorical", 1, {"a", "b"})),
        "arrow codes": (
            pd.arrays.ArrowExtensionArray(pa.array(with_gap(words)).dictionary_encode()),
            ("categorical", 1, {"a", "b"}),
        ),
        "sparse": (pd.arrays.SparseArray(ROW % 3 + 1, fill_value=1), ("numeric", 0, 1)),
        "dummy": (pd.get_dummies(words, sparse=True)["a"], ("boolean", 0, {True, False})),
        "cut": (pd.cut(ROW, [0, 9, 100]), ("categorical", 1, {"(0, 9]", "(9, 100]"})),
        "interval": (pd.cut(ROW, [-1, 9, 100]).astype("interval"), ("categorical", 0, {"(-1, 9]", "(9, 100]"})),
        "pairs": (pd.Categorical([(1, 2)] * N, ordered=True), ("categorical", 0, {"[1, 2]"})),
        "many": (pd.Categorical([7] * N, range(20_000), ordered=True), ("categorical", 0, {"7"})),
        "time": (with_gap(days, pd.NaT), ("datetime", 1, start)),
        "nanoseconds": (days.as_unit("ns") + pd.Timedelta(1, "ns"), ("datetime", 0, start)),
        "zoned": (days.tz_localize("Europe/Berlin"), ("datetime", 0, "2024-03-01T07:30:00")),
        "date": (with_gap(days.date), ("datetime", 1, "2024-03-01")),
        "period": (with_gap(pd.period_range("2020-01", periods=N, freq="M"), pd.NaT), ("datetime", 1, "2020-01-01")),
        "duration": (with_gap(pd.to_timedelta(ROW + 1.5, unit="min"), pd.NaT), ("numeric", 1, 90)),
        "decimal": (with_gap([Decimal("1.234") + row for row in range(N)], Decimal("NaN")), ("numeric", 1, 1.234)),
        "uuid": ([uuid.UUID(int=10)] * N, ("categorical", 0, {str(uuid.UUID(int=10))})),
    }
    frame = pd.DataFrame({name: values for name, (values, _) in cases.items()})
    check(columns_read(client, frame), {name: expected for name, (_, expected) in cases.items()})


def test_the_types_of_polars(client, each_format):
    days = pl.Series([dt.datetime(2024, 3, 1, 8, 30) + dt.timedelta(days=row) for row in range(N)])
    words = with_gap(["a", "b"] * (N // 2))
    cases = {
        "float": (pl.Series(with_gap(ROW + 0.5, np.nan)), ("numeric", 1, 0.5)),
        "wide": (pl.Series(range(N), dtype=pl.Int128), ("numeric", 0, 0)),
        "string": (pl.Series(words), ("categorical", 1, {"a", "b"})),
        "category": (pl.Series(words, dtype=pl.Categorical), ("categorical", 1, {"a", "b"})),
        "enum": (pl.Series(words, dtype=pl.Enum(["b", "a"])), ("categorical", 1, {"a", "b"})),
        "object": (pl.Series(words, dtype=pl.Object), ("categorical", 1, {"a", "b"})),
        "zoned": (days.dt.replace_time_zone("Europe/Berlin"), ("datetime", 0, "2024-03-01T07:30:00")),
        "date": (days.dt.date(), ("datetime", 0, "2024-03-01")),
        "duration": (days - dt.datetime(2024, 3, 1), ("numeric", 0, 8.5 * 3600)),
        "decimal": (pl.Series([Decimal("1.234") + row for row in range(N)]), ("numeric", 0, 1.234)),
    }
    frame = pl.DataFrame({name: values for name, (values, _) in cases.items()} | {"lists": [[1, 2]] * N})
    with pytest.warns(BetahatWarning, match="nested_column"):
        check(columns_read(client, frame.lazy()), {name: expected for name, (_, expected) in cases.items()})


def test_a_mixed_column_is_read_as_in_a_file(client):
    frame = pd.DataFrame(
        {"x": X, "count": with_gap(range(N), "n/a"), "rooms": [1, 2, "3+"] * (N // 3), "long": [2**70] * N}
    )
    read = columns_read(client, frame[["x", "count", "rooms"]])
    expected = {"count": ("numeric", 1, 0), "rooms": ("categorical", 0, {"1", "2", "3+"})}
    check(read, expected | {"x": ("numeric", 0, X.min())})
    assert columns_read(client, frame[["long"]])["long"]["min"] == 2**70


def test_names_that_are_repeated_or_not_text(client):
    frame = pd.DataFrame(np.column_stack([X] * 4), columns=["a", "a", 7, ("b", 1)])
    frame.index = pd.MultiIndex.from_arrays([ROW % 3, ROW, ROW], names=["shop", None, "a"])
    assert list(columns_read(client, frame)) == ["shop", "a", "a_2", "7", "('b', '1')"]


def test_an_array_with_numbers_for_names_and_numpy_in_the_spec(client):
    array = np.column_stack([1 + 2 * X + 3 * X**2, X, X**2, NOISY])
    model = client.train(
        array, 0, features=pd.RangeIndex(1, 3), seed=np.int64(1), cv={"folds": np.int8(3)}, penalty="none"
    )
    assert model.coefficients().estimate.tolist() == pytest.approx([1, 2, 3])
    assert model.predict(array, keep=[3]).prediction.tolist() == pytest.approx(array[:, 0])
    assert model.predict(pd.DataFrame(array).iloc[5]).prediction.to_dict() == {5: pytest.approx(array[5, 0])}
    lambdas = np.array([0.5, 0.25], "float32")
    model = client.train(
        pd.DataFrame(array), np.int64(0), exclude=np.array([3]), penalty={"type": "ridge", "lambda": lambdas}
    )
    assert [each["name"] for each in model.json["inputs"]] == ["1", "2"]
    assert model.json["fit"]["lambda"] == 0.25
    with pytest.raises(TypeError, match="one row or one column"):
        model.predict(array[0])
    with pytest.raises(TypeError, match="not its values"):
        client.train(array, array[:, 0])


@pytest.mark.parametrize(
    "target",
    [
        pd.Categorical((NOISY > 0).astype(int)),
        pd.Categorical(np.where(NOISY > 0, "10", "20"), ["20", "10", "30"], ordered=True),
        pd.Categorical(np.where(NOISY > 0, 1.0, 2.5)),
        pd.Categorical(NOISY > 0),
        pd.cut(NOISY, [-10, -1, 1, 10]),
    ],
    ids=["integers", "digits", "floats", "booleans", "intervals"],
)
def test_a_target_comes_back_with_its_categories(client, target):
    frame = pd.DataFrame({"x": X, "y": target}, index=ROW[::-1] // 2)
    model = client.train(client.upload(frame), "y", **QUICK)
    predicted = client.predict(model.id, frame, keep="y")
    pd.testing.assert_series_equal(predicted.y, frame.y)
    assert predicted.prediction.dtype == target.dtype
    assert predicted.prediction.cat.categories.equals(target.categories)
    assert (predicted.prediction == frame.y).mean() > 0.6


def test_categories_are_labels_in_their_order_for_any_client(client, each_format, sqlite_service):
    size = pd.Categorical.from_codes(ROW % 3, ["low", "mid", "high"], ordered=True)
    code = pd.Categorical.from_codes(ROW % 2, ["10", "20"])
    frame = pd.DataFrame({"size": size, "code": code, "x": X, "y": pd.Categorical((NOISY > 0).astype(int))})
    model = client.train(frame, "y", **QUICK)
    assert model.coefficients().term.tolist() == ["(intercept)", "size=mid", "size=high", "code=20", "x"]
    with Client(sqlite_service.url) as other:
        assert other.predict(model.id, {"size": "low", "code": "10", "x": [-9, 9]}).prediction.tolist() == [0, 1]


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.DataFrame.to_arrow], ids=["polars", "arrow"])
def test_polars_and_arrow_get_their_own_categories_back(client, convert):
    target = pl.Series(np.where(NOISY > 0, "up", "down")).cast(pl.Enum(["up", "down"]))
    frame = convert(pl.DataFrame({"x": X, "y": target, "day": [dt.date(2024, 1, 1)] * N}))
    predicted = client.train(frame, "y", features=["x"], **QUICK).predict(frame, keep=["day"])
    assert type(predicted) is type(frame)
    types, given = pa.table(predicted).schema, pa.table(frame).schema
    assert types.types[:2] == [given.field("day").type, given.field("y").type]
    assert (np.array(predicted["prediction"].to_numpy()) == target.to_numpy()).mean() > 0.6


def test_a_scored_frame_loses_no_column_when_it_is_scored_again(client):
    frame = pd.DataFrame({"x": X, "y": NOISY})
    model = client.train(frame, "y", **QUICK)
    scored = model.predict(frame.assign(prediction=1, prediction_=2), keep="*")
    assert list(scored) == ["x", "y", "prediction__", "prediction_", "prediction"]
    assert scored.iloc[0, 2:4].tolist() == [1, 2]


def test_rows_in_every_form(client):
    frame = pd.DataFrame({"x": X, "g": with_gap(["a", "b"] * (N // 2), np.nan), "y": NOISY})
    model = client.train(frame.to_dict("records"), "y", **QUICK)
    expected = model.predict(frame).prediction.tolist()
    point = dataclasses.make_dataclass("Point", ["x", "g"])
    many = [
        frame.to_dict(),
        frame.to_dict("series"),
        frame.to_records(),
        frame.itertuples(),
        [row for _, row in frame.iterrows()],
        list(map(point, frame.x, frame.g)),
    ]
    for rows in many:
        assert model.predict(rows).prediction.tolist() == expected
    for row in (frame.iloc[3], {"x": np.float64(X[3]), "g": np.str_("b")}, frame.iloc[3].to_dict()):
        assert model.predict(row).prediction.tolist() == pytest.approx([expected[3]])
    assert client.post("/predict", model=model.id, rows=frame.to_dict("records"))["predictions"] == pytest.approx(
        expected
    )
    with pytest.raises(ValueError, match="'x' has 2, 'g' has 1"):
        model.predict({"x": [1, 2], "g": ["a"]})


def test_one_column_and_rows_that_are_all_missing(client, each_format):
    model = client.train({"x": X, "y": 2 * X}, "y", **QUICK)
    column = pd.Series([np.nan, 1, np.nan], [7, 8, 9], name="x")
    assert model.predict(column).prediction.to_dict() == pytest.approx({7: 2 * X.mean(), 8: 2, 9: 2 * X.mean()})
