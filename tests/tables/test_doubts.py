"""Columns that could be misread: each is read rightly, or gets a warning. Their ordinary twins get none."""

from datetime import datetime, time
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

AGES = list(range(18, 81))
NORMAL = np.random.default_rng(0).normal(size=200).round(2).tolist()


@pytest.mark.parametrize(
    ("cells", "stand_ins"),
    [
        ([*AGES, -1, -1], [-1]),
        ([*AGES, 999, 999], [999]),
        ([*AGES, -9, -9, -8], [-9, -8]),
        ([*NORMAL, -99.9, -99.9], [-99.9]),
        ([1, 2, 3, 4, 5] * 9 + [98, 99, 99], [98, 99]),
        ([1, 2, 3, 4, 5] * 9 + [9] * 5, [9]),
        ([-999, -999, 0, 0, *range(12_000, 90_000, 3000)], [-999]),
        ([-9, -9, *range(50)], [-9]),
        ([-1, 1, 2, 3, 4, 5] * 3, [-1]),
        ([*AGES, 999, 999, 1500], [999]),
        ([0, 1, 3, 9] * 9, None),
        ([-10, 0, 5, 10] * 9, None),
        ([*AGES, 999], None),
        ([*range(100), 99, 99], None),
        ([-1, 0, 1] * 9, None),
        ([-1, 1] * 9, None),
        ([*range(-5, 30)] * 2, None),
        ([199, 249, 299, 399, 999, 999], None),
        ([0, 1, 2, 3] * 9 + [9, 9], None),
        ([9, 9, 50, 51, 52, 53] * 3, None),
    ],
)
def test_a_stand_in_for_missing_recurs_far_from_the_rest(tables, cells, stand_ins):
    stored = tables.cells(cells)
    assert stored.column("x").stand_ins == stand_ins
    assert ("suspected_missing" in stored.codes) == bool(stand_ins)
    if stand_ins:
        assert "suspected_missing" not in tables.cells(cells, na_values=stand_ins).codes


def test_two_digit_years_on_both_sides_of_the_pivot_ask_for_one(tables):
    born = [f"03/25/{year}" for year in range(40, 100)]
    assert "year_pivot" in tables.cells(born).warning("ambiguous_dates").message
    assert "year_pivot" in tables.cells(born[20:25]).warning("ambiguous_dates").message
    settled = tables.cells(born, year_pivot=1920)
    assert (settled.codes, settled.data["x"][0], settled.data["x"][-1].year) == ([], datetime(1940, 3, 25), 1999)


def test_a_year_that_may_come_first_asks_for_the_format(tables):
    days = [f"24-01-{day:02}" for day in range(1, 29)]
    assert "date_format" in tables.cells(days).warning("ambiguous_dates").message
    settled = tables.cells(days, date_format="%y-%m-%d")
    assert (settled.codes, settled.data["x"][-1]) == ([], datetime(2024, 1, 28))
    assert tables.cells([f"{day:02}-01-24" for day in range(1, 29)]).codes == []


def test_a_date_that_reads_both_ways_follows_its_neighbour(tables):
    assert tables.read("a,b\n13/01/2024,01/02/2024\n14/01/2024,03/02/2024\n").data["b"][0] == datetime(2024, 2, 1)


@pytest.mark.parametrize(
    ("name", "suspected"),
    [
        ("signup_date", True),
        ("OrderDate", True),
        ("created_at", True),
        ("salary", False),
        ("steps_per_day", False),
        ("order_day", True),
        ("day_sales", False),
        ("full_time_salary", False),
        ("year_to_date", False),
    ],
)
def test_spreadsheet_serials_are_suspected_under_a_dates_name(tables, name, suspected):
    text = f"{name},y\n45292,1.5\n45301,2.5\n45377,0.5\n"
    assert tables.read(text).codes == ["ambiguous_dates"] * suspected
    assert tables.read(text, types={name: "numeric"}).codes == []


@pytest.mark.parametrize("twin", ["basic.", "ｂａｓｉｃ", "Basic"])
def test_labels_that_look_alike_are_reported(tables, twin):
    assert twin in tables.cells(["basic", "pro", twin, "basic"]).warning("similar_levels").message


def test_labels_that_differ_in_a_sign_are_not_alike(tables):
    assert tables.cells(["A", "A+", "A-", "C", "C#"]).codes == []


@pytest.mark.parametrize("first", [1450000000000000001, 89014103211118510720])
def test_whole_numbers_that_floats_would_merge_are_labels(tables, small_batches, first):
    ids = [first] * 60 + [first + 1, first + 2]
    as_parquet = tables.parquet({"x": pa.array(list(map(Decimal, ids)), pa.decimal128(38, 0))})
    for stored in (tables.cells(ids), tables.read(as_parquet)):
        assert (stored.data["x"], stored.codes) == (list(map(str, ids)), ["long_integers"])
    assert tables.cells(ids, types={"x": "numeric"}).column("x").type == "numeric"


def test_long_numbers_that_stay_apart_are_numbers(tables):
    assert tables.cells([1700000000000000000, 1700000001000000000]).column("x").type == "numeric"


def test_flags_beside_figures_are_taken_off(tables):
    stored = tables.cells(["125 b", "130.5", ":", "128 ep", ": c", "131"])
    assert (stored.data["x"], stored.codes) == ([125, 130.5, None, 128, None, 131], ["unit_removed"])
    classes = tables.cells(["5 b", "5 c", "6 b"])
    assert (classes.column("x").type, classes.codes) == ("categorical", [])


def test_numbers_among_many_placeholders_do_not_turn_to_labels_in_silence(tables):
    assert "mixed_column" in tables.cells([".."] * 60 + AGES[:20]).codes


def test_commas_in_one_column_beside_points_in_others_are_doubted(tables):
    text = 'choices,height\n1,150.5\n"1,10",151.5\n"2,3",152.5\n'
    assert tables.read(text).warning("ambiguous_numbers").column == "choices"


@pytest.mark.parametrize(
    ("text", "is_index"),
    [
        (",x\n0,5\n3,6\n7,2\n", True),
        (",x\n3,5\n0,6\n7,2\n", False),
        ("0,5\n3,6\n7,2\n", False),
        ("n,x\n0,5\n3,6\n", False),
    ],
)
def test_rising_whole_numbers_under_a_blank_header_are_an_index(tables, text, is_index):
    assert tables.read(text).profile.columns[0].row_index == is_index


@pytest.mark.parametrize(
    ("cell", "zone"), [("2024-01-01 20:00", None), ("2024-01-01T20:00Z", "utc"), ("2024-01-01 20:00-08", "offset")]
)
def test_a_column_remembers_whether_its_times_had_a_zone(tables, cell, zone):
    assert tables.cells([cell]).column("x").spelling.zone == zone


def test_fractions_among_percentages_are_doubted_in_training_and_prediction(tables):
    stored = tables.cells(["12%", "30%", "0", "45%"])
    assert stored.codes == ["unit_removed"]
    as_text, as_cells = "n,x\n1,12%\n2,0.12\n3,30%\n", tables.workbook(a=[["x"], ["12%"], [0.12], ["30%"]])
    for file in (as_text, as_cells):
        assert "unit_differs" in tables.read(file).codes
        [batch] = tables.conform(file, [stored.column("x")])
        assert [notice.code for notice in batch.warnings] == ["unit_differs"]


def test_a_quoted_thousands_separator_elsewhere_does_not_make_a_point_one(tables):
    trained = tables.read("n;x\n1;1,5\n2;2,25\n").column("x")
    [batch] = tables.conform('x,note\n1.125,"1,234.50"\n', [trained])
    assert batch.columns["x"].to_pylist() == [1.125]


def test_milliseconds_under_a_dates_name_are_suspected(tables):
    assert tables.read('[{"date": 1704067200000}, {"date": 1704153600000}]').codes == ["ambiguous_dates"]


def test_long_ids_that_passed_through_a_float_column_stay_apart(tables):
    assert tables.cells(["1450000000000000001.0", "1450000000000000002.0"]).codes == ["long_integers"]


def test_times_of_day_in_a_workbook_stay_dates_for_a_model_that_took_them_so(tables):
    file = tables.workbook(a=[["n", "x"], [1, time(18)], [2, time(6, 30)]])
    assert tables.read(file).data["x"] == [64_800, 23_400]
    [batch] = tables.conform(file, [tables.read(file, types={"x": "datetime"}).column("x")])
    assert [each.time() for each in batch.columns["x"].to_pylist()] == [time(18), time(6, 30)]


def test_a_second_table_of_labels_is_reported(tables):
    first = "item,price,count\n" + "".join(f"item {n},{n}.5,{n * n}\n" for n in range(12))
    assert "second_table" in tables.read(first + "\nStaff\nname,role,office\nAda,lead,north\nBo,clerk,south\n").codes


def test_the_names_of_two_index_levels_are_no_row_of_data(tables):
    rows = "".join(f"{region},{year},{year % 7}.5,{year % 5}\n" for region in "NS" for year in range(2020, 2024))
    stored = tables.read(",,sales,sales\n,,mean,count\nregion,year,,\n" + rows)
    assert (stored.data["region"][0], stored.data["year"][0], stored.profile.n_rows) == ("N", 2020, 8)
