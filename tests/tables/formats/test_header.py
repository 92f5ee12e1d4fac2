"""Delimited text as people save it."""

import gzip

import pytest

CLEAN = {"shop": ["a", "b", "c"], "price": [10.5, 20.5, 30.5], "area": [1, 2, 3]}
HEADER, BODY = "shop,price,area\n", "a,10.5,1\nb,20.5,2\nc,30.5,3\n"
TEXT = HEADER + BODY


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ("\ufeff" + TEXT, []),
        (TEXT.replace("\n", "\r"), []),
        (TEXT.strip(), []),
        (TEXT + "\x1a", []),
        (TEXT.replace(",", ";").replace(".", ","), []),
        (TEXT.replace(",", " | "), []),
        (TEXT.replace(",", "   "), []),
        ("sep=:\n" + TEXT.replace(",", ":"), []),
        (TEXT.replace("\n", ",,\n"), []),
        (HEADER + BODY.replace("\n", ",\n"), []),
        ("shop,price,area,\n" + BODY, []),
        ("".join(f",{line}\n" for line in TEXT.split()), []),
        ("\n\n" + TEXT.replace("\n", "\n,,\n  \n"), []),
        ('"shop", "price", "area"\n"a", "10.5", 1\n "b" , 20.5, 2\nc, 30.5, "3"\n', []),
        ("Sales, first quarter\n\n" + TEXT, ["title_skipped"]),
        ("Report,,\nExported:,2024-01-31,\nRows,3,\n,,\n" + TEXT, ["title_skipped"]),
        ("# from the till\n# shop, price and area\n" + TEXT, ["title_skipped"]),
        (",Figures,\n" + TEXT, ["title_skipped"]),
        (HEADER + ",EUR,m2\n" + BODY, ["units_skipped"]),
        (HEADER + "----,-----,----\n" + BODY, ["units_skipped"]),
        (TEXT + "Total,61.5,6\n", ["footer_skipped"]),
        (TEXT + "Total,61.5,6\n\nSource: the till, the books, and, in part, memory\n", ["footer_skipped"]),
        (TEXT + "\nPrices include tax,,\nAsk for details,,\n", ["footer_skipped"]),
        (TEXT + "(3 rows)\n", ["footer_skipped"]),
        (TEXT.replace("b,", HEADER + "b,"), ["rows_skipped"]),
        (TEXT.replace("b,", "# checked\n------\nb,"), ["rows_skipped"]),
    ],
)
def test_an_untidy_file_reads_like_a_clean_one(tables, text, codes):
    stored = tables.read(text)
    assert (stored.data, stored.codes) == (CLEAN, codes)
    assert tables.read(text, **stored.profile.read_as).data == CLEAN


@pytest.mark.parametrize(
    ("text", "data"),
    [
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("full name\nAda King\nAlan Turing\n", {"full name": ["Ada King", "Alan Turing"]}),
        ("home\n12 High Street\n3 Low Road\n", {"home": ["12 High Street", "3 Low Road"]}),
        ("due day\n3 May 2024 x\n4 May 2024 x\n", {"due day": ["3 May 2024 x", "4 May 2024 x"]}),
        ("1,5;2,5\n3,5;4,5\n", {"column_1": [1.5, 3.5], "column_2": [2.5, 4.5]}),
        ("a,b\n1,x;y\n2,z;w\n", {"a": [1, 2], "b": ["x;y", "z;w"]}),
        ("price, net;area\n1,5;2\n2,5;3\n", {"price, net": [1.5, 2.5], "area": [2, 3]}),
        ("a,b\nx,y\nz,w\n", {"a": ["x", "z"], "b": ["y", "w"]}),
        ("Staff\na,b\nx,y\nz,w\n", {"a": ["x", "z"], "b": ["y", "w"]}),
        ("Author,Ada\nRows,2\n\nx,y\n1,2\n3,4\n", {"x": [1, 3], "y": [2, 4]}),
        ("land,2019,2020\nx,1,2\ny,3,4\n", {"land": ["x", "y"], "2019": [1, 3], "2020": [2, 4]}),
        ("0,1,2\n5,3,1\n4,4,4\n", {"0": [5, 4], "1": [3, 4], "2": [1, 4]}),
        (",x\n0,5\n1,7\n", {"column_1": [0, 1], "x": [5, 7]}),
        ('"x" "y z"\n"1" 5 "a b"\n"2" 7 "c"\n', {"column_1": [1, 2], "x": [5, 7], "y z": ["a b", "c"]}),
        ("x,x,x_2\n1,2,3\n", {"x": [1], "x_3": [2], "x_2": [3]}),
        ('a,b\n3" bolt,1\n5" nut,2\n', {"a": ['3" bolt', '5" nut'], "b": [1, 2]}),
        ("a,b\n#f00,1\n#0f0,\n", {"a": ["#f00", "#0f0"], "b": [1, None]}),
        ("a,b,c\nx,1,2\ny,3,4\nz,,\n", {"a": ["x", "y", "z"], "b": [1, 3, None], "c": [2, 4, None]}),
        ("a,b,c\n1,,\n2,3,4\n5,6,7\n", {"a": [1, 2, 5], "b": [None, 3, 6], "c": [None, 4, 7]}),
        ("a,b\nx,oops\ny,1\nz,2\nw,3\n", {"a": ["x", "y", "z", "w"], "b": [None, 1, 2, 3]}),
        ("a,b\nTotal,1\nShell,2\nTotal,3\n", {"a": ["Total", "Shell", "Total"], "b": [1, 2, 3]}),
        ("a,b\nx,1\ny,2\nTotal Recall,9\n", {"a": ["x", "y", "Total Recall"], "b": [1, 2, 9]}),
        ("[a],[b]\n1,2\n", {"[a]": [1], "[b]": [2]}),
        ("PAR1,PAR2\n1,2\n", {"PAR1": [1], "PAR2": [2]}),
    ],
)
def test_tables_that_resemble_something_else(tables, text, data):
    assert tables.read(text).data == data


def test_every_guess_can_be_overridden(tables):
    assert tables.read(TEXT + "Total,61.5,6\n", skip_footer=0).data["area"] == [1, 2, 3, 6]
    assert tables.read(TEXT, skip_footer=2).data["area"] == [1]
    assert tables.read(HEADER + ",EUR,m2\n" + BODY, skip_units=0).data["area"] == [None, 1, 2, 3]
    assert tables.read("1,2\n3,4\n", header=True).data == {"1": [3], "2": [4]}
    assert tables.read("a,b\nc,d\n", header=False).data == {"column_1": ["a", "c"], "column_2": ["b", "d"]}
    assert tables.read("p,q,r\n" + TEXT, skip_rows=1).data == CLEAN
    assert tables.read(TEXT.replace(",", "§"), delimiter="§").data == CLEAN
    assert tables.read(BODY, columns=list(CLEAN)).data == CLEAN
    assert tables.read("p,q,r\n" + BODY, columns=list(CLEAN)).data == CLEAN


def test_what_is_kept_but_doubtful_is_reported(tables):
    assert tables.read(BODY).codes == ["no_header"]
    assert "line 3" in tables.read(TEXT.replace("20.5,2", "20.5")).warning("short_rows").message
    assert "line 3" in tables.read(TEXT.replace("b,", "Subtotal,")).warning("totals_row").message
    assert tables.read("a,b\n1,2\n3,1\n5,2\n7,1\n2,2\n18,8\n").warning("totals_row").rows == [5]
    assert tables.read("x,x\n1,2\n").warning("duplicate_column").column == "x_2"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(tables, encoding):
    content = "town,price\nMalmö €,1\n".encode(encoding)
    assert "`encoding`" in tables.refusal(content).detail
    assert tables.read(gzip.compress(content), encoding=encoding).data["town"] == ["Malmö €"]


@pytest.mark.parametrize(
    ("content", "options", "code", "mention"),
    [
        ("", {}, "no_rows", "rows"),
        ("a,b\n\n", {}, "no_rows", "rows"),
        (TEXT, {"skip_rows": 9}, "no_rows", "skip_rows"),
        (TEXT, {"skip_footer": 9}, "no_rows", "rows"),
        ('a,b\n"x\ny",1\n\n2,3,4\nz,5\n', {}, "too_many_fields", "line 5"),
        ("a,b\n1,5,2\n2,5,3\n", {}, "too_many_fields", "line 2"),
        ('a,b\n1,x\n2,"y\n3,z\n', {}, "unclosed_quote", "line 3"),
        ('a,b\n1,"x\n2,"y"\n3,z\n', {}, "unclosed_quote", "line 2"),
        (BODY, {"columns": ["a", "b"]}, "wrong_column_count", "3 column"),
        (TEXT, {"types": {"prise": "numeric"}}, "unknown_column", "'price'"),
        (TEXT, {"types": {"shop": "numeric"}}, "wrong_type", "'shop'"),
        (TEXT, {"date_format": "dd/mm/yyyy"}, "invalid_date_format", "%d/%m/%Y"),
        (gzip.compress(TEXT.encode() * 50, mtime=0)[:-20], {}, "unreadable_file", "gzip"),
        (b"\xd0\xcf\x11\xe0rest", {}, "unsupported_format", "xls"),
    ],
)
def test_a_refusal_names_its_cause(tables, content, options, code, mention):
    error = tables.refusal(content, **options)
    assert (error.code, error.status) == (code, 422)
    assert mention in error.detail


def test_lines_are_counted_across_blocks(tables, small_batches):
    rows = '"two\r\nlines",1\r\n' * 200
    assert tables.read("a,b\r\n" + rows).data["a"] == ["two\nlines"] * 200
    assert "line 402" in tables.refusal("a,b\r\n" + rows + "x,1,2\r\n" + rows).detail
