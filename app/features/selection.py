"""Which columns become features when the spec lists none."""

import re
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta

from app.errors import Notice, Severity
from app.spec.columns import ColumnProfile, TableProfile, words_of
from app.wording import for_each_column

_ID_WORDS = {
    "id",
    "uuid",
    "guid",
    "key",
    "index",
    "idx",
    "identifier",
    "rowid",
    "rownames",
    "pk",
    "no",
    "nr",
    "unnamed",
}
_RUN_TOGETHER = re.compile(r"(customer|client|user|member|account|order|product|item|record|patient|employee|case|p)id")
_SMALL_TABLE = 20
_DATES = "holds dates. List year({0}), month({0}) or weekday({0}) in `features`"
_FREE_TEXT = "is free text. List words({0}) in `extra_features`"


def default_features(
    table: TableProfile,
    taken: Collection[str],
    categorical: Collection[str],
    *,
    alone: bool = False,
    automatic: bool = False,
) -> tuple[list[str], list[Notice]]:
    """Every column that is not `taken` and can inform a model, and a warning for each that cannot.

    If they are the model's features `alone`, and there would be none, they are the words of any free text.
    For an `automatic` model, dates and free text always give terms.
    """
    features = []
    skipped: dict[str, dict[str, str]] = defaultdict(dict)
    for column in table.columns:
        if column.name in taken:
            continue
        reason = None if column.name in categorical else _reason_to_skip(column, table.n_rows)
        if reason is None:
            features.append(column.name)
        elif automatic and reason == _DATES:
            features += _date_terms(column)
        elif automatic and reason == _FREE_TEXT:
            features.append(f"words({column.name})")
        else:
            skipped[reason][column.name] = f"Column {column.name!r} is left out: it {reason.format(column.name)}."
    if alone and not features:
        features = [f"words({name})" for name in skipped.pop(_FREE_TEXT, {})]
    notices = []
    for reason, messages in skipped.items():
        # Nothing is lost with an id or a constant.
        severity: Severity = "warning" if reason in (_DATES, _FREE_TEXT) else "note"
        together = f"are left out: each {reason.format('x')}."
        notices += for_each_column("column_skipped", messages, together, dict.fromkeys(messages, severity))
    return features, notices


def _date_terms(column: ColumnProfile) -> list[str]:
    """Its trend, and each part of the calendar that comes round again within its span, and is not lost in its steps."""
    first, last = (datetime.fromisoformat(str(end)) for end in (column.min, column.max))
    days = (last - first) / timedelta(days=1)
    step = days / (column.n_unique - 1)
    # A change to summer time moves midnight by an hour.
    has_times = step < 0.9 or abs(days - round(days)) > 1.01 / 24
    supported = {
        "month": days >= 1.5 * 365 and step < 100 and column.n_unique >= 12,
        "weekday": days >= 13 and step < 6.5,
        "hour": days >= 1.9 and has_times and column.n_unique >= 48,
    }
    return [column.name, *(f"{part}({column.name})" for part in supported if supported[part])]


def _reason_to_skip(column: ColumnProfile, n_rows: int) -> str | None:
    """`{0}` stands for its name."""
    if column.left_out:
        return "was no input of the model whose log gave the rows. List it in `features` to use it"
    if column.n_unique <= 1 and not column.is_flag:
        return "is constant" if column.n_unique else "is empty"
    if column.type == "datetime":
        return _DATES
    if _is_id(column, n_rows):
        return "looks like an id. List it in `features` to use it"
    if column.type == "text":
        return _FREE_TEXT
    return None


def _is_id(column: ColumnProfile, n_rows: int) -> bool:
    if column.n_unique < n_rows - column.n_missing or (column.type == "numeric" and not column.whole):
        return False
    if column.row_index:
        return True
    words = words_of(column.name)
    joined = "".join(words)
    if words and (words[-1] in _ID_WORDS or words[0] == "id" or joined in _ID_WORDS or _RUN_TOGETHER.fullmatch(joined)):
        return True
    # Labels that never repeat tell a model nothing. Years count up too, but they are a trend.
    years = column.type == "numeric" and 1500 <= float(column.min or 0) <= float(column.max or 0) <= 2200
    return n_rows - column.n_missing > _SMALL_TABLE and (column.type == "categorical" or (column.counter and not years))
