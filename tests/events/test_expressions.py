import awkward as ak
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.errors import AnalysisError
from analysis.events.expressions.evaluate import Scope

NAN = np.nan
COLUMNS = {
    "n": np.array([0, 1, 3], np.uint32),
    "x": np.array([0.1, -2, NAN], np.float32),
    "flag": np.array([True, False, True]),
    "odd name": np.array([1, 2, 3]),
    "kind": np.array(["a", "b!", "a"], object),
    "Jet_pt": ak.Array([[], [40.0], [20.0, 50.0, 35.0]]),
    "Jet_id": ak.values_astype(ak.Array([[], [6], [1, 2, 0]]), np.uint8),
    "Mu_jet": ak.Array([[-1], [0, -1], [2]]),
}


def value(expression, **define):
    return Scope(COLUMNS, 3, define).per_event(expression, "test")


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("n - 2", [-2, -1, 1]),
        ("-n", [0, -1, -3]),
        ("flag + flag", [2, 0, 2]),
        ("n / 2", [0, 0.5, 1.5]),
        ("7 // n", [np.inf, 7, 2]),
        ("7 % n", [NAN, 0, 1]),
        ("sum(7 % Jet_id)", [0, 1, NAN]),
        ("2 * n^2", [0, 2, 18]),
        ("n ** -1", [np.inf, 1, 1 / 3]),
        ("n > 0 && !flag || n == 0", [1, 1, 0]),
        ("(n > 0) & ~flag", [0, 1, 0]),
        ("not n > 0 or 0 < n < 2", [1, 1, 0]),
        ("n != 1", [1, 0, 1]),
        ("x > 0.1 || abs(x) > 2", [0, 0, 0]),
        ("x != 5", [1, 1, 0]),
        ("x > -2.0", [1, 0, 0]),
        ("TMath::Abs(x) > 1", [0, 1, 0]),
        ("`odd name` * 1e-1", [0.1, 0.2, 0.3]),
        ("kind == 'b!'", [0, 1, 0]),
        ('"a" != kind', [0, 1, 0]),
        ("Jet_pt[0]", [NAN, 40, 20]),
        ("Jet.pt[-1]", [NAN, 40, 35]),
        ("Jet_pt[0] != Jet_pt[1]", [0, 0, 1]),
        ("Jet_pt[Jet_pt > 30][1]", [NAN, NAN, 35]),
        ("Jet_id[argmax(Jet_pt)]", [NAN, 6, 2]),
        ("sum(fill(Jet_pt[Mu_jet], 1))", [1, 41, 35]),
        ("sum(Jet_pt[:2])", [0, 40, 70]),
        ("sum(Jet_id * 100)", [0, 600, 300]),
        ("count(Jet_pt > 10 * n + 5 && (Jet_id & 2) != 0)", [0, 1, 1]),
        ("(Jet_pt > 30)[0] & flag", [0, 0, 0]),
        ("Jet_id[0] & 2", [0, 2, 0]),
        ("count(Jet_pt) + len(Jet_pt > 30)", [0, 2, 6]),
        ("all(Jet_pt > 30) + 2 * any(Jet_id)", [1, 3, 2]),
        ("max(Jet_pt)", [NAN, 40, 50]),
        ("min(Jet_id)", [NAN, 6, 0]),
        ("min(n, 2)", [0, 1, 2]),
        ("Max$(Jet_pt) + Sum$(Jet_pt > 30) + Alt$(Jet_pt[1], 0.5)", [0.5, 41.5, 102]),
        ("sum(where(Jet_pt > 30, 1, n))", [0, 1, 5]),
        ("clip(n, 1, 2) + true", [2, 2, 3]),
        ("delta_r(3, 3, 0, -3)", [np.hypot(3, 2 * np.pi - 6)] * 3),
        ("atan2(1, 0) / pi", [0.5] * 3),
    ],
)
def test_values(expression, expected):
    np.testing.assert_allclose(value(expression), expected)


def test_definitions():
    assert value("twice + n", twice="2 * n", n="n + 1").tolist() == [3, 6, 12]
    with pytest.raises(AnalysisError, match="a circle: a -> b -> a"):
        value("a", a="b", b="a")


def test_any_of_takes_the_columns_that_exist():
    with pytest.warns(UserWarning, match="absent is absent"):
        assert value("any_of(absent, flag)").tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("n > 0 & x > 0", "join conditions with &&"),
        ("(n & 2 == 2)", "join conditions with &&"),
        ("n & ~2", "two conditions or two integers"),
        ("n = 1", "compare with =="),
        ("n > 0 ? 1 : 2", "write where"),
        ("sqr(n)", "did you mean 'sqrt'"),
        ("sqrt(n, n)", "takes 1 arguments"),
        ("jet_pt[0]", "did you mean 'Jet_pt'"),
        ("any_of(a, b)", "none of these"),
        ("kind > 1", "holds text where numbers are needed, such as 'a'"),
        ("n == 'a'", "holds numbers"),
        ("n[0]", "needs a list"),
        ("sum(Jet_pt * Mu_jet)", "lists of different lengths"),
        ("sum(Jet_pt[Mu_jet > 0])", "another list"),
        ("open('file')", "unknown function"),
        ("sum(x for x in n)", "not allowed"),
        ("(1).real", "part of a column's name"),
        ("n if flag else 1", "not allowed"),
        ("-" * 5000 + "1", "too deeply"),
        ("1+" * 6000 + "1", "10,000 characters"),
    ],
    ids=lambda text: text[:20],
)
def test_mistakes(expression, message):
    with pytest.raises(AnalysisError, match=message):
        value(expression)


@given(st.lists(st.lists(st.integers(0, 9), max_size=4), min_size=1, max_size=6), st.integers(-3, 3), st.integers(0, 9))
def test_indexing_equals_pythons(lists, index, least):
    scope = Scope({"v": ak.values_astype(ak.Array([*lists, [0]]), np.int32)[:-1]}, len(lists))
    kept = [[each for each in values if each >= least] for values in lists]
    expected = [values[index] if -len(values) <= index < len(values) else NAN for values in kept]
    np.testing.assert_equal(scope.per_event(f"v[v >= {least}][{index}]", "test"), expected)
