"""Rankings, ratios and the words around them say what the numbers mean."""

from xml.etree import ElementTree

import numpy as np
import pytest

from app.spec.analysis_results import MarginalEffect, MarginalEffects, Segment, Segments
from app.spec.effects import EffectItem
from app.web.conditions import conditions
from app.web.plots import analyses, canvas, effects
from app.web.plots.fits import by_size, coefficients
from app.web.plots.labels import ratio
from app.web.report.summary import how_well, what_was_fitted


def words_of(draw, *data, **options):
    picture = canvas.render(lambda axes: draw(axes, *data, **options), "svg")
    return " ".join(node.text for node in ElementTree.fromstring(picture).iter() if node.tag.endswith("}text"))


@pytest.mark.parametrize(
    ("value", "shown"), [(1.002, "1.0020"), (0.9998, "0.99980"), (1.0000031, "1.0000031"), (1.0, "1"), (2.5, "2.5")]
)
def test_a_ratio_differs_from_one(value, shown):
    assert ratio(value) == shown


def test_a_lasso_says_how_many_coefficients_it_removed_and_plots_the_others(fit):
    x = np.random.default_rng(0).normal(size=(40, 100))
    table = {f"x{index}": column for index, column in enumerate(x)} | {"y": 3 * x[0] + 2 * x[1]}
    report = fit(table, penalty={"type": "lasso", "lambda": 1}, cv="none").report
    assert "sets 38 of its 40 coefficients to 0" in what_was_fitted(report)
    words = words_of(coefficients, report.coefficients, {}, "y", 0.95)
    assert "without 38 at 0" in words
    assert {"x0", "x1", "x2"} & set(words.split()) == {"x0", "x1"}


def test_levels_do_not_lead_for_an_odd_reference_of_one_row(fit):
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(2, 301))
    plan = random.choice(["basic", "plus"], 301)
    y = x + 4 * (plan == "plus") + noise / 10 + 50 * (np.arange(301) == 0)
    report = fit({"x": x, "town": ["a", *"bcd" * 100], "plan": plan, "y": y}, cv="none").report
    ranked = by_size(report.coefficients)
    assert [one.term for one in ranked[:2]] == ["plan=plus", "x"]
    assert [one.importance for one in ranked[:2]] == pytest.approx([one.standardized for one in ranked[:2]])
    assert all(abs(one.standardized) > 20 and one.importance < 0.2 for one in ranked[2:])
    drawn = words_of(coefficients, report.coefficients, report.reference_levels, "y", 0.95)
    assert "town=b (against a)" in drawn
    assert "the reference is unusual" in drawn
    assert "unusual" not in words_of(coefficients, ranked[:2], report.reference_levels, "y", 0.95)


def test_the_words_name_what_applies(fit):
    table = {"x": list(range(60)), "w": [1, 9] * 30, "y": ["a", "b", "b"] * 20}
    assert conditions(fit(table, cv="none").report) == []
    trained = fit(
        table, features=["x"], weight="w", where="x > 5", offset="x / 100", class_weight="balanced", cv="none"
    )
    said = conditions(trained.report)
    assert all(part in one for part, one in zip(["x > 5", "by “w”", "x / 100", "equal weight"], said, strict=True))
    share = f"{trained.report.metrics.train['accuracy']:.1%}".replace(".0%", "%")
    assert f"weighted by “w”, it gets {share} of the weight right" in how_well(trained.report, trained.model)


def test_a_labels_plot_keeps_its_commonest_and_its_strongest_level():
    share, effect = np.linspace(2, 1, 60) / 90, np.linspace(0, 1, 60)
    fields = {"term": "g", "axes": ["g"], "inputs": ["g"], "importance": 1, "edf": None, "types": ["categorical"]}
    item = EffectItem(**fields, values=[f"g{n:02}" for n in range(60)], effect=effect.tolist(), share=share.tolist())
    words = words_of(effects.effect, item, "y", "weight", 0.95, ordered=False)
    assert all(part in words for part in ("g00 (", "g59 (", "share of the weight"))


def test_marginal_effects_that_were_stored_without_spreads_still_draw():
    result = MarginalEffects(n_rows=9, items=[MarginalEffect(term="x", estimate=2, std_error=1)])
    assert "in its own units" in words_of(analyses.analysis, result)


def test_segments_show_their_error_without_an_overall_row():
    item = Segment(segment="north", metrics={"n": 5, "mae": 2.0}, mean_actual=1, mean_predicted=2)
    assert "Mean miss" in words_of(analyses.analysis, Segments(by="g", on="cv", items=[item]))
