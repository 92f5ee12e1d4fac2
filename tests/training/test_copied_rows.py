"""Copies of a row stay on one side of every random fold and split, and rows that merely coincide are left alone."""

import numpy as np
import pytest

from app.training.cv.experiment import read_and_split, set_up


def codes(trained):
    return {warning.code for warning in trained.report.warnings}


def copied(table, rows):
    return {name: np.asarray(values)[rows] for name, values in table.items()}


def oversampled_noise(rng):
    table = {"a": rng.normal(size=300), "b": rng.normal(size=300), "y": np.arange(300) < 30}
    origin = rng.permutation(np.concatenate([np.arange(300), rng.integers(0, 30, 240)]))
    return copied(table, origin) | {"id": np.arange(540)}, origin


def experiment_on(stored, **spec):
    plan = stored.plan({"target": "y"} | spec)
    return set_up(plan, read_and_split(plan, stored.source))


def test_oversampled_noise_scores_as_noise(fit):
    table, _ = oversampled_noise(np.random.default_rng(0))
    forest = {"type": "forest", "n_trees": 10}
    together, apart = fit(table, model=forest), fit(table, model=forest, cv="interleaved")
    assert "copied_rows" in codes(together)
    assert together.report.metrics.cv["auc"] < 0.65
    assert apart.report.metrics.cv["auc"] > 0.9


def test_no_group_of_copies_is_divided_and_each_part_has_both_classes(store):
    table, origin = oversampled_noise(np.random.default_rng(1))
    experiment = experiment_on(store(table), split={"test": 0.2, "validation": 0.1})
    split = experiment.split
    part = np.select([split.test, split.validation], [5, 6], experiment.scheme.fold_of_row(0))
    assert len(set(zip(origin, part, strict=True))) == 300
    assert len(set(zip(table["y"], part, strict=True))) == 14
    assert 0.15 < split.test.mean() < 0.25


def test_the_stored_spec_gives_the_same_folds(store):
    rng = np.random.default_rng(2)
    table = {"x": rng.normal(size=60), "g": rng.choice(["a", "b"], 60), "y": rng.normal(size=60)}
    stored = store(copied(table, np.tile(np.arange(60), 3)))
    first = stored.train({"target": "y"})
    assert "copied_rows" in codes(first)
    assert stored.train(first.report.spec.model_dump()).report.metrics.cv == first.report.metrics.cv


def coinciding(name, rng, n):
    a, b = rng.integers(0, 40, n), rng.integers(0, 12, n)
    return {
        "a noisy class": {"a": a, "b": b, "y": rng.random(n) < 0.3},
        "an exact sum": {"a": a, "b": b, "y": 12 * a + b},
        "a target that follows its input": {"a": a, "y": a + rng.integers(0, 4, n)},
        "inputs that go together": {"a": a, "twice": 2 * a, "name": [f"n{v}" for v in a], "y": rng.random(n) < 0.5},
        "a few copies": copied({"a": rng.normal(size=n), "y": rng.normal(size=n)}, [*range(n), 0, 1, 2]),
    }[name]


@pytest.mark.parametrize("n", [100, 2000])
@pytest.mark.parametrize(
    "name",
    ["a noisy class", "an exact sum", "a target that follows its input", "inputs that go together", "a few copies"],
)
def test_rows_that_coincide_are_not_copies(store, name, n):
    assert experiment_on(store(coinciding(name, np.random.default_rng(3), n))).observed.copies is None


def test_a_few_copies_are_found_in_a_large_table(store):
    rng = np.random.default_rng(4)
    table = {name: rng.normal(size=30_000).round(2) for name in ("a", "b", "c", "y")}
    origin = np.concatenate([np.arange(30_000), np.arange(2000)])
    assert experiment_on(store(copied(table, origin))).observed.copies.tolist() == origin.tolist()


def test_copies_of_texts_are_found_though_the_texts_are_few(store):
    rng = np.random.default_rng(5)
    texts = [" ".join(f"word{number}" for number in rng.integers(0, 500, 8)) for _ in range(75)]
    table = copied({"t": texts, "y": rng.random(75) < 0.5}, np.tile(np.arange(75), 4))
    assert experiment_on(store(table), features=["words(t)"]).observed.copies.max() == 74
