"""A tree's rules say what the model does, in the words of its inputs."""

import numpy as np

TREE = {"model": {"type": "tree", "min_leaf_rows": 1}, "cv": "none"}


def test_numbers_read_as_ranges(fit):
    assert fit({"age": np.arange(6) / 1.0, "y": [False, False, True, True, False, False]}, **TREE).report.rules == [
        "if age <= 1.5 then false (probability 1.00, 2 rows)",
        "if 1.5 < age <= 3.5 then true (probability 1.00, 2 rows)",
        "if age > 3.5 then false (probability 1.00, 2 rows)",
    ]
    assert fit({"age": [1, 2, 3], "y": [2.5] * 3}, **TREE).report.rules == ["always 2.5 (3 rows)"]


def test_labels_read_as_levels(fit):
    table = {"plan": np.repeat(["basic", "plus", "pro", "team"], 4), "y": np.repeat([0.5, 0.5, 3.5, 9.5], 4)}
    assert fit(table, **TREE).report.rules == [
        "if plan is neither team nor pro then 0.5 (8 rows)",
        "if plan is pro then 3.5 (4 rows)",
        "if plan is team then 9.5 (4 rows)",
    ]


def test_a_leaf_is_decided_at_the_models_threshold(fit):
    table = {"x": [0] * 10 + [1] * 10, "y": ["no"] * 16 + ["yes"] * 4}
    assert fit(table, **TREE, threshold=0.3).report.rules[1] == "if x > 0.5 then yes (probability 0.40, 10 rows)"
