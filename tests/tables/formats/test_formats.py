"""Workbooks, Parquet and JSON, and the limits on every format."""

import gzip
import io
import json
import random
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pytest

from app.errors import Invalid, TooLarge
from app.spec.reading import TableLimits
from app.tables.samples import SAMPLES, write_sample

TABLE = {"shop": ["a", "b", None], "price": [1 / 3, 1.234, 1e-12], "n": [1, 2, 3], "open": [True, False, True]}
ROWS = [list(row) for row in zip(*TABLE.values(), strict=True)]
RECORDS = [dict(zip(TABLE, row, strict=True)) for row in ROWS]


def every_format(tables):
    return [
        "shop,price,n,open\n" + "".join(f"{shop or ''},{price},{n},{is_open}\n" for shop, price, n, is_open in ROWS),
        json.dumps(RECORDS, indent=1),
        json.dumps({"rows": RECORDS, "name": "shops"}),
        json.dumps({"columns": list(TABLE), "data": ROWS}),
        json.dumps(TABLE),
        gzip.compress("\n\n".join(map(json.dumps, RECORDS)).encode(), mtime=0),
        tables.parquet(TABLE),
        tables.workbook(shops=[list(TABLE), *ROWS]),
    ]


def test_every_format_gives_the_same_table_and_profile(tables):
    text, *others = map(tables.read, every_format(tables))
    assert text.data == TABLE
    for stored in others:
        assert (stored.data, stored.profile.columns, stored.codes) == (TABLE, text.profile.columns, [])


def test_a_damaged_file_is_read_or_refused(tables):
    chance, n_refused = random.Random(0), 0
    for content in every_format(tables):
        for _ in range(25):
            damaged = bytearray(content.encode() if isinstance(content, str) else content)
            start = chance.randrange(len(damaged))
            damaged[start : start + chance.choice([1, 1, 9, 9999])] = chance.choice([b"", b'"', b"\0", b"\xff", b"["])
            try:
                assert tables.read(bytes(damaged)).profile.n_rows > 0
            except (Invalid, TooLarge):
                n_refused += 1
    assert n_refused > 50


def test_a_worksheet_is_tidied_like_text(tables):
    rows = [[], [None, "Report"], [], [None, "zip", "x", "day"], [None, "007", 1.234, date(2024, 1, 31)]]
    rows += [[None, 12, "2,5", datetime(2024, 2, 1, 8, 30)], [None, 5, "#N/A", "2024-02-02"], [None, "Total", 3.734]]
    stored = tables.read(tables.workbook(data=rows))
    days = [datetime(2024, 1, 31), datetime(2024, 2, 1, 8, 30), datetime(2024, 2, 2)]
    assert stored.data == {"zip": ["007", "12", "5"], "x": [1.234, 2.5, None], "day": days}
    assert "line 8" in stored.warning("footer_skipped").message
    assert tables.read(tables.workbook(data=rows), **stored.profile.read_as).data == stored.data


def test_the_first_sheet_with_a_table_is_read_unless_one_is_named(tables):
    book = tables.workbook(Cover=[["Sales"]], Empty=[], First=[["a", "b"], [1, 2]], Second=[["c"], [3]])
    assert (tables.read(book).profile.read_as["sheet"], tables.read(book).codes) == ("First", ["other_sheets"])
    assert all(tables.read(book, sheet=sheet).data == {"c": [3]} for sheet in ("second", 3, "3"))
    assert "'Second'" in tables.refusal(book, sheet="Secnod").detail
    assert tables.refusal(book, sheet="Empty").code == "no_rows"


def test_a_far_off_cell_is_refused_before_memory_is_taken(tables):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active["ZZ900000"] = "x", 1
    book.save(file)
    assert "ZZ900000" in tables.refusal(file.getvalue()).detail


def test_parquet_types(tables):
    columns = {
        "nested": [{"a": 1, "b": [2]}, None],
        "a.b": pa.array([Decimal("0.1"), None]),
        "small": pa.array([1, 2], pa.uint8()),
        "nan": pa.array([float("nan"), 0.5], pa.float32()),
        "day": [date(2024, 1, 31), None],
        "zoned": pa.array([3600 * 10**9, 1], pa.timestamp("ns", "Asia/Tokyo")),
        "coded": pa.array(["x ", "x"]).dictionary_encode(),
        "bytes": [b"\xff", None],
        "none": [None, None],
        "__index_level_0__": [4, 9],
    }
    stored = tables.read(tables.parquet(columns, row_group_size=1))
    assert stored.data == {
        "a.b": [0.1, None],
        "small": [1, 2],
        "nan": [None, 0.5],
        "day": [datetime(2024, 1, 31), None],
        "zoned": [datetime(1970, 1, 1, 1), datetime(1970, 1, 1)],
        "coded": ["x", "x"],
        "bytes": ["ff", None],
        "none": [None, None],
    }
    assert stored.codes == ["nested_column"]


def test_json_rows_may_be_uneven(tables):
    stored = tables.read('[{"a": 1.234, "b": {"c": 1}}, {"a": "2,5", "d": [1]}, {"a": NaN}, {}]')
    assert stored.data == {"a": [1.234, 2.5, None, None], "b.c": [1, None, None, None], "d": [None, "[1]", None, None]}


def test_json_lines_may_change_type_and_gain_keys_late(tables, small_batches):
    data = tables.read('{"a": 1}\n' * 100 + '{"a": "2.5", "b": "x"}\n').data
    assert data == {"a": [1] * 100 + [2.5], "b": [None] * 100 + ["x"]}


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ('[{"a": 1},\n]', "invalid_json"),
        ('// note\n[{"a": 1}]', "invalid_json"),
        ('[{"a": 1, "a": 2}]', "invalid_json"),
        ('[{"a": "\\ud800"}]', "invalid_json"),
        ('{"a": 1}\n{"a": 2}\n[3]', "invalid_rows"),
        ('{"columns": ["a"], "data": [[1, 2]]}', "invalid_rows"),
        ('{"rows": []}', "no_rows"),
        ("[{}]", "no_rows"),
        ('[{"a": ' + "[" * 40 + "]" * 40 + "}]", "json_too_deep"),
        ("[" * 5000, "json_too_deep"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_json(tables, text, code):
    assert tables.refusal(text).code == code


@pytest.mark.parametrize(
    ("limits", "code"),
    [
        (TableLimits(max_columns=3), "too_many_columns"),
        (TableLimits(max_unpacked_bytes=40), "unpacked_too_large"),
        (TableLimits(max_cell_bytes=3), "cell_too_large"),
    ],
)
def test_limits_hold_in_every_format(tables, limits, code):
    assert {tables.refusal(content, limits).code for content in every_format(tables)} == {code}


def test_limits_on_cells_and_json(tables):
    assert tables.refusal("a\n" + "x" * 101, TableLimits(max_cell_bytes=100)).code == "cell_too_large"
    assert tables.refusal(json.dumps(RECORDS), TableLimits(max_json_bytes=50)).code == "json_too_large"


@pytest.mark.parametrize("name", SAMPLES)
def test_samples_read_cleanly(tables, name):
    write_sample(name, path := tables.folder / "sample")
    stored = tables.read(path.read_bytes())
    assert (stored.profile.columns[-1].name, stored.codes) == (SAMPLES[name], [])
    assert set(stored.types[:-1]) == {"numeric"}


def test_short_rows_keep_their_place_when_a_block_is_parsed_in_pieces(tables, monkeypatch):
    monkeypatch.setattr("app.tables.formats.delimited._PIECE_BYTES", 256)
    text = "n,x,y\n" + "".join(f"{n},{n}\n" if n % 97 == 50 else f"{n},{n},{n}\n" for n in range(1000))
    data = tables.read(text).data
    assert data["n"] == list(range(1000))
    assert data["y"] == [None if n % 97 == 50 else n for n in range(1000)]
    assert tables.read(text + f"1000,1,{'1' * 9}{' ' * 600}\n").data["y"][-1] == 111111111
