"""Between tabs, no row is lost to quotes that pair up by chance."""

import pytest


def tabs(notes):
    return "n\tnote\ty\n" + "".join(f"{n}\t{note}\t{n / 2}\n" for n, note in enumerate(notes))


@pytest.mark.parametrize("above", [1, 3000], ids=["early", "late"])
@pytest.mark.parametrize("odd", [['"open', "ok", "ok", 'pipe 12"'], ['"', '"']], ids=["strays", "dittos"])
def test_quotes_around_whole_rows_are_text(tables, odd, above):
    notes = ["ok"] * above + odd + ["ok"]
    assert tables.read(tabs(notes)).data["note"] == notes


@pytest.mark.parametrize("note", ["two\nlines", "a\tb\nc", "a\n\nb\tc"])
def test_a_quoted_cell_still_holds_tabs_and_line_breaks(tables, note):
    assert tables.read(tabs(["ok", f'"{note}"', "ok"])).data["note"] == ["ok", note, "ok"]


@pytest.mark.parametrize("dashes", ["---", "--:--", "--:--:--"])
def test_dashes_are_missing_among_durations(tables, dashes):
    assert tables.cells(["0:01:02", dashes, "1:00:00", dashes]).data["x"] == [62, None, 3600, None]
