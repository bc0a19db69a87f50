import dataclasses

import numpy as np
import pytest

from analysis.inference import Shape, build_workspace, pulls_and_impacts
from analysis.inference.smoothing import Smoother
from tests.inference.models import PROCESSES, RATES, search_templates

TEMPLATES = search_templates(250)
NOISE = 0.2 * TEMPLATES.variances
SCORES = TEMPLATES.positions


def noisy(change, seed):
    return TEMPLATES.yields * (1 + change) + np.random.default_rng(seed).normal(0, np.sqrt(NOISE))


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


def test_total_and_a_lonely_spike_are_kept():
    index = TEMPLATES.yields[1].argmax()
    varied = noisy(0, 0)
    varied[1, index] += 7 * np.sqrt(NOISE[1, index])
    smooth = Smoother(TEMPLATES.yields, TEMPLATES.variances, SCORES)(varied, NOISE)
    assert smooth.sum(axis=1) == pytest.approx(varied.sum(axis=1))
    assert smooth[1, index] == pytest.approx(varied[1, index], abs=0.5 * np.sqrt(NOISE[1, index]))


@pytest.mark.parametrize("bins", [1, 2, 9, 60])
def test_uniform_reweighting_is_kept_exactly(bins):
    channel = search_templates(bins)
    smoother = Smoother(channel.yields, channel.variances, channel.positions)
    assert smoother(1.1 * channel.yields, 0.01 * channel.variances) == pytest.approx(1.1 * channel.yields)


def test_heavy_event_entering_a_nearly_empty_bin_moves_no_other_bin():
    yields, variances, noise = TEMPLATES.yields.copy(), TEMPLATES.variances.copy(), NOISE.copy()
    varied = noisy(0, 0)
    yields[1, 0], variances[1, 0], varied[1, 0], noise[1, 0] = 1e-5, 1e-10, 2.0, 4.0
    smooth = Smoother(yields, variances, SCORES)(varied, noise)
    assert smooth[1, 1:] == pytest.approx(yields[1, 1:], rel=0.02)
