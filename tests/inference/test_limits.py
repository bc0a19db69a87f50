import json
import subprocess
import sys

import numpy as np
import pyhf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq, minimize_scalar
from scipy.special import xlogy
from scipy.stats import norm

from analysis.errors import AnalysisError
from analysis.inference.engine.asymptotics import log_tail
from tests.inference.asymptotic import cls, upper_limit
from tests.inference.models import (
    counting,
    modifier,
    random_workspace,
    ratio_of_two_rates,
    sample,
    search_workspace,
    signal,
    sparse_workspace,
    workspace_of,
)
from tests.inference.peers import pyhf_cls


def published(shared_data, name):
    return json.loads((shared_data / "public" / "workspaces" / f"{name}.json").read_text())


def all_cls(workspace, mu=1.0):
    test = cls(workspace, mu)
    return [test.observed, *test.expected]


@pytest.mark.parametrize(
    "name, observed, median",
    [
        ("sbottom_A_1300_205_60", 0.244436, 0.384323),
        ("sbottom_C_1600_850_60", 0.711024, 0.637147),
        ("pyhf_2bin_1channel", 0.359984, 0.359984),
        ("agc_ttbar", 0.38917, 0.0),
    ],
)
def test_published_cls(shared_data, name, observed, median):
    test = cls(published(shared_data, name))
    assert (test.observed, test.expected[2]) == pytest.approx((observed, median), abs=1e-4)


def test_published_limit(shared_data):
    limit = upper_limit(published(shared_data, "cabinetry_tutorial_built"))
    assert (limit.observed, limit.expected[2]) == pytest.approx((3.1082, 1.9838), rel=2e-4)


def test_published_workspace_without_signal(shared_data):
    with pytest.raises(AnalysisError, match="'mu_Sig' is not a normfactor"):
        cls(published(shared_data, "1Lbb_simplified_BkgOnly"))


@given(st.integers(0, 10_000))
@settings(max_examples=20)
def test_agrees_with_pyhf_on_random_workspaces(seed):
    workspace = random_workspace(seed)
    assert all_cls(workspace) == pytest.approx(pyhf_cls(workspace), abs=1e-4)


@given(st.integers(0, 10_000), st.sampled_from([0.68, 0.9, 0.95, 0.9999]))
def test_cls_at_each_limit_is_one_minus_the_level(seed, level):
    workspace = random_workspace(seed)
    try:
        limit = upper_limit(workspace, level)
    except AnalysisError as error:
        assert "can absorb any value" in str(error)
        assert cls(workspace, 1e4).observed > 1 - level
        return
    for column, mu in enumerate([limit.observed, *limit.expected]):
        if np.isinf(mu):
            assert all_cls(workspace, 1e4)[column] > 1 - level
        else:
            assert all_cls(workspace, mu)[column] == pytest.approx(1 - level, rel=1e-4)


@pytest.mark.parametrize("bins", [25, pytest.param(250, marks=pytest.mark.slow)])
def test_pyhf_gives_five_percent_at_our_limit(bins):
    workspace = search_workspace(bins, mu=1.0)
    spec = pyhf.Workspace(workspace)
    model = spec.model()
    assert pyhf.infer.hypotest(upper_limit(workspace).observed, spec.data(model), model) == pytest.approx(
        0.05, abs=2e-4
    )


@pytest.mark.parametrize(
    "s, b, n", [(3, 10, 4), (3, 10, 25), (1, 2, 0), (1, 0, 0), (1, 1e-9, 0), (1e3, 1e12, 1e12 + 2e6)]
)
def test_counting_experiment_against_closed_form(s, b, n):
    def q(mu, count):
        best = max(count, b)
        surplus = mu * s + b - best
        return 2 * (surplus - (count * np.log1p(surplus / best) if count else 0)) if surplus > 0 else 0.0

    def reference(mu):
        root, asimov = np.sqrt(q(mu, n)), np.sqrt(q(mu, b))
        z = root - asimov if root <= asimov else (root**2 - asimov**2) / (2 * asimov)
        return norm.sf(z + asimov) / norm.sf(z)

    expected = brentq(lambda mu: reference(mu) - 0.05, 0.1, 20 * (1 + np.sqrt(b)) / s)
    assert upper_limit(counting([s], [b], [n])).observed == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("backend", ["native", "pyhf"])
def test_limit_far_outside_the_range_of_mu(backend):
    workspace = counting([0.005], [28.0], [28.0], modifier("shapesys", "error", [5.0]))
    limit = upper_limit(workspace, backend=backend)
    scaled = counting([5.0], [28.0], [28.0], modifier("shapesys", "error", [5.0]))
    assert pyhf_cls(scaled, limit.observed / 1000)[0] == pytest.approx(0.05, abs=2e-5)
    assert pyhf_cls(scaled, limit.expected[4] / 1000)[5] == pytest.approx(0.05, abs=2e-5)


@pytest.mark.parametrize("backend", ["native", "pyhf"])
def test_ninety_percent_limit_is_lower(backend):
    workspace = counting([5.0, 3.0], [50.0, 9.0], [53.0, 7.0], modifier("shapesys", "error", [5.0, 2.0]))
    limit = upper_limit(workspace, 0.9, backend).observed
    assert limit < 0.9 * upper_limit(workspace).observed
    assert pyhf_cls(workspace, limit)[0] == pytest.approx(0.1, abs=2e-5)


def test_pyhf_backend_finds_its_own_roots_and_leaves_the_optimizer():
    from analysis.inference.results.pyhf_reference import pyhf_limits

    workspace, optimizer = counting([5.0], [50.0], [58.0], modifier("shapesys", "error", [5.0])), pyhf.optimizer
    observed, expected = pyhf_limits(workspace, 0.05, 1.0, (9.0,) * 5)
    limit = upper_limit(workspace)
    assert (observed, *expected) == pytest.approx((limit.observed, *limit.expected), rel=1e-4)
    assert pyhf.optimizer is optimizer


def test_huge_yields_without_mc_statistics():
    """The likelihood is a narrow, curved valley. The shape fixes the background, which leaves a linear problem."""
    b, s = np.array([4e9, 1e9]), np.array([1e4, 3e4])
    rates = [modifier("normsys", name, {"lo": 0.7, "hi": 1.5}) for name in ("one", "two")]
    limit = upper_limit(counting(s, b, 1.3 * b, *rates))
    information = (s**2 / b).sum() - s.sum() ** 2 / b.sum()
    assert limit.expected[2] == pytest.approx(1.959964 * np.sqrt(1.3 / information), rel=1e-3)


def test_takes_the_lower_of_two_minima():
    """Both sides raise the first bin, and the data prefer the side that the slope at zero points away from."""
    nominal, lo, hi, s, n = np.array([[100, 100], [130, 100], [130, 103], [10, 10], [160, 104.0]])
    lo[0] = 150
    variation = modifier("histosys", "fold", {"lo_data": list(lo), "hi_data": list(hi)})
    model = pyhf.Workspace(
        workspace := counting(s, nominal, n, variation, parameters=[{"name": "fold", "inits": [1]}])
    ).model()

    def profile(mu, counts, centre):
        def nll(alpha):
            expected = model.expected_actualdata([alpha, mu])
            return (expected - xlogy(counts, expected)).sum() + (alpha - centre) ** 2 / 2

        return min((minimize_scalar(nll, bounds=side) for side in ((-5, 0), (0, 5))), key=lambda fit: fit.fun)

    alpha = profile(0, n, 0).x
    asimov = model.expected_actualdata([alpha, 0])
    separation = np.sqrt(2 * (profile(2, asimov, alpha).fun - profile(0, asimov, alpha).fun))
    assert alpha < 0
    assert cls(workspace, 2).expected[2] == pytest.approx(2 * norm.sf(separation), abs=1e-5)


def test_an_empty_bin_never_expects_fewer_than_no_events():
    """Its term would reward alpha without end; at -1 the bin runs out, so the fit must act as if bounded there."""
    variation = modifier("histosys", "alpha", {"lo_data": [0.0, 18.0], "hi_data": [8.0, 22.0]})
    free = counting([0.0, 5.0], [4.0, 20.0], [0.0, 15.0], variation)
    bounded = counting(
        [0.0, 5.0], [4.0, 20.0], [0.0, 15.0], variation, parameters=[{"name": "alpha", "bounds": [[-0.999999, 5]]}]
    )
    assert all_cls(free) == pytest.approx(pyhf_cls(bounded), abs=1e-4)


@pytest.mark.parametrize("blind", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_sparse_workspaces_converge_well_within_their_bound(seed, blind):
    workspace = sparse_workspace(seed, blind)
    limit = upper_limit(workspace)
    assert cls(workspace, limit.observed).observed == pytest.approx(0.05, abs=1e-5)
    assert (
        2 * max(limit.observed, limit.expected[4])
        < workspace["measurements"][0]["config"]["parameters"][0]["bounds"][0][1]
    )


def test_no_limit_is_an_error_and_not_an_edge():
    """A factor on all samples, known to 100%, can scale any signal away at a cost of 1 sigma."""
    samples = [
        signal([1.0], modifier("staterror", "mc", [0.0])),
        sample("b", [9.0], modifier("staterror", "mc", [9.0])),
    ]
    with pytest.raises(AnalysisError, match="there is no limit: the other parameters can absorb any value of 'mu'"):
        upper_limit(workspace_of({"SR": (samples, [9.0])}))


def test_an_unbounded_band_leaves_the_other_limits():
    workspace = ratio_of_two_rates()
    limit = upper_limit(workspace)
    assert limit.expected[3:] == (np.inf, np.inf)
    for column, mu in enumerate([limit.observed, *limit.expected[:3]]):
        assert pyhf_cls(workspace, mu)[column] == pytest.approx(0.05, abs=1e-4)
    assert pyhf_cls(workspace, 500.0)[4] > 0.05
    assert any("unbounded from +1 sigma on" in warning for warning in limit.warnings)
    assert upper_limit(workspace, backend="pyhf").expected == pytest.approx(limit.expected, rel=1e-3)


def test_a_total_may_be_negative_where_the_fit_does_not_go():
    wide = modifier("histosys", "fake_rate", {"hi_data": [10.0, 2.1], "lo_data": [6.0, -0.5]})
    samples = [signal([8.0, 0.0]), sample("b", [10.0, 0.4]), sample("fakes", [8.0, 0.8], wide)]
    workspace = workspace_of({"SR": (samples, [18.0, 2.0])})
    assert all_cls(workspace) == pytest.approx(pyhf_cls(workspace), abs=1e-4)


def test_extreme_signal_strengths():
    workspace = counting([5.0], [50.0], [40.0], modifier("shapesys", "error", [5.0]))
    assert all_cls(workspace, 0.0) == [1.0] * 6
    assert all_cls(workspace, 1e-9) == pytest.approx([1.0] * 6, abs=1e-5)
    assert all_cls(workspace, 1e9) == [0.0] * 6
    assert [log_tail(z) for z in (34.9, 35.1, 500)] == pytest.approx(norm.logsf([34.9, 35.1, 500]), abs=1e-7)


@pytest.mark.parametrize("arguments", [{"confidence_level": 95}, {"confidence_level": 0.05}, {"backend": "root"}])
def test_refuses_bad_arguments(arguments):
    with pytest.raises(AnalysisError, match=str(*arguments.values())):
        upper_limit(counting([1.0], [1.0], [1.0]), **arguments)


def test_a_limit_imports_nothing_heavy():
    script = (
        "import sys; from tests.inference.models import search_workspace; from analysis.inference import upper_limit;"
        "upper_limit(search_workspace(5, 1)); print({'scipy', 'pyhf', 'numba', 'uproot'} & set(sys.modules))"
    )
    root = __file__.rsplit("tests", 1)[0]
    assert subprocess.check_output([sys.executable, "-c", script], text=True, cwd=root).strip() == "set()"
