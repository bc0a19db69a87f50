"""The short cuts that large models take give the results of the plain methods."""

import copy

import numpy as np
import pytest
from scipy.stats import norm, poisson

from analysis.inference import ToyRun, best_fit, cls, discovery_significance, upper_limit
from analysis.inference.engine import bundles
from analysis.inference.engine.likelihood import Likelihood
from analysis.inference.engine.model import Data, FitModel
from analysis.inference.engine.toys.hypotheses import Hypothesis, Observables
from analysis.inference.engine.toys.strata import LinearRatio
from analysis.inference.models import reader
from analysis.inference.models.reader import read_model
from tests.inference.extended_models import random_card_model
from tests.inference.models import counting, modifier, random_workspace, search_workspace

RATE = modifier("normsys", "rate", {"lo": 0.8, "hi": 1.2})
SEARCH = counting([9.0, 4.0], [14.0, 60.0], [17, 58], RATE)


@pytest.fixture
def treat_as_large(monkeypatch):
    return lambda: monkeypatch.setattr(FitModel, "is_costly", True)


def test_the_linear_ratio_has_the_distribution_of_a_count_plus_a_gaussian():
    model = read_model(counting([3.0], [2.0], [2], RATE))
    pulled = 0.4 * (np.array(model.names) == "rate")
    null = Hypothesis(0 * pulled, Data(np.array([2.0]), 0 * pulled, np.ones(1)))
    signal = Hypothesis(pulled, Data(np.array([5.0]), pulled, np.ones(1)))
    edges, counts = np.linspace(-4, 9, 14), np.arange(60)
    # The ratio is n ln(5 / 2) - 3 + 0.4 x - 0.08, where x is the unit Gaussian of the auxiliary measurement.
    below = norm.cdf(edges[:, None], counts * np.log(2.5) - 3.08, np.hypot(0.4, 0.1)) @ poisson.pmf(counts, 2.0)
    found = LinearRatio(Observables(model), null, signal, truth=null).probabilities(edges, blur=0.1)
    assert found.cumsum()[:-1] == pytest.approx(below, abs=1e-11)


def test_strata_shrink_the_errors_and_state_them_rightly(treat_as_large):
    plain = cls(SEARCH, 2.0, "toys", toys=10_000)
    treat_as_large()
    tests = [cls(SEARCH, 2.0, "toys", toys=250, seed=seed) for seed in range(20)]
    values = np.array([[test.observed, *test.expected] for test in tests])
    errors = np.array([[test.observed_error, *test.expected_errors] for test in tests]).mean(axis=0)
    plain_errors = np.array([plain.observed_error, *plain.expected_errors])
    distances = values.mean(axis=0) - [plain.observed, *plain.expected]
    assert (np.abs(distances) < 3.5 * np.hypot(plain_errors, errors / np.sqrt(20))).all()
    assert values.std(axis=0, ddof=1) / errors == pytest.approx(np.ones(6), abs=0.5)
    gains = plain_errors * np.sqrt(10_000 / 250) / errors
    assert gains.min() > 1
    assert gains[3] > 3  # at the median


@pytest.mark.parametrize("b, n", [(0.5, 8), (20.0, 46)])
def test_strata_keep_the_poisson_tail_of_a_significance(treat_as_large, b, n):
    treat_as_large()
    found = discovery_significance(counting([5.4], [b], [n]), "toys")
    exact = norm.isf(poisson.sf([n - 1, poisson.median(5.4 + b) - 1], b))
    assert (found.observed, found.expected) == pytest.approx(exact, abs=0.04)


def test_strata_keep_the_limit_of_three_events(treat_as_large):
    treat_as_large()
    assert upper_limit(counting([1.0], [0.0], [0])).observed == pytest.approx(-np.log(0.05), rel=0.01)


def test_jobs_that_share_stratified_toys_change_no_digit(treat_as_large):
    treat_as_large()
    fits = {}
    for job in range(2):
        run = ToyRun(share=(job, 2))
        upper_limit(SEARCH, calculator="toys", toys=250, run=run)
        fits |= run.fits
    together = upper_limit(SEARCH, calculator="toys", toys=250, run=ToyRun(fits=fits))
    assert together == upper_limit(SEARCH, calculator="toys", toys=250)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::analysis.inference.RangeWarning")
def test_the_shorter_search_for_second_minima_loses_none(treat_as_large):
    workspaces = [search_workspace(12, 6, seed, mu=3.0, one_sided=True) for seed in range(4)]
    workspaces += [random_workspace(seed) for seed in range(6)]
    thorough = [best_fit(workspace) for workspace in workspaces]
    treat_as_large()
    for workspace, expected in zip(workspaces, thorough, strict=True):
        assert best_fit(workspace).scan_q == pytest.approx(expected.scan_q, abs=1e-3)


def with_more_channels(workspace):
    """Each channel comes five times, with its samples in other orders and some left out."""
    workspace = copy.deepcopy(workspace)
    originals = list(zip(workspace["channels"], workspace["observations"], strict=True))
    for number in range(1, 5):
        for channel, observation in copy.deepcopy(originals):
            channel["name"] = observation["name"] = f"{channel['name']} {number}"
            channel["samples"] = channel["samples"][number % 2 :][::-1]
            for sample in channel["samples"]:
                for entry in sample["modifiers"]:
                    if entry["type"] in ("shapesys", "staterror", "shapefactor"):
                        entry["name"] += f" {number}"
            workspace["channels"].append(channel)
            workspace["observations"].append(observation)
    workspace["channels"].sort(key=lambda channel: channel["name"])
    return workspace


@pytest.mark.parametrize("make", [random_card_model, random_workspace])
@pytest.mark.parametrize("seed", range(4))
def test_channels_side_by_side_have_the_likelihood_of_single_ones(make, seed, monkeypatch):
    workspace = with_more_channels(make(seed))
    joined = read_model(workspace)
    monkeypatch.setattr(bundles, "MOST_BINS", 0)
    monkeypatch.setattr(reader, "MOST_BINS", 0)
    apart = read_model(workspace)
    assert max(len(bundle.stacks) for bundle in joined.bundles) > 1
    assert all(len(bundle.stacks) == 1 for bundle in apart.bundles)

    rng = np.random.default_rng(seed)
    size = 3, len(joined.names)
    toys = np.where(joined.interpolated, rng.uniform(-1.3, 1.3, size), rng.uniform(0.8, 1.0, size))
    for values, fields in (toys, ["nlls", "gradient"]), (toys[0], ["nll", "hessian", "expected_slopes"]):
        found, expected = (Likelihood(model, model.data)(values) for model in (joined, apart))
        for field in fields:
            np.testing.assert_allclose(getattr(found, field), getattr(expected, field), 1e-9, 1e-9, equal_nan=False)
    np.testing.assert_allclose(found.tangent.changes_on_grid(), expected.tangent.changes_on_grid(), 1e-9, 1e-9)
    for stack, same in zip(found.yields.parts_by_sample, expected.yields.parts_by_sample, strict=True):
        assert stack == pytest.approx(same)
