import numpy as np
import pytest
from sklearn.model_selection import TimeSeriesSplit

from app.compute.resampling import (
    Cells,
    DealtFolds,
    ForwardFolds,
    Part,
    coarsen,
    deal_groups,
    deal_rows,
    hold_out_at_random,
    hold_out_last,
)

rng = np.random.default_rng
seeds = pytest.mark.parametrize("seed", range(5))


def uneven_labels(seed, n=103):
    return rng(seed).choice(3, n, p=[0.7, 0.2, 0.1])


@pytest.mark.parametrize(("n_cells", "count"), [(5, 5), (25, 5), (7, 3)])
def test_dealt_folds_test_each_cell_once(n_cells, count):
    folds, cell_rows = DealtFolds(n_cells, count, 2), np.arange(1.0, n_cells + 1)
    parts = [folds.outer(fold) for fold in range(count)]
    assert (sum(part.test for part in parts) == 1).all()
    assert all((part.train != part.test).all() for part in parts)
    assert folds.fold_of_cell().tolist() == np.argmax([part.test for part in parts], axis=0).tolist()
    assert folds.training_sizes(cell_rows).tolist() == [cell_rows[part.train].sum() for part in parts]


@pytest.mark.parametrize(("n_cells", "count", "expected"), [(20, 5, 4), (3, 3, 2)])
def test_inner_folds_partition_the_outer_training_cells(n_cells, count, expected):
    folds = DealtFolds(n_cells, count, 4)
    for fold in range(count):
        train, inner = folds.outer(fold).train, folds.inner(fold)
        assert len(inner) == expected
        np.testing.assert_array_equal(sum(part.test for part in inner), train)
        for part in inner:
            np.testing.assert_array_equal(part.train, train & ~part.test)


def test_one_training_cell_has_no_inner_folds():
    assert DealtFolds(2, 2, 5).inner(0) == []


@pytest.mark.parametrize(("n_times", "count", "gap"), [(6, 5, 0), (50, 4, 0), (53, 5, 3)])
def test_forward_folds_match_scikit_learn(n_times, count, gap):
    folds, times = ForwardFolds(n_times, count, 3, gap), np.arange(n_times)
    cells = folds.cell_of(times)
    tested_in, sizes = np.full(n_times, -1), []
    for fold, (train, test) in enumerate(TimeSeriesSplit(count, gap=gap).split(times)):
        part = folds.outer(fold)
        np.testing.assert_array_equal(times[part.train[cells]], train)
        np.testing.assert_array_equal(times[part.test[cells]], test)
        tested_in[test] = fold
        sizes.append(len(train))
    np.testing.assert_array_equal(folds.fold_of_cell()[cells], tested_in)
    assert folds.training_sizes(np.bincount(cells)).tolist() == sizes


@pytest.mark.parametrize("gap", [0, 2])
def test_inner_forward_folds_keep_the_order_and_the_gap(gap):
    folds, times = ForwardFolds(80, 3, 3, gap), np.arange(80)
    cells = folds.cell_of(times)
    for fold in range(3):
        assert len(folds.inner(fold)) == 3
        for part in folds.inner(fold):
            assert times[part.test[cells]].min() - times[part.train[cells]].max() == gap + 1
            assert folds.outer(fold).train[part.train | part.test].all()


@seeds
def test_cells_are_even_in_all_and_in_each_stratum(seed):
    strata = uneven_labels(seed)
    assert np.ptp(np.bincount(deal_rows(len(strata), 5, None, rng(seed)), minlength=5)) == 1
    cells = deal_rows(len(strata), 5, strata, rng(seed))
    for rows in (cells, *(cells[strata == stratum] for stratum in range(3))):
        assert np.ptp(np.bincount(rows, minlength=5)) <= 1


@seeds
def test_a_group_stays_in_one_cell_and_large_groups_are_spread(seed):
    groups = rng(seed).permutation(np.repeat(np.arange(24), [50] * 4 + [2] * 20))
    cells = deal_groups(groups, 4, rng(seed))
    assert len(set(zip(groups, cells, strict=True))) == 24
    assert np.bincount(cells).tolist() == [60] * 4


@pytest.mark.parametrize(
    "draw",
    [
        lambda labels, random: deal_rows(len(labels), 5, None, random),
        lambda labels, random: deal_rows(len(labels), 5, labels, random),
        lambda labels, random: deal_groups(np.arange(len(labels)) // 4, 5, random),
        lambda labels, random: hold_out_at_random(len(labels), 30, None, random),
        lambda labels, random: hold_out_at_random(len(labels), 30, labels, random),
    ],
    ids=["rows", "strata", "groups", "held_out", "held_out_strata"],
)
def test_the_seed_decides_the_draw(draw):
    first, again, other = (draw(uneven_labels(0), rng(seed)).tolist() for seed in (1, 1, 2))
    assert first == again != other


@seeds
def test_held_out_rows_come_from_each_stratum_in_proportion(seed):
    strata = uneven_labels(seed)
    held = hold_out_at_random(len(strata), 31, strata, rng(seed))
    assert held.sum() == 31
    assert (np.abs(np.bincount(strata, held) - np.bincount(strata) * 31 / len(strata)) < 1).all()


def test_the_only_row_of_a_stratum_is_kept_for_training():
    strata = np.array([0] * 9 + [1])
    held = hold_out_at_random(10, 7, strata, rng(0))
    assert np.bincount(strata, held).tolist() == [7, 0]


@pytest.mark.parametrize(("count", "expected"), [(0, []), (1, [3, 3]), (4, [2, 2, 2, 3, 3]), (7, [2, 2, 2, 3, 3])])
def test_the_last_times_are_held_out_whole_and_never_all(count, expected):
    ranks = np.array([3, 0, 2, 2, 0, 3, 2])
    assert sorted(ranks[hold_out_last(ranks, count)]) == expected


def test_rows_in_no_cell_are_neither_chosen_nor_counted():
    cells = Cells(np.array([0, -1, 1, 1, 0]), 2)
    assert cells.rows_in(np.array([False, True])).tolist() == [False, False, True, True, False]
    assert cells.tally().tolist() == [[2], [2]]
    assert cells.tally(np.array([0, 1, 1, 1, 1]), 2, np.arange(1.0, 6)).tolist() == [[1, 5], [0, 7]]


def test_coarsening_keeps_each_parts_rows_in_the_fewest_cells():
    cells, index = Cells(np.tile(np.arange(-1, 6), 3), 6), np.arange(6)
    parts = [Part(index < 2, (index == 2) | (index == 3)), Part(index < 4, index == 4)]
    merged, same = coarsen(cells, parts)
    assert merged.count == 3
    np.testing.assert_array_equal(merged.of_row == -1, np.isin(cells.of_row, [-1, 5]))
    for before, after in zip(parts, same, strict=True):
        np.testing.assert_array_equal(merged.rows_in(after.train), cells.rows_in(before.train))
        np.testing.assert_array_equal(merged.rows_in(after.test), cells.rows_in(before.test))
