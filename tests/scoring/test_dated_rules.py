import re

import numpy as np

from app.scoring.effects.additive import additive_items

DAYS = np.datetime64("2024-01-01") + 2 * np.arange(100)
STUMP = {"model": {"type": "tree", "max_depth": 1}, "cv": "none"}


def conditions(trained):
    return [re.search("if (.*) then", rule)[1] for rule in trained.report.rules]


def test_a_rule_gives_a_date_as_a_date_and_a_part_of_one_as_a_number(fit):
    table = {"day": DAYS, "y": (np.datetime64("2024-02-29") < DAYS) + np.arange(100) / 1000}
    assert conditions(fit(table, features=["day"], **STUMP)) == ["day <= 2024-02-29", "day > 2024-02-29"]
    table["day"] = [f"{2020 + number // 30}-06-01" for number in range(100)]
    assert conditions(fit(table, features=["year(day)"], **STUMP)) == ["year(day) <= 2020.5", "year(day) > 2020.5"]


def test_a_computed_date_has_dates_on_its_effects_axis(fit):
    table = {"day": DAYS, "y": np.arange(100) + np.sin(np.arange(100))}
    trained = fit(table, features=["I(day + 7)"], model="additive", cv="none")
    [item] = additive_items(trained.model, 0.95)
    assert item.types == ["datetime"]
    assert (item.values[0], item.values[-1]) == ("2024-01-08", "2024-07-24")
