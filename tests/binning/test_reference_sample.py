"""Held-out limits on the scores of a real network."""

import pytest

from benchmarks.binning_quality import RIVAL, limits, read_scores

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shared_data")]


def test_conventional_methods_give_the_reference_limits_and_fisher_beats_them():
    found = limits(read_scores("fit", "test").halves(3), {"maxscore": [80], "transfod": [110], "fisher": [10, 25]})
    test, train = ({key: values[..., side].mean(axis=0) for key, values in found.items()} for side in (0, 1))
    for key, without, with_mc_statistics in (("maxscore", 80), 3.17, 4.53), (RIVAL, 2.92, 4.05):
        assert test[key][0] == pytest.approx(without, rel=0.015)
        # This reference takes the bins' own variances, and lets the background's MC error scale the signal too.
        assert test[key][1] == pytest.approx(with_mc_statistics, rel=0.04)
    assert (test["fisher", 25] / test[RIVAL] <= [0.88, 0.93]).all()
    assert (test["fisher", 10] / test[RIVAL] <= [0.93, 1.00]).all()
    assert all((train[key] / test[key] >= 0.98).all() for key in found)
