"""The forms that `POST /datasets` takes as JSON, and how one is told from a JSON file."""

import hashlib
from collections.abc import Collection
from dataclasses import replace
from typing import Any, Self

import orjson
from pydantic import Field, model_validator

from app.api.bodies import parse_json, validate
from app.api.uploads import Upload
from app.errors import Invalid
from app.services.datasets.datasets import ReceivedFile
from app.spec.reading import REPLACE, ReadOptions
from app.tables.formats.json_rows import without_pandas_forms

_SOURCES = ("rows", "data", "sample", "from", "log")
APPEND_TO = "A dataset's id, or a name for its newest. The result has its name, its rows and then these."


class DatasetOptions(ReadOptions):
    name: str | None = Field(None, max_length=255, description="The file's name by default.")
    append_to: str | None = Field(None, min_length=1, max_length=255, description=APPEND_TO)


class DatasetRequest(DatasetOptions):
    """Give one of `rows`, `data` with `columns`, `sample`, `from` or `log`."""

    rows: list[dict[str, Any]] | None = None
    data: list[list[Any]] | None = None
    sample: str | None = Field(None, description="One of scikit-learn's bundled tables, such as `breast_cancer`.")
    from_: str | None = Field(None, alias="from", description="A dataset whose kept bytes to read again.")
    log: str | None = Field(None, min_length=1, description="A prediction log, whose labelled rows to take.")
    replace: bool = Field(False, description=REPLACE)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if [self.rows, self.data, self.sample, self.from_, self.log].count(None) != len(_SOURCES) - 1:
            raise ValueError("Give exactly one of `rows`, `data` (with `columns`), `sample`, `from` and `log`")
        if self.data is not None and self.columns is None:
            raise ValueError("`data` needs `columns`, a name for each value in a row")
        if self.replace and self.from_ is None:
            raise ValueError("`replace` goes with `from`")
        if self.log and self.model_fields_set & set(ReadOptions.model_fields):
            raise ValueError("A log's rows are typed as in training. Leave out the reading options")
        return self


def may_be_json_object(upload: Upload) -> bool:
    file = upload.require_file()
    with file.path.open("rb") as body:
        opening = body.read(1024).lstrip(b"\xef\xbb\xbf \t\r\n")
    return file.size <= upload.settings.max_json_bytes and opening.startswith(b"{")


def is_json_request(upload: Upload, sources: Collection[str]) -> bool:
    return _json_object(upload, sources, declared=False) is not None


def read_json_request(upload: Upload, *, declared: bool) -> tuple[DatasetRequest, ReceivedFile] | None:
    """What a raw body asks for, or None if it is a file. `declared` is whether its content type says JSON.

    `curl -d` labels JSON as a form, so the label alone cannot decide. Rows are taken out of the request, and the body
    is rewritten as the table alone, so that it is read and kept like any other file.
    """
    document = _json_object(upload, _SOURCES, declared=declared)
    if document is None:
        return None
    request = validate(DatasetRequest, upload.options() | without_pandas_forms(document, _SOURCES))
    body = upload.require_file()
    text = orjson.dumps(request.rows if request.data is None else {"columns": request.columns, "data": request.data})
    body.path.write_bytes(text)
    table = replace(body, size=len(text), sha256=hashlib.sha256(text).hexdigest())
    return request.model_copy(update={"rows": None, "data": None if request.data is None else []}), table


def _json_object(upload: Upload, sources: Collection[str], *, declared: bool) -> dict[str, Any] | None:
    """A body that `may_be_json_object`, if it is one and is `declared` to be or has one of the `sources`."""
    try:
        document = parse_json(upload.require_file().path.read_bytes(), upload.settings)
    except Invalid:
        if declared:
            raise
        return None
    # A file of columns may have one that is named "log".
    named = {name for name, value in document.items() if name != "log" or isinstance(value, str)}
    return document if declared or not named.isdisjoint(sources) else None


def reading_options(request: ReadOptions) -> ReadOptions:
    given = request.model_fields_set & set(ReadOptions.model_fields)
    if isinstance(request, DatasetRequest) and request.data is not None:
        given.remove("columns")
    return ReadOptions(**request.model_dump(include=given))
