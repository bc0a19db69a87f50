import numpy as np
import pytest
from scipy.special import softmax

from analysis.binning import FisherBinning, TransfoDBinning
from analysis.binning.densities import fit_densities
from analysis.binning.information import Grouping, sum_rows
from analysis.binning.rules import bounded_exp, log_scores
from analysis.binning.sample import ScoredEvents
from analysis.errors import AnalysisError
from tests.binning.toys import class_yields, gaussian_events, uncertainty_of_mu

pytestmark = pytest.mark.filterwarnings("error")
NORM = [0, 0.1, 0.2, 0.3]
TRAIN = gaussian_events(n_events=40_000)
TEST = gaussian_events(n_events=200_000, seed=1, uneven=False)


def held_out(estimator, transform=np.asarray, **model):
    return uncertainty_of_mu(estimator.predict(transform(TEST[0])), *TEST[1:], **model)


def unbinned_uncertainty(norm):
    """With the perfect network, a process's density is its yield times its score, and all events sample their mean."""
    densities = TEST[0] * class_yields(4)
    derivatives = np.column_stack([densities[:, 0], densities * norm])
    information = 4 * (derivatives.T / densities[:, 1:].sum(axis=1)) @ derivatives / len(densities)
    return np.sqrt(np.linalg.inv(information + np.diag([0, 1, 1, 1, 1]))[0, 0])


@pytest.mark.parametrize(
    "transform",
    [
        np.asarray,
        lambda scores: softmax(2 * np.log(scores) + [-3, 1, 0, 2], axis=1),  # overconfident, with other priors
        lambda scores: softmax(30 * np.log(scores), axis=1),  # most scores lie below 1e-7
        lambda scores: scores[:, [0, 3, 1, 2]],
        lambda scores: np.round(scores * 256) / 256,
    ],
)
def test_25_bins_come_close_to_the_unbinned_fit_with_the_perfect_network(transform):
    estimator = FisherBinning(norm_uncertainty=NORM, mc_statistics=False).fit(transform(TRAIN[0]), *TRAIN[1:])
    assert held_out(estimator, transform, norm=NORM) == pytest.approx(unbinned_uncertainty(NORM), rel=0.05)


@pytest.mark.parametrize(
    "options",
    [{"norm_uncertainty": [0, np.inf, np.inf, np.inf]}, {"shared_uncertainty": np.eye(4)[1:]}],
)
def test_told_of_free_rates_it_spends_bins_on_measuring_them(options):
    told, blind = (FisherBinning(k=6, mc_statistics=False, **known).fit(*TRAIN) for known in (options, {}))
    assert held_out(told, norm=[0, 1, 1, 1]) < 0.9 * held_out(blind, norm=[0, 1, 1, 1])
    assert held_out(blind) < held_out(told)


def change_like_the_signal(scores, process, weight):
    """Events of the largest background become more frequent where the signal is."""
    return 0.5 * weight * (process == 1) * scores[:, 0] ** 2


def test_a_shape_uncertainty_moves_the_bins_to_where_it_does_least_harm():
    scores, process, weight = TRAIN
    change = change_like_the_signal(*TRAIN)
    variations = [((scores, process, weight + change), (scores, process, weight - change))]
    told, blind = (FisherBinning(k=6, mc_statistics=False).fit(*TRAIN, known) for known in (variations, ()))
    changes = [change_like_the_signal(*TEST)]
    assert held_out(told, changes=changes) < 0.95 * held_out(blind, changes=changes)


def test_variations_that_are_only_noise_do_no_harm():
    samples = [gaussian_events(n_events=40_000, seed=seed) for seed in range(2, 10)]
    variations = [*zip(samples[::2], samples[1::2], strict=True), (TRAIN, TRAIN)]
    noisy, plain = (FisherBinning(k=10, norm_uncertainty=NORM).fit(*TRAIN, known) for known in (variations, ()))
    assert held_out(noisy, norm=NORM) < 1.03 * held_out(plain, norm=NORM)


def test_the_model_recovers_yields_and_a_variance_that_follows_the_scores():
    scores, process, weight = gaussian_events(n_events=200_000)
    chance = np.where(process == 1, (scores[:, 0] + 0.05) / 1.05, 1)  # signal-like events are simulated more often
    kept = np.random.default_rng(0).random(len(chance)) < chance
    sample = ScoredEvents.checked(scores[kept], process[kept], (weight / chance)[kept], signal=0)
    model = fit_densities(sample, np.arange(4) == 0, np.random.default_rng(0))
    np.testing.assert_allclose(model.net_share * model.values[:4].sum(axis=1), class_yields(4), rtol=0.05)
    # The mean of |w| that |w| weighs: 1 / 0.8 for the negative weights, and exp(0.25) for the log-normal ones.
    unbiased_size = class_yields(4)[1] / 50_000 / 0.8 * np.exp(0.25)
    signal_score = softmax(np.log(model.values[:4] / model.values[:4].sum(axis=1, keepdims=True)), axis=0)[0]
    ratio = model.values[5] / model.values[1] / (unbiased_size * 1.05 / (signal_score + 0.05))
    assert np.quantile(ratio, [0.05, 0.95]) == pytest.approx([1, 1], abs=0.2)


@pytest.fixture
def grouping():
    rng = np.random.default_rng(0)
    yields = rng.lognormal(3, 1, (80, 4))
    sums = np.column_stack([yields[:, 1:].sum(axis=1)] * 2)
    return Grouping.of(sums, sums, sums.sum(axis=1), yields * [0.01, 0.1, 0.2, 0.5], np.zeros((1, 1)))


def test_merge_costs_are_exact(grouping):
    cells = np.arange(80)
    merged = [np.unique(np.where(cells == other, 0, cells), return_inverse=True)[1] for other in cells[1:]]
    rises = [
        grouping.objective(sum_rows(grouping.cells, group)) - grouping.objective(grouping.cells) for group in merged
    ]
    np.testing.assert_allclose(grouping.merge_costs(grouping.cells, cells[:1])[0, 1:], rises, rtol=1e-5)


def test_moving_cells_improves_on_the_merges(grouping):
    group = grouping.groups(grouping.merge_order()[0], 6)
    refined = grouping.refined(group)
    assert set(group) == set(refined) == set(range(6))
    assert grouping.objective(sum_rows(grouping.cells, refined)) < grouping.objective(sum_rows(grouping.cells, group))


@pytest.mark.parametrize("n_classes", [8, pytest.param(20, marks=pytest.mark.slow)])
def test_a_quarter_of_the_bins_beat_transfod_without_flattery(n_classes):
    norm = [0] + [0.2] * (n_classes - 1)
    train, test = (gaussian_events(n_classes, 100_000, seed) for seed in (1, 2))

    def uncertainty(estimator, events):
        return uncertainty_of_mu(estimator.predict(events[0]), *events[1:], norm, mc_statistics=True)

    fisher = FisherBinning(k=25, norm_uncertainty=norm).fit(*train)
    assert uncertainty(fisher, test) < uncertainty(TransfoDBinning(k=110).fit(*train), test)
    # The same events fill both, so their fluctuations cancel in the ratio.
    assert uncertainty(fisher, train) > 0.96 * uncertainty(fisher.fit(*test), train)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"norm_uncertainty": [0, 0.1]}, "each of 4 processes"),
        ({"norm_uncertainty": [0, 0.1, -0.1, np.nan]}, "zero or more"),
        ({"shared_uncertainty": NORM}, "one row a nuisance"),
        ({"norm_uncertainty": {1: 0.1}}, "norm_uncertainty must be an array of numbers"),
        ({"shared_uncertainty": [NORM, [0.1]]}, "shared_uncertainty must be an array of numbers"),
        ({"signal_scores": []}, "at least one score column"),
        ({"signal_scores": 4}, "between 0 and 3"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(AnalysisError, match=message):
        FisherBinning(**options).fit(*TRAIN)


@pytest.mark.parametrize("power", [1, 30])
def test_the_pass_in_single_precision_changes_no_cell_not_even_at_an_edge(power):
    scores = softmax(power * np.log(TRAIN[0][:8000]), axis=1)
    rule = FisherBinning(k=5).fit(scores, TRAIN[1][:8000], TRAIN[2][:8000]).bins_.rule

    def in_double_precision(points):
        return rule.cells_of_densities(bounded_exp(rule.slopes @ log_scores(points, rule.offsets)))

    first, second = scores[:4000].copy(), scores[4000:].copy()
    for _ in range(30):  # bisection, to both sides of an edge
        middle = (first + second) / 2
        is_first = in_double_precision(middle) == in_double_precision(first)
        first[is_first], second[~is_first] = middle[is_first], middle[~is_first]
        np.testing.assert_array_equal(rule.cells(middle), in_double_precision(middle))
