"""The p-values of control plots: flat without a fault, small with one, and deaf to blinded data."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats

from analysis.plots.style import style_of
from analysis.records.distributions import Distribution, DistributionsRecord, Predicted, RegionDistributions
from analysis.report import figures
from analysis.steps.control_plots.agreement import Expectation, p_value
from tests.report.results import make_page
from tests.report.test_page import cached_case, text_of

X = np.linspace(-1, 1, 20)
SHAPES = np.array([np.exp(-4 * X), np.exp(-((X / 0.4) ** 2))])  # a steep tail and a peak
SHAPES /= SHAPES.sum(axis=1, keepdims=True)
RATE, TILT = 0.15, 0.05


def null_experiment(rng, events, weight, free_factor=None):
    """The truth has a rate and a tilt, drawn from their constraints and to first order. The simulation is drawn too."""
    nominal = events * SHAPES
    truth = [free_factor or 1.0, 1.0] @ nominal * (1 + TILT * rng.normal() * X) + RATE * rng.normal() * nominal[1]
    simulated = weight * rng.poisson(nominal / weight)
    total = simulated.sum(axis=0)
    effects = np.array([RATE * simulated[1], TILT * X * total])
    free = simulated[:1] if free_factor else simulated[:0]
    return rng.poisson(truth).astype(float), Expectation(total, weight * total, effects, free)


@pytest.mark.parametrize(
    "trials", [150, pytest.param(2000, marks=pytest.mark.slow)], ids=lambda trials: f"{trials} trials"
)
@pytest.mark.parametrize(
    ("events", "weight", "free_factor"), [(20, 0.1, None), (300, 1.0, None), (1e5, 0.3, None), (3000, 1.0, 1.5)]
)
def test_p_values_are_flat_if_the_model_is_right(events, weight, free_factor, trials):
    rng = np.random.default_rng(0)
    p_values = np.array([p_value(*null_experiment(rng, events, weight, free_factor)) for _ in range(trials)])
    for level in 0.01, 0.05, 0.5:
        assert stats.binomtest(int((p_values < level).sum()), trials, level).pvalue > 0.001


def test_it_is_the_likelihood_ratio_that_a_minimiser_finds():
    data, expected = null_experiment(np.random.default_rng(1), 1e5, 0.3)
    simulated = np.round(expected.total / 0.3)

    def deviance(pulls):
        theta, gamma = pulls[:2], 1 + pulls[2:] / np.sqrt(simulated)
        counts = np.append(data, simulated)
        means = np.append(gamma * (expected.total + theta @ expected.effects), gamma * simulated)
        return 2 * (stats.poisson.logpmf(counts, counts) - stats.poisson.logpmf(counts, means)).sum() + theta @ theta

    least = optimize.minimize(deviance, np.zeros(22), method="SLSQP").fun
    assert p_value(data, expected) == pytest.approx(stats.chi2.sf(least, 20), rel=1e-3)


def test_a_correlated_uncertainty_excuses_only_its_own_shape():
    total = np.full(20, 10_000.0)
    expected = Expectation(total, np.zeros(20), effects=0.1 * total[None], free=np.zeros((0, 20)))
    assert p_value(1.1 * total, expected) > 0.9
    assert p_value(total * (1 + 0.05 * X), expected) < 1e-9  # although every point lies within the band


def test_blinded_bins_and_plots_that_can_say_nothing():
    data, expected = null_experiment(np.random.default_rng(2), 3000, 1.0)
    assert p_value(np.where(X < 0, data, np.nan), expected) == pytest.approx(
        p_value(data[:10], expected.part(slice(0, 10)))
    )
    assert p_value(np.full(20, np.nan), expected) is None
    assert p_value(data, expected._replace(total=np.zeros(20))) is None
    assert p_value(data[:1], expected._replace(free=expected.total[None]).part(slice(0, 1))) is None


def test_the_report_leads_with_the_worst_and_leaves_out_constants():
    config, results = cached_case("usual")

    def plot(name, yields, p_value):
        predicted = Predicted(dict.fromkeys(config.processes, yields), [1, 1], p_value=p_value)
        return Distribution(name, [0, 1, 2], yields, predicted)

    first = [plot("good", [5, 5], 0.6), plot("constant", [9, 0], 1e-9), plot("fair", [5, 5], 0.2)]
    second = [plot("untested", [5, 5], None), plot("bad", [5, 5], 0.004)]
    regions = [RegionDistributions("a", "control", False, first), RegionDistributions("b_c", "control", False, second)]
    distributions = DistributionsRecord(regions, {}, [])
    worst, *sheets = figures.control(style_of(config), distributions)
    assert [sheet.caption for sheet in sheets] == ["a: fair, good.", "b c: bad, untested."]
    texts = [artist.get_text() for artist in worst.figure.artists if hasattr(artist, "get_text")]
    assert [text for text in texts if text.startswith("p ")] == ["p = 0.004", "p = 0.20", "p = 0.60"]

    text = text_of(make_page(config, replace(results, distributions=distributions), []))
    assert "Of 3 control plots, one has a p-value below 0.01; chance alone would give up to 0.03" in text
    assert "all events are in one bin: constant." in text
