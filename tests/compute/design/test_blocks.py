import math

import numpy as np
import pytest

from app.compute.design.blocks import MemoryBlocks, add_up


@pytest.mark.parametrize("count", range(1, 20))
def test_every_part_is_added_once_and_in_order(count):
    assert add_up([number] for number in range(count)) == list(range(count))


@pytest.mark.parametrize("length", [2, 4, 8, 32])
@pytest.mark.parametrize("count", [1, 7, 16, 45, 100])
def test_adding_runs_first_changes_no_bit(count, length):
    parts = np.random.default_rng(count).lognormal(sigma=5, size=(count, 50))
    by_runs = add_up(add_up(parts[start : start + length]) for start in range(0, count, length))
    assert np.array_equal(by_runs, add_up(parts))
    assert by_runs[0] == pytest.approx(math.fsum(parts[:, 0]), rel=1e-14)


def test_tuples_add_item_by_item_and_leave_the_blocks_alone():
    arrays = [np.array([1.0, 2.0]), np.array([10.0, 20.0]), np.array([100.0, 200.0])]
    count, (sums, scaled) = MemoryBlocks(arrays).total(lambda block, by: (1, (block, by * block[0])), 2)
    assert (count, sums.tolist(), scaled) == (3, [111, 222], 222)
    assert arrays[0].tolist() == [1, 2]
