import pytest

from analysis.inference import best_fit
from tests.inference.asymptotic import upper_limit


def assert_agrees_with_combine(workspace, combine):
    """Combine's outer bands are the 2.5% and 97.5% quantiles, and its MC errors follow every step of a fit."""
    limit = upper_limit(workspace)
    assert limit.expected[2] == pytest.approx(combine["expected"][2], rel=0.015)
    assert [limit.observed, *limit.expected] == pytest.approx([combine["observed"], *combine["expected"]], rel=0.04)
    assert best_fit(workspace).mu == pytest.approx(combine["mu"], abs=0.1 * combine["error"])
