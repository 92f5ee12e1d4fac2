"""Files as pandas, R, NumPy, spreadsheets and archivers write them."""

import io
import zipfile
from datetime import datetime, time, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from app.spec.reading import TableLimits

FRAME = pd.DataFrame({"a": [1, 2, 4], "b": [0.5, None, 2.5], "c": ["x", "y", "x"]}, index=[3, 7, 9])
DATA = {"a": [1, 2, 4], "b": [0.5, None, 2.5], "c": ["x", "y", "x"]}
ROWS = "".join(f"{2000 + n} {n * 1.5} {n % 5}\n" for n in range(30))


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def rewritten(workbook, change):
    with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        return zipped(**{name: change(name, archive.read(name)) for name in archive.namelist()})


@pytest.mark.parametrize("orient", ["columns", "index", "split", "records", "table"])
def test_every_json_form_of_pandas(tables, orient):
    stored = tables.read(FRAME.to_json(orient=orient))
    assert {name: stored.data[name] for name in DATA} == DATA
    assert stored.codes == []


def test_nested_objects_without_row_numbers_are_doubted(tables):
    assert tables.read('{"a": {"p": 1, "q": 2}, "b": {"p": 3, "q": 4}}').codes == ["doubtful_header"]


def test_the_three_header_rows_of_pandas(tables):
    columns = pd.MultiIndex.from_product([["Close", "Open"], ["ACME"]], names=["Price", "Ticker"])
    frame = pd.DataFrame(
        np.arange(20.0).reshape(10, 2) + 0.5, pd.date_range("2024-01-01", periods=10, name="Date"), columns
    )
    stored = tables.read(frame.to_csv())
    assert (list(stored.data), stored.profile.n_rows, stored.codes) == (
        ["Date", "Close", "Open"],
        10,
        ["units_skipped"],
    )


def test_categories_of_whole_numbers_in_parquet_are_labels(tables):
    content = FRAME.astype({"a": "category"}).to_parquet()
    assert tables.read(content).types == ["categorical", "numeric", "categorical"]
    assert tables.read(content, types={"a": "numeric"}).data["a"] == [1, 2, 4]


def test_sparks_timestamps_reach_the_year_9999(tables):
    far = pa.array([datetime(9999, 12, 31)], pa.timestamp("us"))
    assert tables.read(tables.parquet({"x": far}, use_deprecated_int96_timestamps=True)).data["x"] == far.to_pylist()


def test_durations_in_a_workbook_are_seconds(tables):
    rows = [
        ["took", "at", "day"],
        [timedelta(hours=30), time(8, 30), datetime(1905, 3, 1)],
        [timedelta(seconds=1.5), time(0, 1), datetime(2024, 1, 2)],
    ]
    stored = tables.read(tables.workbook(s=rows))
    assert (stored.data["took"], stored.data["at"], stored.types[2]) == ([108_000, 1.5], [30_600, 60], "datetime")
    assert [notice.column for notice in stored.profile.warnings] == ["took", "at"]


def test_a_spill_error_is_a_missing_value(tables):
    book = tables.workbook(s=[["x", "y"], [1, 2], ["#N/A", 5]])
    assert tables.read(rewritten(book, lambda _, xml: xml.replace(b"#N/A", b"#SPILL!"))).data["x"] == [1, None]


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx", "t.json"])
def test_a_zip_of_one_table_is_read(tables, name):
    content = {
        "t.csv": FRAME.to_csv(index=False),
        "t.parquet": tables.parquet(DATA),
        "t.xlsx": tables.workbook(s=[list(DATA), *zip(*DATA.values(), strict=True)]),
        "t.json": FRAME.to_json(),
    }[name]
    assert tables.read(zipped(**{name: content, "README.txt": "Notes", f"__MACOSX/._{name}": "\0"})).data == DATA


def test_a_zip_of_several_tables_or_a_damaged_one_is_refused(tables):
    assert "'a.csv', 'b.csv'" in tables.refusal(zipped(**{"a.csv": "x\n1\n", "b.csv": "x\n2\n"})).detail
    whole = zipped(**{"a.csv": ROWS})
    assert tables.refusal(whole[:60] + bytes(20) + whole[80:]).code == "unreadable_file"


def stata(version):
    file = io.BytesIO()
    FRAME.to_stata(file, version=version)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (stata(114), "Stata"),
        (stata(118), "Stata"),
        (b"$FL2@(#) SPSS DATA FILE", "SPSS"),
        (bytes(12) + b"\xc2\xea\x81\x60\xb3\x14", "SAS"),
        (b"HEADER RECORD*******LIBRARY HEADER RECORD!!!!!!!", "SAS"),
        (b"% About shops\n\n@RELATION shop\n@attribute size numeric\n@data\n1\n", "ARFF"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_statistical_packages_file_is_named_with_a_way_to_convert_it(tables, content, name):
    error = tables.refusal(content)
    assert error.code == "unsupported_format"
    assert name in error.detail
    assert "pandas." in error.detail


@pytest.mark.parametrize(
    ("head", "names"),
    [
        ("# year t rain\n", ["year", "t", "rain"]),
        ("Hilltop\nValues marked with a star are estimates\nyear t rain\n", ["year", "t", "rain"]),
        ("".join(f"# gauge note {n}\n" for n in range(150)), ["column_1", "column_2", "column_3"]),
        ("t rain\n", ["column_1", "t", "rain"]),
    ],
    ids=["commented header", "sentence", "long comments", "row names"],
)
def test_what_stands_above_a_spaced_table(tables, head, names):
    stored = tables.read(head + ROWS)
    assert (list(stored.data), stored.data[names[1]]) == (names, [n * 1.5 for n in range(30)])


def test_a_second_header_of_years_is_skipped(tables):
    stored = tables.read("Site,Sales,,Cost\n,2022,2023,2022\n" + "".join(f"s{n},{n},{n % 3},4\n" for n in range(9)))
    assert (stored.profile.n_rows, stored.codes) == (9, ["units_skipped"])


def test_a_header_whose_words_recur_below_is_doubted(tables):
    assert tables.read("red,s\nblue,m\nred,m\nblue,s\n").codes == ["doubtful_header"]


def test_subtotals_are_told_by_their_group(tables):
    rows = "region,sales\nNorth,1.5\nNorth,2\n{},3.5\nSouth,9\nSouth,1\n"
    assert tables.read(rows.format("North Total")).codes == ["totals_row"]
    assert tables.read(rows.format("Population total")).codes == []


@pytest.mark.parametrize("between", ["\nYearly figures\nmonth,gain\n", "Yearly figures\nyear,sum\n", "\nyear,sum\n"])
def test_a_second_table_is_reported_with_the_option_that_cuts_it_off(tables, between):
    first = "month,gain\n" + "".join(f"{202001 + n},{n % 5}.5\n" for n in range(12))
    text = first + between + "2020,30.0\n2021,31.0\n"
    message = tables.read(text).warning("second_table").message
    assert f"line {14 + between.startswith(chr(10))} " in message
    cut = tables.read(text, skip_footer=int(message.rpartition(" ")[2].rstrip(".")))
    assert (cut.data, "second_table" in cut.codes) == (tables.read(first).data, False)


def test_files_that_are_joined_end_to_end_are_one_table(tables):
    assert tables.read("x,y\n1,2.5\n4,1.5\n\nx,y\n3,0.5\n5,7.5\n").codes == ["rows_skipped"]


@pytest.mark.parametrize("form", ["zeros", "dictionary", "prefixes", "workbook", "zip", "digits"])
def test_a_file_that_unpacks_beyond_the_limit_is_refused(tables, form):
    text = "x" * 30_000
    options = {"use_dictionary": False, "column_encoding": {"x": "DELTA_BYTE_ARRAY"}}
    content = {
        "zeros": lambda: tables.parquet({"x": np.zeros(200_000, np.int8)}),
        "dictionary": lambda: tables.parquet({"x": [text] * 100}),
        "prefixes": lambda: tables.parquet({"x": [text] * 100}, **options),
        "workbook": lambda: with_one_shared_text(tables.workbook(s=[[1]] * 100), text),
        "zip": lambda: zipped(**{"a.csv": "x\n" + "10\n" * 400_000}),
        "digits": lambda: "x\n" + "1\n" * 200_000,
    }[form]()
    assert tables.refusal(content, TableLimits(max_unpacked_bytes=10**6)).code == "unpacked_too_large"


def with_one_shared_text(workbook, text):
    """Every cell, which holds 1, then refers to the second shared text."""
    with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        parts = {name: archive.read(name).replace(b't="n"', b't="s"') for name in archive.namelist()}
    return zipped(**parts | {"xl/sharedStrings.xml": f"<sst><si><t>a</t></si><si><t>{text}</t></si></sst>"})
