"""The codes that docs/codes.md lists, and the means by which a test shows that it provoked one."""

import functools
import io
import re

import httpx
import openpyxl

from app.errors import BetahatError
from tests.servers import ROOT

_confirmed = set()


def _documented(heading):
    """Each code under the heading, with the second cell of its row."""
    section = (ROOT / "docs" / "codes.md").read_text().split(f"## {heading}")[1].split("\n## ")[0]
    rows = re.findall(r"^\|([^|]+)\|([^|]*)\|", section, re.MULTILINE)
    return {code: second.strip() for first, second in rows for code in re.findall(r"`(\w+)`", first)}


ERROR_STATUSES = {code: int(status) if status else None for code, status in _documented("Errors").items()}
WARNING_CODES = set(_documented("Warnings"))


def confirm(answer, code):
    """Asserts that `answer`, a reply, an exception or a resource's `error`, is this error as the manual lists it."""
    if isinstance(answer, BetahatError):
        answer = {"code": answer.code, "status": answer.status, "detail": answer.detail}
    elif isinstance(answer, httpx.Response):
        assert answer.headers["content-type"] == "application/problem+json", answer.text
        assert answer.status_code == answer.json()["status"]
        answer = answer.json()
    assert answer["code"] == code, answer
    # The command line's own error has no status.
    assert ERROR_STATUSES[code] in (answer["status"], None)
    assert answer["detail"]
    _confirmed.add(code)
    return answer


def provokes(*codes):
    """Counts a test as the provocation of these errors, and fails it unless it calls `confirm` for each."""

    def decorate(test):
        @functools.wraps(test)
        def checked(**fixtures):
            _confirmed.clear()
            test(**fixtures)
            assert set(codes) <= _confirmed, "The test did not confirm every code that it claims to provoke."

        checked.provokes = codes
        return checked

    return decorate


def workbook(**sheets):
    """An xlsx file. Each sheet is given as its cells, such as {"A1": "x"}."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, cells in sheets.items():
        sheet = book.create_sheet(name)
        for place, value in cells.items():
            sheet[place] = value
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()
