"""Held-out limits on the scores of a real network."""

import pytest

from benchmarks.binning_quality import RIVAL, limits, read_scores

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shared_data")]


def test_conventional_methods_give_the_reference_limits_and_fisher_beats_them():
    found = limits(read_scores("fit", "test").halves(3), {"maxscore": [80], "transfod": [110], "fisher": [10, 25]})
    test, train = ({key: values[..., side].mean(axis=0) for key, values in found.items()} for side in (0, 1))
    assert test["maxscore", 80] == pytest.approx([3.17, 4.53], rel=0.015)
    assert test[RIVAL] == pytest.approx([2.92, 4.05], rel=0.015)
    assert (test["fisher", 25] / test[RIVAL] <= [0.88, 0.93]).all()
    assert (test["fisher", 10] / test[RIVAL] <= [0.93, 1.00]).all()
    assert all((train[key] / test[key] >= 0.98).all() for key in found)
