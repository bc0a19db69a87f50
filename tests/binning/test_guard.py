import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.binning import guard
from analysis.errors import AnalysisError

LINE = [[0.0], [1.0], [5.0], [1.5]]


@pytest.mark.parametrize(
    ("background", "variance", "expected"),
    [
        ([10, 10, 10, 10], [10, 10, 10, 10], [0, 1, 2, 3]),
        ([10, 9, 10, 10], [10, 9, 10, 10], [0, 2, 1, 2]),  # nearest in score, not in number
        ([50, 50, 0, 50], [50, 50, 0, 50], [0, 1, 2, 2]),
        ([50, 50, -20, 50], [50, 50, 1, 50], [0, 1, 2, 2]),  # negative, however precise
        ([50, 5, 50, 6], [50, 5, 50, 6], [0, 2, 1, 2]),  # two starved bins are enough together
        ([50, 12, 50, -4], [50, 12, 50, 4], [0, 0, 1, 0]),  # a merge can starve the receiving bin
        ([1, 2, 1, 2], [1, 2, 1, 2], [0, 0, 0, 0]),
        ([1, 1, 1, 1], [0, 0, 0, 0], [0, 1, 2, 3]),  # exact yields
    ],
)
def test_known_merges(background, variance, expected):
    assert guard(background, variance, LINE).tolist() == expected


@pytest.mark.parametrize("weight", [0.1, 0.3, 0.7, 1e-3, 123.456])
def test_ten_equal_events_are_enough(weight):
    weights = np.full(10, weight)
    assert guard([weights.cumsum()[-1]] * 2, [(weights**2).cumsum()[-1]] * 2, LINE[:2]).tolist() == [0, 1]


@given(st.integers(1, 60), st.integers(0, 1000))
def test_no_starved_bin_remains(n_bins, seed):
    rng = np.random.default_rng(seed)
    bins, weight = rng.integers(n_bins, size=400), rng.normal(1, 1, 400)
    sums = [np.bincount(bins, values, n_bins) for values in (weight, weight**2)]
    untouched = np.copy(sums)
    mapping = guard(*sums, rng.random((n_bins, 3)))
    background, variance = (np.bincount(mapping, values) for values in sums)
    assert (background > 0).all() and (background**2 >= 10 * variance).all()
    assert (np.array(sums) == untouched).all()


@pytest.mark.parametrize(
    ("background", "variance", "message"),
    [([1, -1], [1, 1], "total background"), ([1, np.nan], [1, 1], "finite"), ([1, 1], [1], "each bin")],
)
def test_bad_input(background, variance, message):
    with pytest.raises(AnalysisError, match=message):
        guard(background, variance, LINE[:2])


@pytest.mark.parametrize("decimals", [1, 9])
def test_the_search_tree_of_many_bins_finds_the_same_neighbours(decimals, monkeypatch):
    rng = np.random.default_rng(0)
    background, centres = rng.exponential(1, 1500), rng.random((1500, 3)).round(decimals)  # rounded ones tie
    with_tree = guard(background, background / 10, centres)
    monkeypatch.setattr("analysis.binning.merging.FEW_BINS", 2000)
    np.testing.assert_array_equal(with_tree, guard(background, background / 10, centres))
