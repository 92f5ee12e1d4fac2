import numpy as np
import pytest

from tests.service import problem
from tests.simulated import FEATURES, messy, numeric, take


def analyse(service, model, kind, **request):
    return service.post(f"/models/{model['id']}/analyses", type=kind, **request)["result"]


@pytest.fixture(scope="module")
def cubic(sqlite_service):
    random = np.random.default_rng(0)
    x = np.linspace(-1, 1, 120)
    return sqlite_service.train({"x": x, "y": 4 * x**3 + 2 * x**2 - 2 * x + random.normal(0, 0.5, 120)}, target="y")


def test_bias_falls_and_variance_rises_with_the_degree(sqlite_service, cubic):
    result = analyse(sqlite_service, cubic, "bias_variance", values=[1, 2, 3, 7, 12])
    bias, variance = result["bias_squared_plus_noise"], result["variance"]
    assert bias[0] > bias[1] > bias[2] == pytest.approx(0.25, abs=0.05)
    assert variance[2] < variance[3] < variance[4]
    assert np.argmin(result["error"]) == 2


def test_training_error_keeps_falling_while_held_out_error_turns(sqlite_service, cubic):
    result = analyse(sqlite_service, cubic, "complexity_curve", values=[1, 2, 3, 12])
    assert result["train"]["mean"] == sorted(result["train"]["mean"], reverse=True)
    assert (result["axis"], np.argmin(result["held_out"]["mean"])) == ("degree", 2)
    assert result["held_out"]["mean"][0] == pytest.approx(cubic["metrics"]["cv"]["mse"])


def test_more_rows_close_the_gap(sqlite_service):
    model = sqlite_service.train(numeric(500, 15), target="y")
    result = analyse(sqlite_service, model, "learning_curve", fractions=[0.1, 0.3, 1])
    gaps = np.subtract(result["held_out"]["mean"], result["train"]["mean"])
    assert result["sizes"] == [40, 120, 400]
    assert gaps[0] > gaps[1] > gaps[2] > 0
    assert result["held_out"]["mean"][-1] == pytest.approx(model["metrics"]["cv"]["mse"])


@pytest.mark.parametrize(
    ("task", "spec", "axis"),
    [
        ("binary", {"penalty": "lasso", "split": {"validation": 0.2}, "weight": "w"}, "lambda"),
        (
            "binary",
            {"model": {"loss": "hinge"}, "penalty": {"l2": 0.1}, "cv": {"type": "group", "column": "shop"}},
            "lambda",
        ),
        ("multiclass", {"model": "tree", "cv": "none"}, "max_depth"),
        ("positive", {"target": "log(y)", "split": {"test": 0.2, "time": "day"}, "penalty": "none"}, "degree"),
        ("regression", {"tune": {"grid": {"model": ["tree", "linear"]}}, "penalty": "ridge"}, "lambda"),
    ],
)
def test_every_analysis_serves_every_kind_of_model(sqlite_service, task, spec, axis):
    model = sqlite_service.train(messy(task=task), **{"target": "y", "features": FEATURES} | spec)
    assert None not in analyse(sqlite_service, model, "learning_curve", fractions=[0.3, 1])["held_out"]["mean"]
    assert analyse(sqlite_service, model, "complexity_curve")["axis"] == axis
    assert min(analyse(sqlite_service, model, "bias_variance", values=[1, 2], repeats=10)["variance"]) > 0
    assert analyse(sqlite_service, model, "permutation_importance")["inputs"][0]["mean"] > 0
    assert analyse(sqlite_service, model, "evaluation", dataset=model["dataset"])["metrics"]["n"] == 150


def test_importance_ranks_the_planted_inputs_on_test_rows(service):
    model = service.train(numeric(1000, 4), target="y", split={"test": 0.3})
    result = analyse(service, model, "permutation_importance", metric="r2")
    assert (result["on"], result["score"]) == ("test", pytest.approx(model["metrics"]["test"]["r2"]))
    assert [item["name"] for item in result["inputs"][:2]] == ["x0", "x1"]
    assert abs(result["inputs"][2]["mean"]) < 0.02


def test_evaluation_on_other_rows_equals_a_test_split_and_feeds_the_curves(service):
    table = messy(300, task="binary") | {"part": np.repeat(["old", "new"], 150)}
    split = {"column": "part", "test_values": ["new"]}
    model = service.train(table, target="y", features=FEATURES, weight="w", split=split)
    new = service.upload(take(table, slice(150, None)))["id"]
    analysis = service.post(f"/models/{model['id']}/analyses", type="evaluation", dataset=new)
    for ours, theirs in (("metrics", "test"), ("baseline", "baseline")):
        assert analysis["result"][ours]["log_loss"] == pytest.approx(model["metrics"][theirs]["log_loss"])
    assert service.get(f"/models/{model['id']}/roc", on=analysis["id"])["auc"] == pytest.approx(
        model["metrics"]["test"]["auc"]
    )
    assert service.get(f"/models/{model['id']}/analyses")["items"] == [service.get(f"/analyses/{analysis['id']}")]
    strange = service.upload("a,b,colour,y\n1,2,red,maybe\n")["id"]
    problem(
        service.http.post(f"/models/{model['id']}/analyses", json={"type": "evaluation", "dataset": strange}),
        422,
        "unknown_class",
    )
    assert service.http.delete(f"/models/{model['id']}").status_code == 204
    problem(service.http.get(f"/analyses/{analysis['id']}"), 404, "not_found")


def test_drift_finds_what_moved(service):
    model = service.train(messy(2000), target="y", features=FEATURES)
    new = messy(2000, seed=1)
    new["b"], new["colour"][:500] = new["b"] + 2, "teal"
    request = {"type": "drift", "dataset": service.upload(new)["id"]}
    a, b, colour = service.post(f"/models/{model['id']}/analyses", **request)["result"]["inputs"]
    assert a["psi"] < 0.03 < 1 < b["psi"]
    assert [each["shifted"] for each in (a, b, colour)] == [False, True, True]
    assert a["missing_rate"] == pytest.approx(np.mean([value is None for value in new["a"]]))
    assert (colour["new_levels"], colour["new_level_rate"]) == (["teal"], 0.25)
    service.http.delete(f"/datasets/{model['dataset']}")
    assert service.post(f"/models/{model['id']}/analyses", **request)["result"]["inputs"] == [a, b, colour]
    refused = service.http.post(f"/models/{model['id']}/analyses", json={"type": "learning_curve"})
    problem(refused, 409, "no_training_rows")
