"""Warnings come first, and notes are folded together."""

import json
import warnings

import numpy as np
import pytest
from typer.testing import CliRunner

from app.cli import cli
from betahat import BetahatNote, BetahatWarning, Client
from tests.service import as_csv


@pytest.fixture(scope="module")
def table():
    x, noise = np.random.default_rng(0).normal(size=(2, 80))
    constants = {name: [1] * 80 for name in ("<i>a</i>", "b", "c")}
    return constants | {"x": x, "leak": x + noise + x**2 / 1000, "y": x + noise}


def test_python_warns_of_each_warning_and_then_of_all_notes_at_once(sqlite_service, table):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = Client(sqlite_service.url).train(table, "y")
    notes = [each for each in model.json["warnings"] if each["severity"] == "note"]
    n_warnings = len(model.json["warnings"]) - len(notes)
    assert n_warnings >= 1
    assert [each.category for each in caught] == [BetahatWarning] * n_warnings + [BetahatNote]
    assert {each.filename for each in caught} == {__file__}
    assert "And 2 more like it, on 'b', 'c'. (column_skipped)" in str(caught[-1].message)

    text, html = repr(model), model._repr_html_()
    assert text.rindex("Warning (") < text.index(f"{len(notes)} notes:") < text.index("column_skipped")
    shown, _, fold = html.partition("<details>")
    assert (shown.count("Warning ("), fold.count("<li>")) == (n_warnings, len(notes))
    assert "&lt;i&gt;a" in fold
    assert "<i>" not in html


def test_the_command_line_folds_notes_and_gives_intervals(sqlite_service, table, tmp_path):
    file = tmp_path / "table.csv"
    file.write_text(as_csv(table))

    def run(*arguments):
        result = CliRunner().invoke(cli, [*map(str, arguments), "--url", sqlite_service.url])
        assert result.exit_code == 0, result.output
        return result.stdout

    summary = run("train", file, "--target", "y", "--name", "noted")
    assert summary.rindex("Warning (") < summary.index(" notes:")
    assert summary.count("column_skipped") == 1

    asked = ("predict", "noted", file, "--interval", 0.8, "--interval-method", "conformal")
    reply = json.loads(run(*asked, "--json"))
    assert reply["interval_method"] == "conformal"
    first = ["0", *(f"{value:.4g}" for value in (reply["predictions"][0], *reply["intervals"][0]))]
    assert first in [line.split() for line in run(*asked).splitlines()]
