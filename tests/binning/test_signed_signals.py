"""A signal may lower the yield of some bins, or of all."""

import numpy as np
import pytest
from scipy.special import softmax

from analysis.binning import METHODS, FisherBinning, guard, make_binning
from tests.binning.toys import gaussian_events, templates, uncertainty_of_mu

pytestmark = pytest.mark.filterwarnings("error")
NORM = [0, 0.1, 0.2]


def peak_and_dip(n_events, seed):
    """The signal is positive on one side of a plane in the space of scores, and cancels over all events."""
    rng = np.random.default_rng(seed)
    process = np.arange(n_events) % 3
    logits = 1.5 * np.eye(3)[process] + rng.normal(size=(n_events, 3))
    sign = np.where(logits[:, 1] - logits[:, 2] + 0.5 * rng.normal(size=n_events) > 0, 1, -1)
    weight = np.where(process == 0, 100 * sign, 20_000) * 3 / n_events
    return softmax(logits, axis=1), process, weight


@pytest.mark.parametrize("method", METHODS)
def test_a_deficit_is_binned_as_well_as_the_same_excess(method):
    scores, process, weight = gaussian_events(3, 9000)
    errors = []
    for sign in 1, -1:
        signed = np.where(process == 0, sign * weight, weight)
        bins = make_binning(method, k=12, norm_uncertainty=NORM).fit(scores, process, signed).bins_
        assert bins.variance_model is not None
        errors.append(uncertainty_of_mu(bins.predict(scores), process, signed, NORM))
    assert errors[1] == pytest.approx(errors[0], rel=0.01)


def test_fisher_keeps_a_peak_apart_from_a_dip():
    sample = peak_and_dip(15_000, seed=0)
    shifted = [(sample[0], sample[1], sample[2] * (1 + size * sample[0][:, 1])) for size in (0.01, -0.01)]
    fisher = FisherBinning(k=12, norm_uncertainty=NORM).fit(*sample, variations=[shifted])
    scores, process, weight = peak_and_dip(150_000, seed=1)

    # A fine grid in both dimensions of the scores holds nearly all their information.
    coordinates = np.log(scores[:, :2] / scores[:, 2:])
    cells = np.column_stack([np.digitize(column, np.linspace(-2, 3, 11)) for column in coordinates.T]) @ [12, 1]
    is_filled = np.bincount(cells[process > 0], minlength=144)[cells] > 20
    grid = np.unique(cells[is_filled], return_inverse=True)[1]
    best = uncertainty_of_mu(grid, process[is_filled], weight[is_filled], NORM)
    assert uncertainty_of_mu(fisher.predict(scores), process, weight, NORM) < 1.1 * best
    signal = templates(fisher.predict(scores), process, weight)[0][0]
    assert signal.min() < 0 < signal.max()


def test_the_guard_keeps_a_precise_peak_and_dip_and_merges_one_of_noise():
    background, centres = np.full(4, 1000.0), np.arange(4.0)[:, None]
    signal = np.array([10.0, 0.0, 0.0, -10.0])
    assert guard(background, background, centres, signal, np.abs(signal) / 100).tolist() == [0, 1, 2, 3]
    assert guard(background, background, centres, signal, signal**2).tolist() == [0, 0, 0, 0]
