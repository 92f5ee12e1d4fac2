"""A message leads to the row that a spreadsheet shows."""

import csv
import io

import pytest

from app.tables.sheet_rows import with_sheet_rows

BODY = "".join(f"{n}.5,a\n" for n in range(60))
FILES = {
    "titles": f"Shop export\nMarch\n\nx,note\n{BODY}oops,b\n{BODY}",
    "no header": f"{BODY}oops,b\n{BODY}",
    "blank lines": f"x,note\n{BODY}\n\n{BODY}\noops,b\n{BODY}",
    "double spacing": f"x,note\n{BODY}oops,b\n{BODY}".replace("\n", "\n\n"),
    "cells of two lines": f'x,"a\nnote"\n\n{BODY}1,"a\nb\nc"\n\n{BODY}2,"a\nb"\noops,b\n{BODY}',
}


@pytest.mark.parametrize("text", FILES.values(), ids=FILES)
def test_a_bad_cell_is_named_by_its_row_in_a_spreadsheet(tables, small_batches, text):
    row = next(number for number, cells in enumerate(csv.reader(io.StringIO(text)), 1) if "oops" in cells)
    assert f"(row {row} in a spreadsheet)" in tables.read(text).warning("unparsed_values").message


def test_a_worksheet_gives_its_own_numbers(tables):
    rows = [["Shop export"], [], ["x", "note"], *([n, "a"] for n in range(60)), [], ["oops", "b"], [1, "a"]]
    stored = tables.read(tables.workbook(Sales=rows))
    assert "row 60 (row 65 in a spreadsheet)" in stored.warning("unparsed_values").message


def test_a_plain_file_needs_no_second_number(tables):
    stored = tables.read(f'x,note\n1,"a\nb"\n{BODY}oops,b\n{BODY}')
    assert "'oops' in row 61." in stored.warning("unparsed_values").message


def test_no_number_is_guessed_once_there_are_too_many_gaps_to_keep(tables):
    jumps = tables.read("x,note\n\n" + "1,a\n\n" * 1500).profile.sheet_rows
    expected = "'row 5' in row 998 (row 1999 in a spreadsheet), row 1200"
    assert with_sheet_rows("'row 5' in row 998, row 1200", jumps) == expected
