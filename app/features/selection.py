"""Which columns become features when the spec lists none."""

import re
from collections.abc import Collection

from app.errors import Notice
from app.spec.columns import ColumnProfile, TableProfile

_ID_WORDS = {"id", "uuid", "guid", "key", "index", "idx", "identifier", "rowid", "rownames", "pk", "no", "nr"}
_RUN_TOGETHER = re.compile(r"(customer|client|user|member|account|order|product|item|record|patient|employee|case|p)id")
_SMALL_TABLE = 20


def default_features(
    table: TableProfile, taken: Collection[str], categorical: Collection[str]
) -> tuple[list[str], list[Notice]]:
    """Every column that is not `taken` and can inform a model, and a warning for each that cannot."""
    features = []
    notices = []
    for column in table.columns:
        if column.name in taken:
            continue
        reason = None if column.name in categorical else _reason_to_skip(column, table.n_rows)
        if reason is None:
            features.append(column.name)
        else:
            message = f"Column {column.name!r} is left out: {reason}."
            notices.append(Notice(code="column_skipped", message=message, column=column.name))
    return features, notices


def _reason_to_skip(column: ColumnProfile, n_rows: int) -> str | None:
    ticked_or_blank = column.type in ("categorical", "boolean") and column.n_unique == 1 and column.n_missing > 0
    if column.n_unique <= 1 and not ticked_or_blank:
        return "it is constant" if column.n_unique else "it is empty"
    if column.type == "datetime":
        return f"it holds dates. List year({column.name}), month({column.name}) or weekday({column.name}) in `features`"
    if _is_id(column, n_rows):
        return "it looks like an id. List it in `features` to use it"
    if column.type == "text":
        return "it is free text. List it in `preprocess.categorical` to use it as labels"
    return None


def _is_id(column: ColumnProfile, n_rows: int) -> bool:
    if column.n_unique < n_rows - column.n_missing or (column.type == "numeric" and not column.whole):
        return False
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", column.name)]
    joined = "".join(words)
    if words and (words[-1] in _ID_WORDS or words[0] == "id" or joined in _ID_WORDS or _RUN_TOGETHER.fullmatch(joined)):
        return True
    # Labels that never repeat tell a model nothing. Years count up too, but they are a trend.
    years = column.type == "numeric" and 1500 <= float(column.min or 0) <= float(column.max or 0) <= 2200
    return n_rows - column.n_missing > _SMALL_TABLE and (column.type == "categorical" or (column.counter and not years))
