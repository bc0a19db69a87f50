"""Expressions on 64-bit integers, against Python's own, which have no limit."""

import awkward as ak
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analysis.errors import AnalysisError
from analysis.events.expressions.evaluate import Scope

NUMBERS = st.lists(
    st.sampled_from([0, 2**63, 2**64 - 1, 2**63 - 1]) | st.integers(0, 2**64 - 1), min_size=1, max_size=3
)
EXACT = ["x", "abs(x)", "x % 10", "x // 7", "x & 5", "x | 1", "x >> 60", "x > -1", "x & (1 << 63)"]
ROUNDED = ["-x", "x + 1", "x * 2", "x * x", "x - n", "n - x", "x / 2", "min(x, n)", "max(x, -1)", "n << 62", "x * n"]


def evaluated(expression, x, as_lists):
    columns = {"x": np.array(x, np.uint64), "n": np.full(len(x), -3, np.int8)}
    if as_lists:
        columns = {name: ak.unflatten(values, 1) for name, values in columns.items()}
        columns = {name: ak.from_regular(values) for name, values in columns.items()}
    return ak.ravel(Scope(columns, len(x)).value(expression, "test")).tolist()


@settings(max_examples=15, derandomize=True, deadline=None)
@given(NUMBERS, st.booleans())
def test_integers_never_wrap_round(x, as_lists):
    for expression in EXACT + ROUNDED:
        expected = [eval(expression, {"x": each, "n": -3}) for each in x]
        if expression in ROUNDED:
            expected = pytest.approx([float(each) for each in expected], rel=1e-15)
        assert evaluated(expression, x, as_lists) == expected, expression


@pytest.mark.parametrize("expression", ["sum(x) / 2", "max(x)", "x[0]", "sum(where(x > 0, x, -1)) / 2"])
def test_lists_of_large_integers(expression):
    x = ak.unflatten(np.full(2, 18 * 10**18, np.uint64), [2])
    assert Scope({"x": x}, 1).per_event(f"clip({expression}, -1, 2e19)", "test").tolist() == [1.8e19]


@pytest.mark.parametrize("expression", ["x * 3 % 2", "(x * 3) & 1"])
def test_digits_that_were_lost_are_not_invented(expression):
    with pytest.raises(AnalysisError, match="too large"):
        evaluated(expression, [2**63 + 1], as_lists=False)
