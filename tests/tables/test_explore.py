"""Profiles, pages of rows and correlations."""

from collections import Counter

import numpy as np
import pytest
from pyarrow.fs import LocalFileSystem
from scipy import stats

from app.errors import Invalid
from app.tables.explore import correlations, read_rows
from app.tables.parts import Parts


@pytest.mark.parametrize("rounded", [False, True])
def test_figures_are_exact_over_many_batches(tables, small_batches, rounded):
    values = 1e9 + np.random.default_rng(0).standard_t(2, 333) * 30
    values = values.round() if rounded else values
    stored = tables.cells([*values.tolist(), ""])
    x, quartiles = stored.column("x"), np.quantile(values, [0.25, 0.5, 0.75])
    assert (x.n_missing, x.n_unique, x.whole, x.min, x.max) == (1, len(set(values)), rounded, min(values), max(values))
    assert [x.mean, x.std, *x.quartiles] == pytest.approx([values.mean(), values.std(ddof=1), *quartiles], rel=1e-13)
    reach = 1.5 * (quartiles[2] - quartiles[0])
    assert x.n_outliers == np.sum((values < quartiles[0] - reach) | (values > quartiles[2] + reach))
    assert x.histogram.counts == np.histogram(values, x.histogram.edges)[0].tolist()
    assert (stored.column("n").counter, x.counter) == (True, False)


def test_levels_are_counted_exactly_in_parts(tables, small_batches):
    cells = [f"level {n}" for n in np.random.default_rng(0).integers(0, 150, 600)]
    x = tables.cells([*cells, ""]).column("x")
    expected = sorted(Counter(cells).items(), key=lambda pair: (-pair[1], pair[0]))
    assert (x.n_unique, x.n_missing) == (len(expected), 1)
    assert [(entry.level, entry.count) for entry in x.top_levels] == expected[:20]


def test_degenerate_columns(tables):
    one, empty, day = tables.read("one,empty,day\n0.1,,2024-01-31\n").profile.columns
    assert (one.mean, one.std, one.histogram.counts) == (0.1, None, [1])
    assert (empty.n_missing, empty.n_unique, empty.mean) == (1, 0, None)
    assert (day.min, day.max) == ("2024-01-31", "2024-01-31")


def opened(stored, folder):
    (folder / "opened.parquet").write_bytes(stored.file)
    return Parts(LocalFileSystem(), str(folder / "opened.parquet"))


def test_a_page_may_span_row_groups(tables, tmp_path, small_batches):
    file = opened(tables.cells(["2024-01-31 08:30"] * 120), tmp_path)
    middle, end, beyond = (
        [row for rows in read_rows(file, *page) for row in rows] for page in ((48, 4), (110, 50), (120, 5))
    )
    assert middle == [{"n": n, "x": "2024-01-31T08:30:00"} for n in range(48, 52)]
    assert (len(end), beyond) == (10, [])


@pytest.mark.parametrize(("method", "reference"), [("pearson", stats.pearsonr), ("spearman", stats.spearmanr)])
def test_correlations_use_the_rows_that_each_pair_has(tables, tmp_path, small_batches, method, reference):
    chance = np.random.default_rng(0)
    data = (chance.normal(size=(4, 200)) + chance.normal(size=200)).round(1) + 1e6
    data[:2][chance.random((2, 200)) < 0.2] = np.nan
    stored = tables.read(tables.parquet({**dict(zip("abcd", data, strict=True)), "same": [0.1] * 200}))
    found = correlations(opened(stored, tmp_path), stored.profile, method, None)
    for i, j in np.ndindex(4, 4):
        shared = ~np.isnan(data[i] + data[j])
        assert found.matrix[i][j] == pytest.approx(reference(data[i, shared], data[j, shared])[0], rel=1e-9)
    assert found.matrix[4] == [None] * 5


def test_columns_are_ranked_against_a_target(tables, tmp_path):
    stored = tables.read("weak,same,strong,paid,shop\n1,1,4,no,a\n3,1,3,no,b\n2,1,2,yes,c\n4,1,1,yes,d\n")
    file = opened(stored, tmp_path)
    ranking = correlations(file, stored.profile, "pearson", "Paid").ranking
    assert [(entry.column, entry.strength) for entry in ranking] == [
        ("strong", "strong"),
        ("weak", "weak"),
        ("same", "none"),
    ]
    assert ranking[0].r == pytest.approx(-(0.8**0.5))
    with pytest.raises(Invalid, match="two labels"):
        correlations(file, stored.profile, "pearson", "shop")
