import dataclasses

import numpy as np
import pytest

from analysis.binning import KMeansBinning
from analysis.binning.smoothing import Smoother
from analysis.inference import ChannelTemplates, Shape, build_workspace, pulls_and_impacts
from tests.binning.toys import gaussian_events, shifted_score
from tests.inference.asymptotic import upper_limit
from tests.inference.models import PROCESSES, RATES, search_templates

TEMPLATES = search_templates(250)
NOISE = 0.2 * TEMPLATES.variances
SCORES = TEMPLATES.positions


def noisy(change, seed):
    return TEMPLATES.yields * (1 + change) + np.random.default_rng(seed).normal(0, np.sqrt(NOISE))


def smoothed(yields, variances, positions, varied, noise):
    smoother = Smoother(yields, variances, positions, is_signal=np.arange(len(yields)) == 0)
    return yields + smoother((varied - yields)[None], noise[None])[0]


def postfit_error(up, down, noise, smooth, positions=SCORES):
    channel = dataclasses.replace(TEMPLATES, shapes={"x": Shape(up, down, noise, noise)}, positions=positions)
    workspace = build_workspace([channel], PROCESSES, ["VH"], RATES, smooth_shapes=smooth).workspace
    return next(record.error for record in pulls_and_impacts(workspace).parameters if record.name == "x")


@pytest.mark.parametrize("positions", [SCORES, None])
def test_pure_noise_fakes_a_constraint_unless_smoothed(positions):
    up, down = noisy(0, 0), noisy(0, 1)
    assert postfit_error(up, down, NOISE, smooth=False) < 0.3
    assert postfit_error(up, down, NOISE, smooth=True, positions=positions) > 0.8


@pytest.mark.parametrize("change", [0.1 * SCORES[:, 0], 0.1 * np.sin(8 * SCORES[:, 1])], ids=["slope", "wave"])
def test_real_effect_survives_the_smoothing(change):
    truth = postfit_error(TEMPLATES.yields * (1 + change), TEMPLATES.yields * (1 - change), 0 * NOISE, smooth=False)
    assert postfit_error(noisy(change, 0), noisy(-change, 1), NOISE, smooth=True) == pytest.approx(truth, rel=0.15)


def test_a_few_heavy_events_of_an_alternative_sample_are_no_shape():
    rng, means, kept, raw = np.random.default_rng(0), np.geomspace(400, 4, 25), 0.0, 0.0

    def histogram():
        bins = np.repeat(np.arange(25), rng.poisson(means))
        weights = rng.lognormal(0, 1.5, len(bins))
        return np.bincount(bins, weights, 25)[None], np.bincount(bins, weights**2, 25)[None]

    for _ in range(100):
        (yields, variances), (other, other_variances) = histogram(), histogram()
        smooth = smoothed(yields, variances, rng.normal(size=(25, 4)), other, variances + other_variances)
        flat = yields * other.sum() / yields.sum()
        kept, raw = kept + ((smooth - flat) ** 2 / means).sum(), raw + ((other - flat) ** 2 / means).sum()
    assert kept < 0.05 * raw


def test_a_shifted_score_gives_the_limit_of_a_far_larger_simulation():
    def limit(yields, variances, shape, smooth):
        channel = ChannelTemplates("all", yields, variances, {"shift": shape}, bins.centres)
        built = build_workspace(
            [channel],
            PROCESSES[:4],
            ["VH"],
            [r for r in RATES if set(r.processes) <= set(PROCESSES[:4])],
            smooth_shapes=smooth,
        )
        return upper_limit(built.workspace).expected[2]

    samples = [gaussian_events(4, 40_000, seed) for seed in range(4)]
    bins, limits = KMeansBinning(k=60).fit(*samples[0]).bins_, []
    true_yields, _, true = shifted_score(bins, *gaussian_events(4, 1_500_000, seed=9))
    for yields, variances, noisy in (shifted_score(bins, *sample) for sample in samples):
        truth = Shape(yields * true.up / true_yields, yields * true.down / true_yields, 0 * yields, 0 * yields)
        limits.append([limit(yields, variances, *case) for case in ((truth, False), (noisy, False), (noisy, True))])
    truth, raw, smooth = np.mean(limits, axis=0)
    assert raw < 0.93 * truth and smooth == pytest.approx(truth, rel=0.05)


def test_total_and_a_lonely_spike_are_kept():
    index = TEMPLATES.yields[1].argmax()
    varied = noisy(0, 0)
    varied[1, index] += 7 * np.sqrt(NOISE[1, index])
    smooth = smoothed(TEMPLATES.yields, TEMPLATES.variances, SCORES, varied, NOISE)
    assert smooth.sum(axis=1) == pytest.approx(varied.sum(axis=1))
    assert smooth[1, index] == pytest.approx(varied[1, index], abs=0.5 * np.sqrt(NOISE[1, index]))


@pytest.mark.parametrize("bins", [1, 2, 9, 60])
def test_uniform_reweighting_is_kept_exactly(bins):
    channel = search_templates(bins)
    smooth = smoothed(
        channel.yields, channel.variances, channel.positions, 1.1 * channel.yields, channel.variances / 100
    )
    assert smooth == pytest.approx(1.1 * channel.yields)


def test_heavy_event_entering_a_nearly_empty_bin_moves_no_other_bin():
    yields, variances, noise = TEMPLATES.yields.copy(), TEMPLATES.variances.copy(), NOISE.copy()
    varied = noisy(0, 0)
    yields[1, 0], variances[1, 0], varied[1, 0], noise[1, 0] = 1e-5, 1e-10, 2.0, 4.0
    smooth = smoothed(yields, variances, SCORES, varied, noise)
    assert smooth[1, 1:] == pytest.approx(yields[1, 1:], rel=0.02)


def test_bins_that_no_event_changes_stay_as_they_are():
    touched = SCORES[:, 0] > 0.3
    varied = np.where(touched, noisy(0.1, 0), TEMPLATES.yields)
    smooth = smoothed(TEMPLATES.yields, TEMPLATES.variances, SCORES, varied, NOISE * touched)
    np.testing.assert_array_equal(smooth[:, ~touched], TEMPLATES.yields[:, ~touched])
    assert smooth.sum(axis=1) == pytest.approx(varied.sum(axis=1))
    assert not np.allclose(smooth, varied)


def test_a_negative_process_is_smoothed_like_its_opposite():
    varied = noisy(0.1 * SCORES[:, 0], 0)
    sign = np.where(np.arange(len(varied)) == 1, -1, 1)[:, None]
    positive = smoothed(TEMPLATES.yields, TEMPLATES.variances, SCORES, varied, NOISE)
    signed = smoothed(sign * TEMPLATES.yields, TEMPLATES.variances, SCORES, sign * varied, NOISE)
    assert signed == pytest.approx(sign * positive)


def test_a_peak_and_a_dip_that_cancel_lose_their_noise_and_keep_their_slope():
    place = np.linspace(-1, 1, 40)
    yields, noise = 1000 * np.sin(np.pi * place)[None], np.full((1, 40), 25.0)
    truth = yields * (1.05 + 0.1 * place)
    varied = np.random.default_rng(0).normal(truth, np.sqrt(noise))
    smooth = smoothed(yields, 4 * noise, place[:, None], varied, noise)
    assert smooth.sum() == pytest.approx(varied.sum())
    assert ((smooth - truth) ** 2 / noise).sum() < 40 / 3  # the raw template has about 40
