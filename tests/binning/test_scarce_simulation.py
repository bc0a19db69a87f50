"""Closure where the simulation is scarce: events are drawn afresh, data come from the truth, and there is no signal.

Each closure test also fits without its remedy, which shows that the toy can fake a signal.
"""

import numpy as np
import pyhf
import pytest
from scipy.special import softmax
from scipy.stats import binom

from analysis.binning import MaxScoreBinning
from analysis.binning.fixed_bins import FixedBins
from analysis.config import Analysis
from analysis.config.histograms import ReadyHistogram
from analysis.inference import signed_significance
from analysis.steps.likelihood.guarding import fill
from analysis.steps.likelihood.search import Filled, Search
from analysis.steps.scoring.batches import Batch, Channel, Scored, Varied, batches_of
from tests.binning.toys import templates

CHANNEL = Channel("", "")
N_BINS = 30
BINS = FixedBins(tuple(np.arange(N_BINS + 1.0)))
PLACE = np.linspace(0, 1, N_BINS)
BACKGROUND = np.geomspace(5000, 150, N_BINS)
SIGNAL = 0.1 + 10 * PLACE**2
ALTERNATIVE = {"generator": {"weight": {"up": "2"}, "processes": "B"}}  # the batches bring its events


def search_of(uncertainties=None, **fit):
    content = {
        "processes": {"S": {"signal": True}, "B": {"norm_uncertainty": 0.1}},
        "datasets": {"all": {"files": "x.parquet", "process_column": "process", "weight": 1}},
        "uncertainties": uncertainties or {},
        "fit": fit,
    }
    return Search(Analysis.model_validate(content), [CHANNEL])


def events(process, weight, variable=None, scores=None):
    count = len(weight)
    scores = np.zeros((count, 2)) if scores is None else scores
    ids, zeros = np.arange(count, dtype=np.uint64), np.zeros(count, np.intp)
    return Scored(ids, zeros + process, zeros, scores.astype(np.float32), weight, variable)


def spectrum(rng, truth, mean_weight, spread=0.0, negative=0.0):
    """Background events whose weights add up to `truth` on average."""
    variable = np.repeat(np.arange(N_BINS) + 0.5, rng.poisson(truth / mean_weight / (1 - 2 * negative)))
    sign = np.where(rng.random(len(variable)) < negative, -1, 1)
    return events(1, sign * mean_weight * rng.lognormal(-(spread**2) / 2, spread, len(variable)), variable)


def filled(search, batches, bins=BINS):
    if bins is BINS:
        batches = [Batch(events(0, SIGNAL.repeat(100) / 100, np.arange(N_BINS).repeat(100) + 0.5)), *batches]
    return fill(search, {CHANNEL: bins}, batches_of({CHANNEL: batches}))[CHANNEL]


def workspace_of(search, sums, bins=BINS):
    return search.workspace({CHANNEL: Filled(sums, bins)}).workspace


def significance(search, sums, data, bins=BINS):
    observations = [{"name": CHANNEL.name, "data": data.tolist()}]
    return signed_significance(workspace_of(search, sums, bins) | {"observations": observations})


def background_modifiers(workspace):
    samples = {sample["name"]: sample for sample in workspace["channels"][0]["samples"]}
    return {(modifier["name"], modifier["type"]): modifier["data"] for modifier in samples["B"]["modifiers"]}


def hidden_parameters(workspace):
    return {name for name, _ in background_modifiers(workspace) if "_hidden_" in name}


def fakes_signals(significances):
    """Whether a true rate of 5% above two sigma would give this many in fewer than one of a hundred tests."""
    return binom.sf(np.sum(np.array(significances) > 2) - 1, len(significances), 0.05) < 0.01


def counts_of(sample):
    sums = [np.bincount(sample.variable.astype(int), sample.weight**power, N_BINS) for power in (1, 2)]
    return {"yields": sums[0].tolist(), "errors": np.sqrt(sums[1]).tolist()}


def with_alternative(search, nominal, alternative, ready=False):
    if not ready:
        return filled(search, [Batch(nominal, {"generator:up": Varied.replaced(nominal, alternative)})])
    sums = filled(search, [])
    content = {"nominal": counts_of(nominal), "variations": {"generator": {"up": counts_of(alternative)}}}
    sums.take_ready(1, ReadyHistogram.model_validate(content))
    return sums


@pytest.mark.slow
@pytest.mark.parametrize(("negative", "ready"), [(0.0, False), (0.1, False), (0.0, True)])
def test_a_difference_that_a_small_alternative_sample_hides_is_no_signal(negative, ready, monkeypatch):
    rng, search = np.random.default_rng(0), search_of(ALTERNATIVE)
    truth = BACKGROUND * (1 + 0.12 * PLACE**2)
    trials = []
    for _ in range(100):
        nominal = spectrum(rng, BACKGROUND, 0.5, 0.3, negative)
        alternative = spectrum(rng, truth, 20, 0.3, negative)
        trials.append((with_alternative(search, nominal, alternative, ready), rng.poisson(truth)))
    assert not fakes_signals([significance(search, *trial) for trial in trials])
    monkeypatch.setattr("analysis.inference.models.workspace.with_hidden_shapes", lambda channel, is_signal: channel)
    assert fakes_signals([significance(search, *trial) for trial in trials])


def test_hidden_shapes_are_plain_pyhf_and_no_larger_than_the_noise():
    rng, search = np.random.default_rng(0), search_of(ALTERNATIVE)
    sums = with_alternative(search, spectrum(rng, BACKGROUND, 1), spectrum(rng, BACKGROUND, 20))
    workspace = workspace_of(search, sums)
    model = pyhf.Workspace(workspace).model()
    start = np.array(model.config.suggested_init())
    total_changes = []
    for name in hidden_parameters(workspace):
        pulled = start.copy()
        pulled[model.config.par_slice(name)] = 1.0
        total_changes.append((model.expected_actualdata(pulled) - model.expected_actualdata(start)).sum())
    # The total is one of the directions that both samples measure, with the variance of their difference.
    assert np.sum(np.square(total_changes)) == pytest.approx(21 * BACKGROUND.sum(), rel=0.2)


def test_hidden_shapes_of_a_shape_only_uncertainty_keep_the_total():
    rng, search = np.random.default_rng(0), search_of({"generator": ALTERNATIVE["generator"] | {"shape_only": True}})
    sums = with_alternative(search, spectrum(rng, BACKGROUND, 1), spectrum(rng, BACKGROUND, 20))
    kinds = {kind for name, kind in background_modifiers(workspace_of(search, sums)) if "_hidden_" in name}
    assert kinds == {"histosys"}


@pytest.mark.parametrize("size", [0.1, 3.0])
def test_a_variation_of_weights_hides_nothing_however_large(size):
    search = search_of(ALTERNATIVE)
    nominal = spectrum(np.random.default_rng(0), BACKGROUND, 5, 0.5)
    none = np.arange(0)
    varied = Varied(nominal.weight * (1 + size * (1 - nominal.variable / 60)), nominal.take(none), none)
    workspace = workspace_of(search, filled(search, [Batch(nominal, {"generator:up": varied})]))
    assert ("generator", "histosys") in background_modifiers(workspace)
    assert not hidden_parameters(workspace)


def test_a_ready_variation_of_the_same_events_is_taken_as_it_is():
    search = search_of(ALTERNATIVE)
    nominal = spectrum(np.random.default_rng(0), BACKGROUND, 5, 0.5)
    reweighted = events(1, nominal.weight * (1.5 + 0.01 * (nominal.variable % 2)), nominal.variable)
    assert not with_alternative(search, nominal, reweighted, ready=True).noise["generator:up"].any()


@pytest.mark.parametrize("ready", [False, True])
def test_a_mirrored_template_has_the_noise_of_both_samples_and_loses_it(ready):
    rng, search = np.random.default_rng(0), search_of(ALTERNATIVE)
    nominal, alternative = spectrum(rng, BACKGROUND, 1), spectrum(rng, BACKGROUND, 20)
    sums = with_alternative(search, nominal, alternative, ready)
    noise = np.square(counts_of(nominal)["errors"]) + np.square(counts_of(alternative)["errors"])
    shape = search.nuisances.shapes_in(CHANNEL, sums)["generator"]
    # The half difference of the two sides is the one measurement.
    assert (shape.up_noise[1] + shape.down_noise[1]) / 4 == pytest.approx(noise)

    histosys = background_modifiers(workspace_of(search, sums)).get(("generator", "histosys"))
    kept = 0.0 if histosys is None else histosys["hi_data"] - sums.yields[1]
    assert np.sum(kept**2 / noise) < N_BINS / 4  # the raw template has about N_BINS


def lognormal_weights(rng, search):
    return filled(search, [Batch(spectrum(rng, BACKGROUND, 2.5, spread=1.0))])


def collisions_minus_simulation(rng, search):
    collisions, subtracted = spectrum(rng, 1.3 * BACKGROUND, 8, spread=0.5), spectrum(rng, -0.3 * BACKGROUND, -1, 0.5)
    return filled(search, [Batch(collisions), Batch(subtracted)])


def ready_histogram(rng, search):
    sums = filled(search, [])
    sums.take_ready(1, ReadyHistogram.model_validate({"nominal": counts_of(spectrum(rng, BACKGROUND, 2.5, 1.0))}))
    return sums


@pytest.mark.slow
@pytest.mark.parametrize("simulate", [lognormal_weights, collisions_minus_simulation, ready_histogram])
def test_fixed_bins_show_no_signal_though_their_own_variances_would(simulate):
    rng, modelled, own = np.random.default_rng(0), search_of(), search_of(model_variances=False)
    trials = [simulate(rng, modelled) for _ in range(200)]
    with_model, without = (np.mean([significance(s, sums, BACKGROUND) for sums in trials]) for s in (modelled, own))
    error = 1 / np.sqrt(len(trials))
    assert abs(with_model) < 3 * error
    assert without > with_model + 3 * error


def learned_bins():
    rng, process = np.random.default_rng(0), np.arange(20_000) % 2
    scores = softmax(np.eye(2)[process] + rng.normal(size=(len(process), 2)), axis=1)
    weight = np.where(process == 0, 0.01, rng.lognormal(0, 0.7, len(process)))
    bins = MaxScoreBinning(k=20).fit(scores, process, weight).bins_
    return bins, [Batch(events(index, weight[process == index], scores=scores[process == index])) for index in (0, 1)]


def fixed_bins():
    return BINS, [Batch(spectrum(np.random.default_rng(0), BACKGROUND, 1, spread=0.7))]


@pytest.mark.parametrize("example", [learned_bins, fixed_bins])
def test_the_mc_error_of_a_bin_does_not_follow_its_own_squared_weights(example):
    bins, batches = example()

    def response(search):
        sums = filled(search, batches, bins)
        index = np.argsort(sums.yields[1])[2]
        before = background_modifiers(workspace_of(search, sums, bins))["staterror_inclusive", "staterror"][index]
        sums.variances[1, index] *= 0.9
        after = background_modifiers(workspace_of(search, sums, bins))["staterror_inclusive", "staterror"][index]
        return (after / before) ** 2

    assert response(search_of(model_variances=False)) == pytest.approx(0.9)
    assert response(search_of()) == pytest.approx(1, abs=0.02)


def test_a_rich_simulation_keeps_the_variances_of_a_peak_and_of_empty_bins():
    truth = 10 * BACKGROUND * (PLACE > 0.2) * np.where(np.arange(N_BINS) == 20, 30, 1)
    search = search_of()
    sums = filled(search, [Batch(spectrum(np.random.default_rng(0), truth, 1))])
    variances = sums.expected_variances(BINS, search.signals)[1]
    # Events of weight 1: the variance is the count, and may differ from it by three of its standard deviations.
    assert np.all(np.abs(np.sqrt(variances) - np.sqrt(sums.yields[1])) < 1.5 + 1e-6)
    assert not variances[truth == 0].any()


def test_weights_that_rise_towards_the_signal_are_no_heavy_events():
    rng, process = np.random.default_rng(0), np.arange(20_000) % 2
    scores = softmax(np.eye(2)[process] + rng.normal(size=(len(process), 2)), axis=1)
    weight = np.where(process == 0, 0.01, 1 + 5 * scores[:, 0])
    bins = MaxScoreBinning(k=10).fit(scores, process, weight).bins_
    yields, variances = templates(bins.predict(scores), process, weight)
    purest = np.argsort(yields[0] / yields[1])[-3:]
    error = np.sqrt(variances[1, purest].sum()) / yields[1, purest].sum()
    expected = bins.mc_variances(yields, variances)
    assert expected[1, purest].sum() == pytest.approx(variances[1, purest].sum(), rel=2 * error)


@pytest.mark.slow
@pytest.mark.parametrize(("learned", "light_weight"), [(True, 0.3), (True, 1.5), (False, 0.3)])
def test_a_few_heavy_events_that_look_like_signal_get_their_whole_variance(learned, light_weight):
    rng, search, heavy_weight, heavy_events = np.random.default_rng(0), search_of(), 15.0, 8

    def draw(process, shift, weight, count):
        scores = softmax(rng.normal(size=(count, 2)) + np.array([shift, 0]), axis=1)
        return events(process, np.full(count, weight), N_BINS * scores[:, 0], scores)

    plenty = [draw(1, -2, light_weight / 30, 300_000), draw(1, 2, heavy_weight * heavy_events / 1e5, 100_000)]
    ratios = []
    for _ in range(60):
        parts = [
            draw(0, 2, 0.01, 3000),
            draw(1, -2, light_weight, 10_000),
            draw(1, 2, heavy_weight, rng.poisson(heavy_events)),
        ]
        sample = Scored.joined(parts)
        bins = FixedBins(BINS.edges)
        if learned:
            bins = MaxScoreBinning(k=N_BINS).fit(sample.scores, sample.process, sample.weight).bins_
        sums = filled(search, [Batch(part) for part in parts], bins)
        light, heavy = (filled(search, [Batch(part)], bins).yields[1] for part in plenty)
        true_variances = light_weight * light + heavy_weight * heavy
        influence = sums.yields[0] / (light + heavy + true_variances)  # of a bin's yield on mu
        variances = sums.expected_variances(bins, search.signals)[1]
        ratios.append(influence**2 @ variances / (influence**2 @ true_variances))
    # The count of heavy events alone scatters by 35%, which leaves 5% on the mean. Two unseen events add 25%.
    assert 0.9 < np.mean(ratios) < 1.25 + 0.15
