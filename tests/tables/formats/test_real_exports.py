"""Surveys, instruments' logs, fitness trackers and corpora, as their programs write them."""

import pytest

from app.errors import Invalid
from app.tables.columns.values import converter

SURVEY_MONKEY = (
    "Respondent ID,Do you cycle?,Which do you own?,,,Age\n"
    ",Response,Car,Bike,Boat,Open-Ended Response\n"
    "3001,Yes,Car,,,31\n3007,No,,Bike,,45\n3009,No,Car,Bike,Boat,52\n3012,Yes,,Bike,,28\n"
)
QUALTRICS = (
    "StartDate,Finished,ResponseId,Q1,Q2\n"
    "Start Date,Finished,Response ID,How old are you?,Do you cycle?\n"
    + ",".join(f'"{{""ImportId"":""{name}""}}"' for name in ["startDate", "finished", "_recordId", "QID1", "QID2"])
    + "\n2024-03-01 10:00:00,True,R_a,31,Yes\n2024-03-02 11:00:00,True,R_b,45,No\n2024-03-04 09:30:00,False,R_c,52,No\n"
)


def assert_read_alike_again(tables, content, stored):
    """By its own `read_as`, and as a file sent for prediction."""
    assert tables.read(content, **stored.profile.read_as).data == stored.data
    (batch,) = tables.conform(content, stored.profile.columns)
    assert {name: array.to_pylist() for name, array in batch.columns.items()} == stored.data


def test_a_surveys_choices_name_the_further_columns_of_a_question(tables):
    stored = tables.read(SURVEY_MONKEY)
    assert stored.data == {
        "Respondent ID": [3001, 3007, 3009, 3012],
        "Do you cycle?": ["Yes", "No", "No", "Yes"],
        "Which do you own?": ["Car", None, "Car", None],
        "Which do you own? - Bike": [None, "Bike", "Bike", "Bike"],
        "Which do you own? - Boat": [None, None, "Boat", None],
        "Age": [31, 45, 52, 28],
    }
    assert stored.codes == ["units_skipped"]
    assert_read_alike_again(tables, SURVEY_MONKEY, stored)
    rows = [line.split(",") for line in SURVEY_MONKEY.splitlines()]
    assert tables.read(tables.workbook(sheet=rows)).data == stored.data


@pytest.mark.parametrize(
    "headers",
    [
        "id,Cycle?,Drive?\n,Respuesta,Respuesta\n",
        "id,cycle,drive\nid,Response,Response\n",
        "id,Q1,Q2\nWho,Cycle?,Drive?\n",
        "V1,Q1,Q2\nResponseID,Cycle,Drive\n",
    ],
)
def test_a_second_header_above_labels_is_no_respondent(tables, headers):
    assert tables.read(headers + "a,Yes,No\nb,No,No\n").profile.n_rows == 2


def test_a_first_respondent_without_an_id_is_kept(tables):
    assert tables.read("id,Cycle?,Drive?\n,Yes,No\n1,Yes,No\n2,No,Yes\n").profile.n_rows == 3


@pytest.mark.parametrize("n_headers", [2, 3])
def test_qualtrics_headers_are_no_respondents(tables, n_headers):
    lines = QUALTRICS.splitlines(keepends=True)
    content = "".join(lines[:n_headers] + lines[3:])
    stored = tables.read(content)
    assert (stored.data["Q1"], stored.data["Q2"]) == ([31, 45, 52], ["Yes", "No", "No"])
    assert_read_alike_again(tables, content, stored)


@pytest.mark.parametrize(
    ("above", "gap"),
    [
        ("# x y z\n", " "),
        ("# Log\n#\n# moved in May, 1991, uphill\n#\n#   x   y   z\n#\n", "  "),
        ("# made by a program\n#  x   y   z\n# --- --- ---\n", "  "),
        ("# x y z\n# s m m\n", " "),
        ("# x,y,z\n# (s),(m),(kg)\n", ","),
        ("# x y z\n", ","),
        ("# x,y,z\n", ","),
        ("#x,y,z\n", ","),
        ("##format=2\n#x\ty\tz\n", "\t"),
        ("#\tx\ty\tz\n", "\t"),
        ('# one, two, three\n#\n# a 6" mast, "new\nx,y,z\n', ","),
        ("#Software: gauge\n#Date: today\nx;y;z\n", ";"),
        ("# a, b, c\n\n" * 3000 + "x,y,z\n", ","),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_comments_are_skipped_and_no_part_of_a_name(tables, above, gap):
    content = above + "".join(gap.join(row) + "\n" for row in ["123", "456", "789"])
    stored = tables.read(content)
    assert stored.data == {"x": [1, 4, 7], "y": [2, 5, 8], "z": [3, 6, 9]}
    assert_read_alike_again(tables, content, stored)


@pytest.mark.parametrize(
    ("content", "data"),
    [
        ("#,name\n1,a\n2,b\n", {"#": [1, 2], "name": ["a", "b"]}),
        ("# of rooms,price\n1,5\n2,6\n", {"# of rooms": [1, 2], "price": [5, 6]}),
        ("#f00,1\n#0f0,2\nred,3\nblue,4\n", {"column_1": ["#f00", "#0f0", "red", "blue"], "column_2": [1, 2, 3, 4]}),
        ("# by Ann, Bo\ntown,shop\na,b\nc,d\n", {"town": ["a", "c"], "shop": ["b", "d"]}),
        ("# Log\n#\n#  mean  days\n 1 2 3\n 4 5 6\n", {"column_1": [1, 4], "column_2": [2, 5], "column_3": [3, 6]}),
    ],
)
def test_not_every_number_sign_opens_a_commented_header(tables, content, data):
    assert tables.read(content).data == data


@pytest.mark.parametrize("content", ["# note\n# x,y\n1,2\n", "#x y\n1 2\n"])
def test_a_commented_header_may_have_one_row(tables, content):
    assert tables.read(content).data == {"x": [1], "y": [2]}


def test_a_name_still_answers_to_its_number_sign(tables):
    assert tables.read("#id,y\n1,2\n3,4\n", types={"#id": "categorical"}).data["id"] == ["1", "3"]


def test_quotes_that_do_not_pair_up_between_tabs_are_text(tables, small_batches):
    messages = ['"Whole"', *["plain, text"] * 200, '"Hello, she said', 'it is 6" long', 'a "no"', '"never closed']
    for some in (messages, messages[-4:]):
        content = "label\tmessage\n" + "".join(f"a\t{message}\n" for message in some)
        assert tables.read(content).data["message"] == some


def test_quotes_that_pair_up_between_tabs_are_quotes(tables):
    assert tables.read('n\tmessage\n1\t"a\tb\nc"\n2\t"say ""no"""\n').data["message"] == ["a\tb\nc", 'say "no"']


def test_durations_are_seconds_in_files_and_rows(tables):
    cells = ["01:32:43", "0:00:59.25", "123:04:05", "-0:01:02", "--", "90"]
    seconds = [5563, 59.25, 443045, -62, None, 90]
    stored = tables.cells(cells)
    assert (stored.data["x"], stored.codes) == (seconds, [])
    to_number = converter(stored.column("x"))
    assert [to_number(cell) for cell in cells] == pytest.approx([*seconds[:4], float("nan"), 90], nan_ok=True)
    (batch,) = tables.conform(tables.parquet({"x": [90.0]}), [stored.column("x")])
    assert (batch.columns["x"].to_pylist(), batch.warnings) == ([90], [])


def test_one_telephone_number_among_labels_gets_no_warning(tables):
    assert tables.cells(["email", "post"] * 15 + ["+4915112345678"]).codes == []


def test_minutes_and_seconds_are_below_sixty(tables):
    assert tables.cells(["12:60:00", "1:00:99", "10:75:80"]).types[1] == "categorical"
    stored = tables.cells(["1:59:59"] * 3 + ["1:99:00"])
    assert stored.data["x"] == [7199] * 3 + [None]
    with pytest.raises(Invalid):
        converter(stored.column("x"))("1:99:00")


def test_minutes_and_seconds_alone_are_ambiguous(tables):
    assert tables.cells(["05:32", "06:10"]).types[1] == "categorical"


@pytest.mark.parametrize(
    ("name", "pattern", "kind"),
    [
        ("reach", "+4915112345{:03}", "text"),
        ("reach", "+33 612 345 {:03}", "text"),
        ("Home Phone", "5551234{:03}", "text"),
        ("mobile_no", "07700900{:03}", "text"),
        ("revenue", "5551234{:03}", "numeric"),
        ("mobile_revenue", "5551234{:03}", "numeric"),
        ("phone", "{}", "numeric"),
        ("change", "+{}", "numeric"),
    ],
)
def test_telephone_numbers_are_not_quantities(tables, name, pattern, kind):
    assert tables.read(f"{name},y\n" + "".join(f"{pattern.format(n % 28)},1\n" for n in range(30))).types[0] == kind
