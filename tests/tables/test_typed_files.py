"""Orders of labels, and the types that Parquet and JSON bring with them."""

import io
import json
import subprocess
import sys
from datetime import datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pydantic import ValidationError

from app.features.frame import from_arrow, join_frames
from app.spec.reading import ReadOptions

SIZES = ["low", "mid", "high"]


def saved(**columns):
    return pd.DataFrame(columns).to_parquet()


def order_of(stored, name):
    return stored.column(name).spelling.order


def test_an_ordered_category_keeps_its_order_with_levels_that_no_row_has(tables):
    stored = tables.read(saved(size=pd.Categorical(["high", "low", None], SIZES, ordered=True)))
    assert (order_of(stored, "size"), stored.data) == (SIZES, {"size": ["high", "low", None]})
    assert stored.column("size").n_unique == 2
    assert order_of(tables.read(saved(size=pd.Categorical(["high", "low"], SIZES))), "size") is None


def test_a_polars_enum_is_ordered(tables):
    file = io.BytesIO()
    pl.DataFrame({"size": pl.Series(["high", "low"], dtype=pl.Enum(SIZES))}).write_parquet(file)
    assert order_of(tables.read(file.getvalue(), types={"size": "categorical"}), "size") == SIZES


def test_every_batch_carries_the_order(tables, small_batches):
    cells = [""] * 60 + ["high"] * 60 + ["low", "mid"] * 30
    stored = tables.cells(cells, types={"x": SIZES})
    column = from_arrow(pa.parquet.read_table(io.BytesIO(stored.file))["x"])
    assert (column.levels, column.ordered) == (SIZES, True)
    assert column.codes.tolist() == [-1] * 60 + [2] * 60 + [0, 1] * 30
    batches = tables.conform("n,x\n" + "1,huge\n" * 60 + "1,mid\n", stored.profile.columns)
    joined = join_frames([{"x": from_arrow(batch.columns["x"])} for batch in batches])["x"]
    assert (joined.levels, joined.ordered) == ([*SIZES, "huge"], True)


def test_listed_levels_are_read_as_the_cells_are(tables):
    stored = tables.cells(["yes", "no", "YES", "yes", "NA", "n/a"], types={"X": ["Yes", " No", "NA"]})
    assert order_of(stored, "x") == ["yes", "no", "NA"]
    assert stored.data["x"] == ["yes", "no", "yes", "yes", "NA", None]
    assert stored.profile.read_as["types"]["x"] == ["yes", "no", "NA"]


def test_a_level_that_the_order_lacks_is_refused(tables):
    error = tables.refusal("size,y\nlow,1\nhuge,2\n", types={"size": SIZES})
    assert error.code == "wrong_type"
    assert "'huge'" in error.detail


@pytest.mark.parametrize("stated", [[], ["a", "a"], [["a"]], [None], "label", {"a": 1}])
def test_a_faulty_order_is_refused(stated):
    with pytest.raises(ValidationError, match="'size'"):
        ReadOptions(types={"size": stated})


@pytest.mark.parametrize(
    ("values", "given"), [([10, 2, 10], [2, 10]), ([0.5, 1.0, None], [0.5, 1]), (["10", "2", "2"], ["10", "2"])]
)
def test_categories_are_labels_that_remember_their_type(tables, values, given):
    rows = json.dumps([{"g": value} for value in values])
    for stored in (tables.read(saved(g=pd.Categorical(values))), tables.read(rows, types={"g": "categorical"})):
        column = stored.column("g")
        assert column.type == "categorical"
        assert column.as_given(column.in_order(set(stored.data["g"]) - {None})) == given


def test_digit_strings_beside_numbers_are_labels(tables):
    columns = {"zip": ["10001", None], "gaps": ["12", "?"], "price": ["1.5", "2"], "n": [1, 2]}
    for content in (tables.parquet(columns), json.dumps(columns)):
        assert tables.read(content).types == ["categorical", "numeric", "numeric", "numeric"]
    assert tables.read(tables.parquet({"zip": ["10001", "94103"], "n": ["1", "2"]})).types == ["numeric"] * 2
    assert tables.read(tables.workbook(sheet=[["zip", "n"], ["10001", 1], ["94103", 2]])).types == ["numeric"] * 2


@pytest.mark.parametrize("frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "W", "W-WED", "D", "h", "min", "ns"])
def test_a_period_is_its_start(tables, frequency):
    periods = pd.PeriodIndex(["1961-05-17", None, "2024-02-29"], freq=frequency)
    expected = [None if start is pd.NaT else start for start in periods.to_timestamp()]
    assert tables.read(saved(p=periods)).data["p"] == expected


def test_intervals_are_labels_in_rising_order(tables):
    bins = pd.arrays.IntervalArray.from_tuples([(10, 50), None, (2, 10)])
    stored = tables.read(saved(bin=bins, y=[1, 2, 3]))
    assert stored.data == {"bin": [str(bins[0]), None, str(bins[2])], "y": [1, 2, 3]}
    assert order_of(stored, "bin") == [str(bins[2]), str(bins[0])]


def test_periods_and_intervals_are_known_without_pandas(tables):
    source = tables.save(saved(p=pd.period_range("2020Q2", periods=1, freq="Q"), bin=pd.interval_range(0, 1)))
    table = tables.folder / "alone.parquet"
    script = (
        "import sys; from pathlib import Path; from app.tables.ingest import ingest, ReadOptions, TableLimits;"
        "ingest(*map(Path, sys.argv[1:]), ReadOptions(), TableLimits(), lambda *_: None)"
    )
    subprocess.run([sys.executable, "-c", script, source, table], check=True)
    assert pa.parquet.read_table(table).to_pydict() == {"p": [datetime(2020, 4, 1)], "bin": ["(0, 1]"]}
