"""Rows are found again in the user's own file, and across versions of it."""

import pytest

from tests.service import CHURN, problem

HEADER, *ROWS = CHURN.read_text().splitlines()


def test_an_evaluation_names_the_row_of_the_spreadsheet(sqlite_service):
    model = sqlite_service.train(CHURN, target="churned", cv="none")
    later = sqlite_service.upload("\n".join(["Export", "", HEADER, *ROWS[:20], "", "pro,9,29.0,2,maybe", ROWS[20]]))
    asked = {"type": "evaluation", "dataset": later["id"]}
    reply = sqlite_service.http.post(f"/models/{model['id']}/analyses", json=asked, params={"wait": 100})
    assert problem(reply, 422, "unknown_class")["detail"].startswith("Row 20 (row 25 in a spreadsheet) has")


def test_held_out_rows_are_paired_with_an_older_versions_scores_for_the_new_ones(sqlite_service):
    older = sqlite_service.train("\n".join([HEADER, *ROWS[:300]]), target="churned")
    newer = sqlite_service.train("\n".join([HEADER, *ROWS[:500]]), target="churned")
    compared = sqlite_service.post("/compare", models=[newer["id"], older["id"]], on=["cv", newer["dataset"]])
    new_rows = sqlite_service.upload("\n".join([HEADER, *ROWS[300:500]]))["id"]
    evaluated = sqlite_service.post(f"/models/{older['id']}/analyses", type="evaluation", dataset=new_rows)
    assert (compared["n"], compared["n_seen"]) == (200, 300)
    assert compared["values"][1] == pytest.approx(evaluated["result"]["metrics"]["auc"])
