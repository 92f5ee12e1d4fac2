"""Evaluations and comparisons know which rows a model was fitted to."""

import io

import numpy as np
import pandas as pd
import pytest

from tests.service import ok, problem


def month(seed, n=200):
    random = np.random.default_rng(seed)
    x = random.normal(size=n)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(300, size=n), "D")
    shop = random.choice(list("abc"), n)
    return pd.DataFrame({"x": x, "day": day, "shop": shop, "y": 2 * x + random.normal(size=n)})


JANUARY, FEBRUARY = month(1), month(2, 150)
BOTH = pd.concat([JANUARY, FEBRUARY])
FOREST = {"type": "forest", "n_trees": 10}


@pytest.fixture
def api(sqlite_service):
    return sqlite_service


def upload(api, frame):
    return api.upload(frame.to_csv(index=False))["id"]


def train(api, frame, **spec):
    return api.train(upload(api, frame), **{"target": "y", "features": ["x", "day", "shop"], "cv": "none"} | spec)


def evaluate(api, model, dataset):
    return api.post(f"/models/{model['id']}/analyses", type="evaluation", dataset=dataset)


def codes(reply):
    return [warning["code"] for warning in reply["warnings"]]


@pytest.mark.parametrize(("refit", "n_seen"), [(False, 150), (True, 200)])
def test_rows_are_known_in_a_grown_shuffled_file_of_another_format(api, refit, n_seen):
    model = train(api, JANUARY, split={"test": 0.25, "refit": refit})
    saved = io.BytesIO()
    BOTH.sample(frac=1, random_state=0).astype({"x": "float32"}).assign(note="new").iloc[:, ::-1].to_parquet(saved)
    result = evaluate(api, model, api.upload(saved.getvalue())["id"])["result"]
    assert (result["n_seen"], codes(result)[0]) == (n_seen, "training_rows")


@pytest.mark.parametrize("kind", ["linear", "additive", FOREST, {"type": "boosting", "n_trees": 10}, "mlp"])
def test_rows_are_known_after_the_training_dataset_is_deleted(api, kind):
    model = train(api, JANUARY, model=kind)
    api.http.delete(f"/datasets/{model['dataset']}")
    assert evaluate(api, model, upload(api, BOTH.iloc[::-1]))["result"]["n_seen"] == 200


def test_an_imported_model_cannot_know_but_has_its_deciles(api):
    model = train(api, JANUARY)
    imported = ok(api.http.post("/models/import", json=api.get(f"/models/{model['id']}/export")))
    moved = upload(api, FEBRUARY.assign(x=FEBRUARY.x + 2))
    result = evaluate(api, imported, moved)["result"]
    assert result["n_seen"] is None
    assert "miscalibrated" in codes(result)
    assert "training_rows_unknown" in codes(api.post("/compare", models=[model["id"], imported["id"]], dataset=moved))
    drift = api.post(f"/models/{imported['id']}/analyses", type="drift", dataset=moved)["result"]
    assert [each["shifted"] for each in drift["inputs"]] == [True, False, False]


def test_a_forest_does_not_win_on_the_month_that_it_was_fitted_to(api):
    line, forest = train(api, JANUARY), train(api, FEBRUARY, model=FOREST)
    ids = [line["id"], forest["id"]]
    february = api.post("/compare", models=ids, dataset=forest["dataset"])
    assert (february["n"], february["better"], february["p_value"]) == (0, None, None)
    assert codes(february) == ["training_rows"]

    everything = upload(api, pd.concat([BOTH, month(3, 400)]))
    fair = api.post("/compare", models=ids, dataset=everything)
    assert (fair["n"], fair["n_seen"], fair["better"]) == (400, 350, line["id"])
    on = [evaluate(api, model, everything)["id"] for model in (line, forest)]
    api.http.delete(f"/datasets/{everything}")
    assert api.post("/compare", models=ids, on=on)["ci"] == fair["ci"]
    both = api.http.post("/compare", json={"models": ids, "on": "train", "dataset": forest["dataset"]})
    problem(both, 422, "option_not_applicable")


def test_where_chooses_the_rows_of_other_datasets_too(api):
    def labelled(frame):
        return frame.assign(y=np.where(frame.shop == "c", "other", np.where(frame.y > 0, "up", "down")))

    model = train(api, labelled(JANUARY), features=["x"], where="shop != 'c'")
    february = upload(api, labelled(FEBRUARY))
    result = evaluate(api, model, february)["result"]
    n_kept = (FEBRUARY.shop != "c").sum()
    assert (result["metrics"]["n"], result["n_seen"], result["warnings"]) == (n_kept, 0, [])
    assert api.post(f"/models/{model['id']}/analyses", type="drift", dataset=february)["result"]["n_rows"] == n_kept
    narrower = train(api, labelled(JANUARY), features=["x"], where="shop == 'a'")
    compared = api.post("/compare", models=[model["id"], narrower["id"]], dataset=february)
    assert compared["n"] == (FEBRUARY.shop == "a").sum()
    without_shops = upload(api, labelled(FEBRUARY).query("shop != 'c'")[["x", "y"]])
    assert codes(evaluate(api, model, without_shops)["result"]) == ["field_ignored"]


def test_a_comparison_counts_declared_groups_and_not_their_rows(api):
    # Each shop's rows are ten copies of one, so they say no more than that one.
    shops = JANUARY.head(30).assign(shop=np.arange(30))
    errors = []
    for frame in (shops, shops.loc[shops.index.repeat(10)]):
        spec = {"penalty": "none", "cv": "none", "inference": {"cluster": "shop"}}
        models = [train(api, frame, features=[name], **spec)["id"] for name in ("x", "day")]
        errors.append(api.post("/compare", models=models)["std_error"])
    assert errors[1] == pytest.approx(errors[0])


def test_rows_of_one_group_get_no_test_and_say_why(api):
    # Of the two ways of clustering, the shops are the fewer.
    spec = {"penalty": "none", "inference": {"cluster": ["day", "shop"]}}
    models = [train(api, JANUARY, features=[name], **spec)["id"] for name in ("x", "day")]
    one_shop = upload(api, FEBRUARY.query("shop == 'a'"))
    compared = api.post("/compare", models=models, dataset=one_shop)
    assert (compared["p_value"], compared["better"], codes(compared)) == (None, None, ["few_clusters"])
    importance = api.post(f"/models/{models[0]}/analyses", type="permutation_importance", dataset=one_shop)["result"]
    assert [(each["mean"] > 1, each["std_error"]) for each in importance["inputs"]] == [(True, None)]


def test_noise_that_a_forest_has_learned_is_not_important(api):
    table = month(4, 600)
    model = train(api, table, model=FOREST | {"min_leaf_rows": 1}, cv="kfold")
    result = api.post(f"/models/{model['id']}/analyses", type="permutation_importance")["result"]
    assert result["on"] == "holdout"
    assert [each["name"] for each in result["inputs"] if each["mean"] > 2.5 * each["std_error"]] == ["x"]
