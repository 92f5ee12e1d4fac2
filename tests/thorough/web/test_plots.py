from xml.etree import ElementTree

import pytest

from tests.service import problem
from tests.thorough.web.tables import AWKWARD_INPUTS, LONG, MONEY, NON_LATIN, SCRIPT, wide

CURVES = ["roc", "confusion-matrix", "precision-recall", "calibration", "lift"]


def words_in(service, path, **query):
    """Parsing proves too that the picture is well-formed XML."""
    reply = service.http.get(path, params=query)
    assert (reply.status_code, reply.headers["content-type"]) == (200, "image/svg+xml"), reply.text
    nodes = list(ElementTree.fromstring(reply.content).iter())
    assert not [node for node in nodes if node.tag.endswith("script")]
    return [node.text for node in nodes if node.tag.endswith("}text")]


def draw_all(service, model):
    return {
        plot["name"]: words_in(service, plot["svg"]) for plot in service.get(f"/models/{model['id']}/plots")["items"]
    }


def test_a_binary_models_plots_show_the_apis_figures(sqlite_service, binary):
    plots = draw_all(sqlite_service, binary)
    assert list(plots) == [*CURVES, "thresholds", "fitted-curve", "coefficients", "cv", "history"]
    assert "Chance" in plots["roc"]
    assert any(words.startswith(f"AUC {binary['metrics']['cv']['auc']:.3f}") for words in plots["roc"])
    assert "churned = yes, against no. Largest first; with 95% intervals" in " ".join(plots["coefficients"])


def test_the_query_reaches_the_picture(sqlite_service, binary):
    path, query = f"/models/{binary['id']}", {"threshold": 0.2, "on": "train"}
    counts = sqlite_service.get(f"{path}/confusion-matrix", **query)
    drawn = words_in(sqlite_service, f"{path}/plots/confusion-matrix.svg", **query)
    assert {str(counts[cell]) for cell in ("tn", "fp", "fn", "tp")} <= set(drawn)
    drawn = words_in(sqlite_service, f"{path}/plots/fitted-curve.svg", feature="Monthly Fee")
    assert "Fitted curve for monthly_fee" in drawn


def test_png(sqlite_service, multiclass):
    reply = sqlite_service.http.get(f"/models/{multiclass['id']}/plots/coefficients.png")
    assert (reply.headers["content-type"], reply.content[:4]) == ("image/png", b"\x89PNG")


def test_a_regressions_plots_keep_names_as_text(sqlite_service, regression):
    plots = draw_all(sqlite_service, regression)
    errors = ["predicted-vs-actual", "residuals", "qq", "calibration", "lift"]
    assert list(plots) == [*errors, "fitted-curve", "coefficients", "cv"]
    assert {SCRIPT, MONEY, NON_LATIN} <= set(plots["coefficients"])
    assert f"{LONG[:36]}…{LONG[-35:]}".replace(" ", "") in "".join(plots["coefficients"]).replace(" ", "")


def test_a_multiclass_model_has_a_line_for_each_class_or_the_one_asked_for(sqlite_service, multiclass):
    plots = draw_all(sqlite_service, multiclass)
    assert list(plots) == [*CURVES, "fitted-curve", "coefficients", "path", "cv"]
    assert sum(", AUC " in words for words in plots["roc"]) == 3
    one = words_in(sqlite_service, f"/models/{multiclass['id']}/plots/thresholds.svg", **{"class": "$low$"})
    assert "Cross-validated; “$low$” against the rest" in one


def test_a_wide_model_says_what_it_leaves_out(sqlite_service):
    model = sqlite_service.train(wide(100), target="y", penalty={"type": "ridge", "n_lambdas": 5})
    path = f"/models/{model['id']}/plots"
    assert "largest 25 of 300" in " ".join(words_in(sqlite_service, f"{path}/coefficients.svg"))
    assert "largest 7 of 300" in " ".join(words_in(sqlite_service, f"{path}/path.svg"))


def test_a_grid_is_drawn_by_candidate(sqlite_service, binary):
    model = sqlite_service.train(binary["dataset"], target="churned", tune={"grid": {"preprocess.degree": [1, 2]}})
    assert {"degree 1", "degree 2", "Chosen"} <= set(words_in(sqlite_service, f"/models/{model['id']}/plots/cv.svg"))


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("learning_curve", "Held-out rows"),
        ("complexity_curve", "Degree"),
        ("bias_variance", "Bias² + noise"),
        ("permutation_importance", SCRIPT),
        ("drift", SCRIPT),
    ],
)
def test_an_analysis_is_drawn_once_it_exists(sqlite_service, awkward_dataset, kind, expected):
    model = sqlite_service.train(awkward_dataset, target="amount", features=[SCRIPT])
    path = f"/models/{model['id']}/plots/{kind.replace('_', '-')}.svg"
    problem(sqlite_service.http.get(path), 422, "plot_unavailable")
    more = {"dataset": awkward_dataset} if kind == "drift" else {}
    sqlite_service.post(f"/models/{model['id']}/analyses", type=kind, **more)
    assert expected in words_in(sqlite_service, path)


def test_a_datasets_plots(sqlite_service, awkward_dataset):
    path = f"/datasets/{awkward_dataset}/plots"
    assert {MONEY, "_plain", "高い"} <= set(words_in(sqlite_service, f"{path}/histograms.svg"))
    assert "kind" not in words_in(sqlite_service, f"{path}/histograms.svg", column="amount")
    matrix = sqlite_service.get(f"/datasets/{awkward_dataset}/correlations")["matrix"]
    assert f"{matrix[0][-1]:.2f}" in words_in(sqlite_service, f"{path}/correlations.svg")


def test_dates_and_empty_columns_get_words_in_place_of_a_histogram(sqlite_service):
    dataset = sqlite_service.upload({"day": ["2024-01-31", "2024-03-01"], "empty": ["", ""], "x": [1, 2]})["id"]
    assert {"2024-01-31 to", "No values"} <= set(words_in(sqlite_service, f"/datasets/{dataset}/plots/histograms.svg"))


def test_refusals_name_the_way_out(sqlite_service, regression):
    path = f"/models/{regression['id']}/plots"
    assert "'residuals'" in problem(sqlite_service.http.get(f"{path}/residual.svg"), 404, "unknown_plot")["detail"]
    assert "qq" in problem(sqlite_service.http.get(f"{path}/roc.svg"), 422, "plot_unavailable")["detail"]
    problem(sqlite_service.http.get(f"{path}/fitted-curve.svg?feature=nothing"), 422, "unknown_column")
    lone = sqlite_service.upload({"x": [1, 2, 3], "label": ["a", "b", "a"]})["id"]
    problem(sqlite_service.http.get(f"/datasets/{lone}/plots/correlations.svg"), 422, "plot_unavailable")


@pytest.mark.parametrize("target", ["amount", "kind"])
def test_an_additive_model_leads_with_its_effects_and_keeps_names_as_text(sqlite_service, awkward_dataset, target):
    model = sqlite_service.train(
        awkward_dataset,
        target=target,
        features=AWKWARD_INPUTS,
        model={"type": "additive", "pairs": [AWKWARD_INPUTS[:2], AWKWARD_INPUTS[-2:]]},
    )
    path = f"/models/{model['id']}"
    plots = draw_all(sqlite_service, model)
    assert list(plots)[:3] == ["effects", "effect-1", "effect-2"]
    assert {SCRIPT, MONEY, NON_LATIN} <= set(plots["effects"])
    for effect in model["effects"]:
        drawn = words_in(sqlite_service, f"{path}/plots/effect.svg", feature=effect["term"])
        assert any(words.startswith(effect["term"][:20]) for words in drawn)
        assert ("What the two add together" in " ".join(drawn)) == (len(effect["axes"]) == 2)
    report = sqlite_service.http.get(f"{path}/report").text
    assert report.index('alt="What matters most"') < report.index('alt="Calibration"')
    assert "an additive model" in report
