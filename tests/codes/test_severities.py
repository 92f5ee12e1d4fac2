"""A `warning` should change what its reader does or trusts. The rest are notes, and come after."""

import re

import numpy as np
import pytest

from app.errors import NOTE_CODES, Notice, usual_severity
from tests.codes.provoking import WARNING_CODES
from tests.servers import ROOT

N_ROWS = 400


def table(**more):
    random = np.random.default_rng(0)
    x = random.normal(size=N_ROWS).round(3)
    return {"x": x, "y": x + random.normal(size=N_ROWS), **more}


def with_blanks(count, seed=1):
    return [None] * count + list(np.random.default_rng(seed).normal(size=N_ROWS - count).round(3))


def severities(trained, code):
    return {warning.column: warning.severity for warning in trained.report.warnings if warning.code == code}


def test_the_manual_gives_each_codes_usual_severity():
    section = (ROOT / "docs" / "codes.md").read_text().split("## Warnings")[1]
    rows = re.findall(r"^\|([^|]+)\|[^|]*\| (warning|note)\b", section, re.MULTILINE)
    documented = {code: severity for codes, severity in rows for code in re.findall(r"`(\w+)`", codes)}
    assert documented == {code: usual_severity(code) for code in WARNING_CODES | NOTE_CODES}


def test_a_code_that_is_not_known_is_a_warning():
    assert Notice(code="new_code", message="").severity == "warning"


def test_a_skipped_column_is_a_warning_only_if_it_could_have_informed_the_model(fit):
    columns = table(
        id=range(N_ROWS),
        same=[1] * N_ROWS,
        remark=[f"remark number {row % 350}" for row in range(N_ROWS)],
        day=[f"2024-03-{row % 28 + 1:02}" for row in range(N_ROWS)],
    )
    expected = {"id": "note", "same": "note", "remark": "warning", "day": "warning"}
    assert severities(fit(columns), "column_skipped") == expected


def test_one_column_of_many_blanks_is_not_hidden_among_columns_of_few(fit):
    few = {f"few{number}": with_blanks(3, seed=number + 2) for number in range(12)}
    assert severities(fit(table(**few, many=with_blanks(120))), "imputed") == {"many": "warning", "few0": "note"}


@pytest.mark.parametrize(("n_blank", "severity"), [(4, "note"), (100, "warning")])
def test_rows_left_out_are_a_warning_when_they_are_many(fit, n_blank, severity):
    assert severities(fit(table(y=with_blanks(n_blank))), "rows_left_out") == {"y": severity}


@pytest.mark.parametrize(("n_rare", "severity"), [(8, "note"), (100, "warning")])
def test_pooled_levels_are_a_warning_when_they_hold_many_rows(fit, n_rare, severity):
    shop = [f"rare{row % 8}" if row < n_rare else "ab"[row % 2] for row in range(N_ROWS)]
    assert severities(fit(table(shop=shop), preprocess={"max_levels": 3}), "levels_pooled") == {"shop": severity}


def test_replies_list_warnings_before_notes(sqlite_service):
    columns = {"id": [f"{row:04}" for row in range(N_ROWS)], **table(few=with_blanks(3), many=with_blanks(120, seed=2))}
    columns["x"] = ["oops", *columns["x"][1:]]
    dataset = sqlite_service.upload(columns)
    sqlite_service.train(dataset["id"], target="x", name="severities")
    model = sqlite_service.train(dataset["id"], target="y", name="severities")
    rows = [{"x": x, "few": 500, "many": 0} for x in [None] + [0] * 19]
    prediction = sqlite_service.predict(model["id"], rows)
    later = sqlite_service.upload(table(few=with_blanks(3), many=[500] * N_ROWS))
    evaluation = sqlite_service.post(f"/models/{model['id']}/analyses", type="evaluation", dataset=later["id"])

    assert "target_changed" in [warning["code"] for warning in model["warnings"]]
    for reply in (dataset, model, prediction, evaluation["result"]):
        found = [warning["severity"] for warning in reply["warnings"]]
        assert (found[0], found[-1]) == ("warning", "note")
        assert found == sorted(found, reverse=True)
