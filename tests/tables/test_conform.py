"""Files and single values sent for prediction."""

import math
from datetime import datetime

import pytest

from app.errors import Invalid
from app.spec.columns import ColumnSchema, Spelling, match_columns, match_inputs
from app.tables.columns.values import converter


def column(kind, name="x", **spelling):
    return ColumnSchema(name=name, type=kind, spelling=Spelling(**spelling))


def values(batches, name="x"):
    return [value for batch in batches for value in batch.columns[name].to_pylist()]


@pytest.mark.parametrize(
    ("cells", "expected", "result"),
    [
        (["1,234"], column("numeric", decimal=","), 1.234),
        (["1,234"], column("numeric"), 1234),
        (["1.234"], column("numeric", decimal=","), 1234),
        (["1.234", "2.5"], column("numeric", decimal=","), 1.234),
        (["1,234"] * 120 + ["2,5"], column("numeric"), 1.234),
        (["$5"], column("numeric"), 5),
        (["-999"], column("numeric", missing_words=["-999"]), None),
        (["03/04/2024"], column("datetime", date_format="%d/%m/%Y"), datetime(2024, 4, 3)),
        (["03/04/2024"] * 120 + ["03/14/2024"], column("datetime", date_format="%d/%m/%Y"), datetime(2024, 3, 4)),
        (["2024-03-04"], column("datetime", date_format="%d/%m/%Y"), datetime(2024, 3, 4)),
        (["7"], column("categorical"), "7"),
        (["NA"], column("categorical"), "NA"),
        (["NA"], column("categorical", missing_words=["NA"]), None),
        (["YES"], column("categorical", labels={"yes": "Yes"}), "Yes"),
    ],
)
def test_the_files_own_spelling_wins_and_then_the_remembered_one(tables, small_batches, cells, expected, result):
    batches = tables.conform("n,X \n" + "".join(f'1,"{cell}"\n' for cell in cells), [expected])
    assert values(batches)[0] == result
    assert not any(batch.bad or batch.warnings for batch in batches)


def test_true_numbers_ignore_the_remembered_mark(tables):
    expected = [column("numeric", decimal=",")]
    for content in (tables.workbook(s=[["x"], [1.234], ["NA"]]), '[{"x": 1.234}, {"x": "NA"}]'):
        assert values(tables.conform(content, expected)) == [1.234, None]


def test_dates_that_nothing_settles_are_reported(tables):
    expected = column("datetime", date_format="%Y-%m-%d")
    assert [notice.code for notice in tables.conform("x\n03/04/2024\n", [expected])[0].warnings] == ["ambiguous_dates"]
    assert values(tables.conform("x\n03/04/2024\n", [expected], date_format="%d/%m/%Y")) == [datetime(2024, 4, 3)]
    with pytest.raises(Invalid, match="year-first"):
        converter(expected)("03/04/2024")


def test_batches_carry_bad_cells_kept_fields_and_late_warnings(tables, small_batches):
    text = "id,x\n" + "007,1\n" * 60 + ",soon\n" + "008,2\n" * 5 + "Exported on Monday\n"
    first, second = tables.conform(text, [column("numeric")], keep=["ID"])
    assert (second.first_row, second.n_rows, first.bad) == (50, 16, [])
    assert (second.bad[0].column, second.bad[0].rows.tolist(), values([second])[10]) == ("x", [10], None)
    assert "'soon'" in second.bad[0].detail
    assert second.kept["ID"][9:12] == ["007", "", "008"]
    assert [notice.code for notice in first.warnings + second.warnings] == ["footer_skipped"]


@pytest.mark.parametrize("text", ["x,y\nabc,def\n1,2\n3,4\n", "x,y\n1,2\n3,4\nabc,\n", "x,y\nabc,def\n"])
def test_a_bad_row_at_either_end_keeps_its_place(tables, text):
    (batch,) = tables.conform(text, [column("numeric"), column("numeric", "y")])
    assert batch.n_rows == text.count("\n") - 1
    assert "'abc'" in batch.bad[0].detail


def test_an_absent_column_is_refused_unless_optional(tables):
    expected = [column("numeric", "area"), column("numeric", "price")]
    with pytest.raises(Invalid, match="Did you mean 'prize'") as caught:
        tables.conform("area,prize\n1,2\n", expected)
    assert caught.value.code == "missing_input"
    assert list(tables.conform("area\n1\n", expected, optional=["price"])[0].columns) == ["area"]
    assert tables.conform("area\n1\n2\n", [])[0].n_rows == 2


def test_single_values():
    number, label, truth = (converter(column(kind)) for kind in ("numeric", "categorical", "boolean"))
    assert [number(value) for value in (2, 2.5, " 1,5 ", "1,500")] == [2, 2.5, 1.5, 1500]
    assert all(math.isnan(number(value)) for value in (None, "", "n/a", math.inf))
    assert [label(value) for value in (7, 7.0, 7.5, True, " a ", "?", None)] == [
        "7",
        "7",
        "7.5",
        "true",
        "a",
        None,
        None,
    ]
    assert [truth(value) for value in (True, "FALSE", 1, None)] == [True, False, True, None]
    assert converter(column("datetime"))("1970-01-02T12:00:00Z") == 1.5


@pytest.mark.parametrize(
    ("kind", "value"),
    [("numeric", "abc"), ("numeric", True), ("numeric", "5%"), ("categorical", [1]), ("boolean", 2), ("datetime", 5)],
)
def test_a_value_of_the_wrong_kind_is_refused(kind, value):
    with pytest.raises(Invalid, match="'x' takes") as caught:
        converter(column(kind))(value)
    assert caught.value.code == "invalid_value"


def test_an_exact_name_wins_and_a_loose_one_must_be_unique():
    assert match_columns(["a b", "AB", "Lot_Area", "z"], ["a b", "a_b", "lot area"]) == ["a b", None, "lot area", None]


def test_one_field_never_feeds_two_inputs():
    assert match_columns(["t", "T"], ["t"]) == ["t", None]
    assert match_columns(["a_b", "A B"], ["ab"]) == [None, None]
    assert match_inputs([column("numeric", "T", exact_name=True)], ["t"]) == [None]


XY = [column("numeric"), column("numeric", "y")]


@pytest.mark.parametrize(
    ("text", "xs"),
    [
        ("x,y\n1,1\n,\n3,3\n", [1, None, 3]),
        ("x,y\n,\n1,1\n\n  \n3,3\n,\n,\n", [None, 1, 3]),
        ("x,y\n1,1\n" + ",\n" * 90 + "3,3\n,\nSource: a survey\n", [1, *[None] * 90, 3]),
        ("firm,x,y\nAlder,1,1\nBirch,2,2\nTotal,9,\n", [1, 2, 9]),
        ("firm,x,y\nAlder,1,1\nBirch,2,2\nTotal,,\n", [1, 2]),
    ],
)
def test_output_row_i_is_input_row_i(tables, small_batches, text, xs):
    assert values(tables.conform(text, XY)) == xs


def test_an_empty_row_keeps_its_place_in_a_workbook_and_in_a_single_column(tables):
    assert values(tables.conform(tables.workbook(s=[["x", "y"], [1, 1], [], [3, 3]]), XY)) == [1, None, 3]
    assert values(tables.conform('x\n1\n""\n\n3\n', XY[:1])) == [1, None, 3]


@pytest.mark.parametrize(
    ("text", "result"), [("x,lot\n1.125,a\n", 1.125), ('x,lot\n"1.125",a\n', 1125), ("x;lot\n1.125;a\n", 1125)]
)
def test_unquoted_numbers_between_commas_have_decimal_points(tables, text, result):
    assert values(tables.conform(text, [column("numeric", decimal=",")])) == [result]


@pytest.mark.parametrize(
    ("cell", "unit", "differs"), [("12%", "%", False), ("12", "%", True), (12, "%", True), ("12 lb", "kg", True)]
)
def test_a_unit_other_than_in_training_is_reported(tables, cell, unit, differs):
    (batch,) = tables.conform(tables.workbook(s=[["x"], [cell]]), [column("numeric", unit=unit)])
    assert (values([batch]), [notice.code for notice in batch.warnings]) == ([12], ["unit_differs"] * differs)


def test_a_date_follows_its_neighbour_and_the_models_pivot(tables):
    expected = [column("datetime", name, date_format="%m/%d/%y", year_pivot=1920) for name in "xy"]
    assert values(tables.conform("x,y\n01/02/45,25/02/45\n", expected)) == [datetime(1945, 2, 1)]


@pytest.mark.parametrize(
    ("zone", "cell", "hour"),
    [("utc", "2024-07-01 12:00", 10), ("utc", "2024-07-01 12:00Z", 12), (None, "2024-07-01 12:00Z", 14)],
)
def test_a_time_is_brought_to_the_form_that_training_had(tables, zone, cell, hour):
    expected = column("datetime", zone=zone, timezone="Europe/Paris")
    assert values(tables.conform(f"x\n{cell}\n", [expected])) == [datetime(2024, 7, 1, hour)]
    assert converter(expected)(cell) % 1 * 24 == pytest.approx(hour)
