"""How columns get their types and values."""

from datetime import datetime

import numpy as np
import pytest

from app.tables.columns.values import converter, takes_numbers_as_given


@pytest.mark.parametrize(
    ("cells", "values", "codes"),
    [
        (["1,000.50", "600.5", "+3", "1e3", ".5"], [1000.5, 600.5, 3, 1000, 0.5], []),
        (["1.000,50", "2.000", "0,5"], [1000.5, 2000, 0.5], []),
        (["1 234,5", "1\u202f000", "12'000"], [1234.5, 1000, 12000], []),
        (["12,34,567", "1,000"], [1234567, 1000], []),
        (["0,125", "1,250"], [0.125, 1.25], []),
        (["1,250", "2,500"], [1250, 2500], ["ambiguous_numbers"]),
        (["1.250", "2.500"], [1.25, 2.5], []),
        (["(5)", "−2", "3-", " 4 "], [-5, -2, -3, 4], []),
        (["$1,200.00", "-$3", "($4)", "$ (5)", "6"], [1200, -3, -4, -5, 6], ["unit_removed"]),
        (["12%", "7.5 %"], [12, 7.5], ["unit_removed"]),
        (["5 kg", "6kg", "7 lb"], [5, 6, None], ["unparsed_values", "unit_removed"]),
        (["0.1", "0.2", "30%"], [0.1, 0.2, None], ["unparsed_values"]),
        (["1", "NA", "n/a", "NaN", "null", "-inf", "#DIV/0!", "?", " "], [1] + [None] * 8, []),
        (["9007199254740993", "1"], [9007199254740993, 1], []),
        (["1e308", "-1e308", "5e-324"], [1e308, -1e308, 5e-324], []),
    ],
)
def test_numbers(tables, cells, values, codes):
    stored = tables.cells(cells)
    assert (stored.data["x"], stored.codes) == (values, codes)
    convert = converter(stored.column("x"))
    assert all(convert(cell) == float(value) for cell, value in zip(cells, values, strict=True) if value is not None)


def test_floats_are_correctly_rounded_in_any_spelling(tables):
    values = (np.random.default_rng(0).normal(size=300) * 10.0 ** np.arange(-150, 150)).tolist()
    assert tables.cells(map(repr, values)).data["x"] == values
    assert tables.cells(repr(value).replace(".", ",") for value in values).data["x"] == values


def test_other_columns_and_options_settle_the_decimal_mark(tables):
    stored = tables.read("a;b\n1,250;0,5\n2,500;1,5\n")
    assert (stored.data["a"], stored.codes, stored.profile.read_as["decimal"]) == ([1.25, 2.5], [], ",")
    stored = tables.read("a;b\n1.250;0,5\n2.500;1,5\n")
    assert (stored.data["a"], stored.codes) == ([1250, 2500], ["ambiguous_numbers"])
    stored = tables.cells(["1,250", "2,500"], decimal=",")
    assert (stored.data["x"], stored.codes) == ([1.25, 2.5], [])
    assert tables.cells(["1.234"] * 30 + ["1,5"]).codes == ["ambiguous_numbers"]


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        *((cell, {}) for cell in ("2024-03-25", "2024/3/25", "25/03/2024", "3/25/24", "25.03.2024", "25-Mar-24")),
        *((cell, {}) for cell in ("March 25th, 2024", "Mon, 25 Mar 2024 00:00:00 GMT", "3/25/2024 12:00 AM")),
        *((cell, {}) for cell in ("2024-03-25T05:30:00.000+05:30", "2024-03-24 23:00-0100", "2024年3月25日")),
        ("20240325", {"date_format": "%Y%m%d"}),
        ("24/03/25", {"date_format": "%y/%m/%d"}),
    ],
)
def test_dates(tables, cell, options):
    stored = tables.cells([cell, "NA"], **options)
    assert (stored.data["x"], stored.codes) == ([datetime(2024, 3, 25), None], [])
    assert converter(stored.column("x"))(cell) == 19807


def test_ambiguous_dates_are_reported_unless_something_settles_them(tables):
    assert "`date_format`" in tables.cells(["01/02/2024", "03/04/2024"]).warning("ambiguous_dates").message
    for stored in (tables.cells(["01/02/2024", "13/04/2024"]), tables.cells(["01/02/2024"], date_format="%d/%m/%Y")):
        assert (stored.data["x"][0], stored.codes) == (datetime(2024, 2, 1), [])
    assert tables.cells(["2024-01-31", "2024-02-29", "2023-02-29"]).warning("unparsed_values").rows == [2]


@pytest.mark.parametrize(
    ("cells", "options", "values", "codes"),
    [
        (["007", "7"], {}, ["007", "7"], ["leading_zeros"]),
        (["007", "7"], {"types": {"X": "numeric"}}, [7, 7], []),
        (["1", "2.50"], {"types": {"x": "categorical"}}, ["1", "2.50"], []),
        (["1", "no"], {"types": {"x": "boolean"}}, [True, False], []),
        (["TRUE", "false", "NA"], {}, [True, False, None], []),
        (["Yes", "yes", "Yes", "NO"], {}, ["Yes", "Yes", "Yes", "NO"], []),
        (["Red", "red", "red"], {}, ["Red", "red", "red"], ["similar_levels"]),
        (["Red", "RED", "Red"], {"fold_case": True}, ["Red"] * 3, []),
        (["e\u0301", " é\xa0", "?"], {}, ["é", "é", None], []),
        (["NA", "EU"], {}, ["NA", "EU"], ["na_level"]),
        (["NA", "EU"], {"na_values": ["NA"]}, [None, "EU"], []),
        (["-999.0", "1", "none"], {"na_values": ["-999", "none"]}, [None, 1, None], []),
        (["1.2.10", "1.3.11"], {}, ["1.2.10", "1.3.11"], []),
        (["1", "2", "3", "x", "y"], {}, ["1", "2", "3", "x", "y"], ["mixed_column"]),
    ],
)
def test_labels_booleans_and_missing_words(tables, cells, options, values, codes):
    stored = tables.cells(cells, **options)
    assert (stored.data["x"], stored.codes) == (values, codes)
    converted = map(converter(stored.column("x")), cells)
    assert [value if value == value else None for value in converted] == values


@pytest.mark.parametrize(("word", "as_given"), [("unknown", True), ("-999", False), ("-9.99e2", False)])
def test_json_numbers_skip_conversion_only_where_it_would_not_change_them(tables, word, as_given):
    column = tables.cells(["1.5", "2.5", word], na_values=[word]).column("x")
    assert takes_numbers_as_given(column) is as_given
    assert (converter(column)(-999) == -999) is as_given


def test_a_word_that_numbers_use_is_missing_among_labels(tables):
    assert tables.read("a,b\nNA,1\nEU,NA\n").data["a"] == [None, "EU"]
    assert tables.read("a,b\nNA,1\nEU,null\n").data["a"] == ["NA", "EU"]


def test_a_few_strays_are_missing_and_more_make_labels(tables):
    stored = tables.cells([*range(95), *["soon"] * 5])
    assert stored.warning("unparsed_values").rows == [95, 96, 97, 98, 99]
    assert "'soon' in row 95" in stored.warning("unparsed_values").message
    stored = tables.cells([*range(94), *["soon"] * 6])
    assert (stored.column("x").type, stored.codes) == ("categorical", ["mixed_column"])


def test_text_is_mostly_distinct_above_twenty_rows(tables):
    assert tables.cells(f"w{n}" for n in range(21)).column("x").type == "text"
    assert tables.cells(f"w{n}" for n in range(20)).column("x").type == "categorical"
    assert tables.cells(f"w{n % 20}" for n in range(60)).column("x").type == "categorical"


@pytest.mark.parametrize(
    ("early", "late", "first", "last"),
    [
        ("1", ["2.5"], 1, 2.5),
        ("1", ["x"] * 50, "1", "x"),
        ("1", ["01"], "1", "01"),
        ("1.250", ["0,5"], 1250, 0.5),
        ("", ["x"], None, "x"),
        ("01/02/2024", ["13/02/2024"], datetime(2024, 2, 1), datetime(2024, 2, 13)),
        ("yes", ["Yes"] * 300, "Yes", "Yes"),
    ],
)
def test_late_cells_overturn_what_the_first_batch_suggested(tables, small_batches, early, late, first, last):
    shares = []
    values = tables.cells([early] * 200 + late, progress=lambda share, stage: shares.append(share)).data["x"]
    assert (values[0], values[-1], len(values)) == (first, last, 200 + len(late))
    assert shares == sorted(shares)
    assert shares[-1] == pytest.approx(1)
