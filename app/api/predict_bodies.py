"""The JSON body of a prediction, and the work on it that a child process can be given."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from app.api.bodies import parse_json, validate
from app.errors import Notice, Severity
from app.scoring.requests.prediction import LoadedModel
from app.services.logs.recording import Spool
from app.services.predictions import predictions
from app.services.predictions.inputs import InputRows
from app.settings import Settings
from app.spec.prediction import PredictOptions, PredictRequest
from app.tables.formats.json_rows import without_pandas_forms

SOURCES = ("rows", "data", "dataset")
ROWS_HEADER = "Betahat-Rows"
WARNINGS_HEADER = "Betahat-Warnings"
_MAX_HEADER_BYTES = 3000
"""nginx refuses a reply whose headers pass 4 KB."""


@dataclass(slots=True)
class JsonBody:
    text: bytes
    query: dict[str, Any]
    """Options, which those in the body override."""
    settings: Settings

    def parse(self) -> PredictRequest:
        document = parse_json(self.text, self.settings)
        if type(document) is list:
            document = {"rows": document}
        if type(document) is dict:
            document = self.query | without_pandas_forms(document, SOURCES)
        request = validate(PredictRequest, document)
        predictions.check_source(request)
        predictions.check_count(len(request.rows or request.data or ()), self.settings.max_prediction_rows)
        return request

    def parse_without_rows(self) -> PredictRequest:
        return self.parse().model_copy(update={"rows": None, "columns": None, "data": None})

    def write_scores(self, loaded: LoadedModel, reply: Path, spool: Spool | None, *, as_csv: bool) -> None:
        predictions.write_json_scores(loaded, self.parse(), reply, spool, as_csv=as_csv)


def write_table_scores(
    loaded: LoadedModel,
    options: PredictOptions,
    rows: InputRows,
    reply: Path,
    spool: Spool | None,
    *,
    as_csv: bool,
    only_unlabelled: bool,
) -> dict[str, str]:
    """Returns the reply's headers."""
    warnings = predictions.write_table_scores(
        loaded, options, rows, reply, spool, as_csv=as_csv, only_unlabelled=only_unlabelled
    )
    if not as_csv:
        return {}
    headers = {ROWS_HEADER: json.dumps({"n_rows": warnings.n_rows, "n_predicted": warnings.n_rows - warnings.n_blank})}
    if notices := warnings.notices():
        headers[WARNINGS_HEADER] = _as_header(notices)
    return headers


def _as_header(notices: list[Notice]) -> str:
    """JSON in ASCII, so that no cell's text can end the header. What does not fit is named by its code alone."""
    shown: list[dict[str, Any]] = []
    left_off: dict[str, Severity] = {}
    for notice in notices:
        fields = notice.model_dump(exclude={"rows"})
        if len(json.dumps([*shown, fields])) <= _MAX_HEADER_BYTES:
            shown.append(fields)
        else:
            left_off.setdefault(notice.code, notice.severity)
    message = "A JSON reply gives this warning in full."
    shown += [
        {"code": code, "severity": severity, "message": f"{code}: {message}", "column": None}
        for code, severity in left_off.items()
    ]
    return json.dumps(shown).replace("\x7f", "\\u007f")
