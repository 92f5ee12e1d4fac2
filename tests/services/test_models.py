"""Versions, refs, aliases, deletion and exports."""

import json
import sqlite3
from contextlib import closing

import pytest

from app.services.analyses import analyses
from app.services.datasets import datasets
from app.services.models import aliases, documents, exports, registry
from app.services.models.scores import load_scores
from app.spec.analyses import EvaluationRequest, LearningCurveRequest
from tests.services.support import import_model, on_sqlite_only, refusal, run_jobs, shown, train, upload


def test_a_bare_name_means_prod_else_the_newest_ready_else_the_newest(context, export):
    dataset = upload(context)
    unfinished = train(context, dataset, name="line")
    assert registry.find_id(context, "line") == unfinished
    assert refusal(registry.find_ready, context, "line") == "not_ready"

    second, third = import_model(context, export), import_model(context, export)
    train(context, dataset, name="line")
    aliases.point(context, "line", "canary", "line:2", "local", None)
    assert registry.find_id(context, "line") == third

    aliases.point(context, "line", "prod", "line@canary", "local", None)
    assert [registry.find_id(context, ref) for ref in ("line", "line@prod", "line:2", second)] == [second] * 4
    for ref in ("line:5", "line:0", "line:two", "line@other", "line@", "other", "li\0ne"):
        assert refusal(registry.find_id, context, ref) == "not_found"


def test_each_name_counts_its_versions_and_never_reuses_one(context, export):
    registry.delete(context, import_model(context, export))
    models = [import_model(context, export, name) for name in ("line", "other", "line")]
    assert [registry.find_ready(context, model).version for model in models] == [2, 1, 3]


def test_an_alias_needs_a_ready_model_of_its_name_and_protects_it(context, export):
    first, second = import_model(context, export), import_model(context, export)
    unfinished = train(context, upload(context), name="line")
    assert refusal(aliases.point, context, "other", "prod", first, "local", None) == "wrong_model_name"
    assert refusal(aliases.point, context, "line", "prod", unfinished, "local", None) == "not_ready"

    created = aliases.point(context, "line", "prod", first, "local", None)
    assert refusal(registry.delete, context, first) == "in_use"
    assert aliases.point(context, "line", "prod", second, "local", None) == created | {"model": second, "version": 2}
    registry.delete(context, first)

    aliases.delete(context, "line", "prod", "local")
    assert refusal(aliases.show, context, "line", "prod") == "not_found"
    registry.delete(context, second)


def test_a_model_outlives_its_dataset_and_takes_its_analyses_with_it(context):
    dataset, other = upload(context), upload(context, "x,y\n1,4\n2,5\n3,4\n")
    model = train(context, dataset)
    run_jobs(context)
    datasets.delete(context, dataset)
    refits = LearningCurveRequest(type="learning_curve")
    assert refusal(analyses.submit, context, model, refits, None) == "no_training_rows"

    analysis = analyses.submit(context, model, EvaluationRequest(type="evaluation", dataset=other), None)
    run_jobs(context)
    scores = load_scores(context, registry.find_ready(context, model), analysis).scores
    assert scores.actual - scores.predicted == pytest.approx([1, 0, -3])

    registry.delete(context, model)
    assert refusal(analyses.show, context, analysis) == "not_found"
    assert {name.partition("/")[0] for name in context.files.names()} == {other}


def test_test_rows_are_known_again_in_another_upload_of_the_file(context):
    models = [train(context, upload(context), split={"test": 0.3}) for _ in range(2)]
    run_jobs(context)
    codes = [{warning["code"] for warning in shown(registry.show(context, model))["warnings"]} for model in models]
    assert codes[1] - codes[0] == {"test_set_reused"}


@on_sqlite_only
def test_an_import_exports_the_same_model_but_has_no_scores(context, export):
    model = import_model(context, export, "copy")
    again = json.loads(exports.as_json(context, model))
    assert again["model"] == json.loads(export)["model"]
    assert (again["name"], again["report"]["spec"]["dataset"]) == ("copy", None)
    assert refusal(load_scores, context, registry.find_ready(context, model), None) == "no_scores"
    assert refusal(documents.document_json, context, model, "cv") == "not_recorded"

    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript("CREATE TABLE points (x); INSERT INTO points VALUES (10);")
        (row,) = database.execute(exports.as_sql(context, model, "sqlite", "points", ["x"]))
    assert row == pytest.approx((21, 10))


@on_sqlite_only
def test_an_export_whose_report_is_of_another_model_is_refused(context, export):
    spoiled = json.loads(export)
    spoiled["report"]["inputs"][0]["name"] = "z"
    assert refusal(import_model, context, json.dumps(spoiled)) == "invalid_model"
    assert refusal(registry.find_id, context, "line") == "not_found"
