"""A table written in any supported dialect reads back as that table."""

import csv
import gzip
import io
from datetime import date, datetime, time

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from app.errors import Invalid, TooLarge
from app.tables.columns.words import is_missing, tidy

steady = settings(max_examples=80, derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck])
WORDS = st.text("ab é字,;|\t\"'\n#", max_size=6).map(lambda text: tidy(f"w{text}")).filter(lambda w: not is_missing(w))
KINDS = {
    "integer": st.integers(-(10**9), 10**9),
    "money": st.integers(-(10**8), 10**8).map(lambda cents: cents / 100),
    "label": WORDS,
    "boolean": st.booleans(),
    "date": st.dates(date(1900, 1, 1), date(2100, 1, 1)).map(lambda day: datetime.combine(day.replace(day=28), time())),
}


@st.composite
def saved_tables(draw):
    n_rows = draw(st.integers(1, 8))
    kinds = ["money", *draw(st.lists(st.sampled_from(list(KINDS)), min_size=1, max_size=4))]
    table = {
        f"{kind}_{place}": [
            draw(KINDS[kind] if row == 0 or place == 0 else st.none() | KINDS[kind]) for row in range(n_rows)
        ]
        for place, kind in enumerate(kinds)
    }
    marks = str.maketrans(",.", draw(st.sampled_from([",.", ".,", " ,", "'."])))
    grouping, currency = draw(st.sampled_from(["", ","])), draw(st.sampled_from(["", "$", "€ "]))
    date_format = draw(st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%b %d, %Y"]))

    def written(value):
        if isinstance(value, float):
            return currency + f"{value:{grouping}.2f}".translate(marks)
        return value.strftime(date_format) if isinstance(value, datetime) else value

    text = io.StringIO()
    writer = csv.writer(
        text,
        delimiter=draw(st.sampled_from(",;\t|")),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        lineterminator=draw(st.sampled_from(["\n", "\r\n"])),
    )
    writer.writerows(draw(st.sampled_from([[], [["Report"]], [["Report"], []]])))
    writer.writerow(table)
    writer.writerows(map(written, row) for row in zip(*table.values(), strict=True))
    content = text.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-8-sig"])))
    return table, gzip.compress(content, mtime=0) if draw(st.booleans()) else content


@steady
@given(saved_tables())
def test_any_dialect_reads_back(tables, saved):
    table, content = saved
    stored = tables.read(content)
    assert stored.data == table
    assert tables.read(content, **stored.profile.read_as).profile.columns == stored.profile.columns
    for source in (content, stored.file):
        (batch,) = tables.conform(source, stored.profile.columns)
        assert {name: array.to_pylist() for name, array in batch.columns.items()} == table


PIECES = [*',,;\t\n\n\n\r"" -#\0', "1", "0", "2.5", "a", "NA", "true", "1/2/2024", "Total", "é", "1e999", "%"]


@steady
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_text_is_read_or_refused(tables, text):
    try:
        stored = tables.read(text)
    except (Invalid, TooLarge) as error:
        assert error.detail
    else:
        assert {len(values) for values in stored.data.values()} == {stored.profile.n_rows}
