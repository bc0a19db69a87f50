"""Pairs of datacards against Combine v10.6.0, which fitted what `combineCards.py -S` made of them."""

import pytest

from analysis.inference import channel_compatibility, combine_workspaces, read_datacard, upper_limit

pytestmark = pytest.mark.slow
COUNTING = "realistic-counting-experiment"


def joined(shared_data, *cards):
    return combine_workspaces([read_datacard(shared_data / "datacards" / f"{card}.txt", mass=200) for card in cards])


@pytest.mark.parametrize(
    ("cards", "observed", "median"),
    [
        ((COUNTING, "realistic-multi-channel"), 1.62375, 2.32813),
        (("datacard-2-template-analysis", COUNTING), 0.30647, 0.47461),
        (("datacard_part3", "signal_region"), 1.19842, 0.82227),
        (("datacard-4-abcd", COUNTING), 1.98480, 1.66016),
    ],
)
def test_asymptotic_limits(shared_data, cards, observed, median):
    limit = upper_limit(joined(shared_data, *cards), calculator="asymptotic")
    assert (limit.observed, limit.expected[2]) == pytest.approx((observed, median), rel=3e-3)


def test_channel_compatibility_check(shared_data):
    result = channel_compatibility(joined(shared_data, "datacard_part3", "signal_region"))
    assert [part.mu for part in result.parts] == pytest.approx([0.4788, -0.1382], abs=3e-3)
    assert result.statistic == pytest.approx(0.147111, abs=1e-3)
