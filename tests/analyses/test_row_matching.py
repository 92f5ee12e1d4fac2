"""Rows are found again in a changed file, and rows that only coincide are not."""

import numpy as np
import pytest

from app.analyses.row_matching import UNMATCHED, fingerprints, match_rows

TABLES = {
    "continuous": lambda random, n: random.normal(size=(n, 3)),
    "one row in twenty coincides": lambda random, n: random.integers(22, size=(n, 3)),
    "a third coincide": lambda random, n: random.integers(11, size=(n, 3)),
    "half are all zeros": lambda random, n: random.normal(size=(n, 3)) * random.integers(2, size=(n, 1)),
    "facts of a store": lambda random, n: np.sin(random.integers(3000, size=(n, 1)) * np.arange(1, 5)),
    "eighty values": lambda random, n: random.integers([4, 5, 4], size=(n, 3)),
    "eight values": lambda random, n: random.integers(2, size=(n, 3)),
    "eight values, sorted": lambda random, n: np.sort(random.integers(8, size=(n, 1)), axis=0),
    "a rare flag": lambda random, n: random.random((n, 2)) < 0.02,
}
MANY_VALUES = list(TABLES)[:6]


def matches(old, new):
    return match_rows(*(fingerprints([dict(enumerate(table.T.astype(float)))]) for table in (old, new)))


def count(old, new):
    return np.count_nonzero(matches(old, new) != UNMATCHED)


@pytest.mark.parametrize("kind", TABLES)
def test_new_rows_are_not_matched(kind):
    random = np.random.default_rng(0)
    sizes = [(500, 500), (500, 30), (60, 2000)] * 20
    false = [count(TABLES[kind](random, old), TABLES[kind](random, new)) > 0 for old, new in sizes]
    assert sum(false) <= 1


@pytest.mark.parametrize("kind", TABLES)
def test_the_same_grown_or_reordered_table_is_matched(kind):
    random = np.random.default_rng(1)
    old, new = TABLES[kind](random, 500), TABLES[kind](random, 300)
    assert matches(old, old).tolist() == list(range(500))
    assert matches(old, np.vstack([old, new])).tolist() == [*range(500), *[UNMATCHED] * 300]
    assert matches(old, np.vstack([new, old])).tolist() == [*[UNMATCHED] * 300, *range(500)]
    assert sorted(matches(old, random.permutation(old))) == list(range(500))


@pytest.mark.parametrize("kind", MANY_VALUES)
def test_a_table_that_is_both_grown_and_reordered_is_matched(kind):
    random = np.random.default_rng(2)
    old, new = TABLES[kind](random, 500), TABLES[kind](random, 300)
    assert count(old, random.permutation(np.vstack([old, new]))) == 500


@pytest.mark.parametrize("kind", MANY_VALUES)
def test_most_of_a_table_in_another_order_is_matched(kind):
    random = np.random.default_rng(7)
    old = TABLES[kind](random, 500)
    assert count(old, random.permutation(old)[:350]) == 350


def test_new_rows_that_all_have_the_commonest_value_are_not_matched():
    assert count(TABLES["half are all zeros"](np.random.default_rng(8), 500), np.zeros((100, 3))) == 0


def test_a_window_that_has_moved_on_is_matched_among_few_values():
    table = TABLES["eight values"](np.random.default_rng(3), 900)
    assert matches(table[:600], table[300:]).tolist() == [*range(300, 600), *[UNMATCHED] * 300]


def test_one_old_row_and_its_copies_are_found_among_many_new_ones():
    random = np.random.default_rng(4)
    old, new = random.normal(size=(2, 1000, 3))
    new[[5, 700]] = old[17]
    assert np.flatnonzero(matches(old, new) == 17).tolist() == [5, 700]


def test_digits_lost_in_saving_do_not_hide_a_row():
    old = np.random.default_rng(5).normal(size=(500, 3))
    assert count(old, old.astype(np.float32)) == count(old, old.round(14)) == 500


def test_some_scattered_old_rows_are_found_beside_a_very_common_row():
    random = np.random.default_rng(6)
    old, new = (TABLES["half are all zeros"](random, n) for n in (500, 400))
    assert count(old, random.permutation(np.vstack([old[:100], new]))) == pytest.approx(100, abs=20)
