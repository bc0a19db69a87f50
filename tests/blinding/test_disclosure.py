"""What plots tell together, against closed forms."""

import numpy as np
import pytest
from scipy import sparse

from analysis.records.plotted_events import PlottedEvents, priorities
from analysis.steps.control_plots.disclosure import Disclosure, PlottedSample, disclosure, opened_bins
from analysis.steps.likelihood.blinding import visible_bins
from analysis.steps.likelihood.histograms import Histograms

N_SIGNAL, N_BACKGROUND = 40_000, 20_000
MASS, PHI = np.arange(10), np.arange(10, 14)
WINDOW = 2
ERROR = 2 * 2 / np.sqrt(N_SIGNAL)  # two standard errors of the square of the signal's yield are charged


def sample(total_is_shown, signal_yield=100.0, dip=False):
    """A background of 10,000, flat in ten bins of mass and four of phi, and a signal in one bin of mass."""
    index = np.arange(N_BACKGROUND + N_SIGNAL)
    is_signal = index >= N_BACKGROUND
    in_dip = is_signal & dip & (index // 40 % 2 == 1)
    columns = np.column_stack([np.where(is_signal, WINDOW + in_dip, index % 10), 10 + index // 10 % 4])
    bins = sparse.csr_array((np.ones(columns.size), (index.repeat(2), columns.ravel())))
    signal = is_signal * np.where(in_dip, -1, 1) * signal_yield / N_SIGNAL
    shown = sparse.csr_array(np.full((len(index), 1), float(total_is_shown)))
    return PlottedSample(bins, shown, ~is_signal * 0.5, sparse.csr_array(signal[:, None]))


def told(plots, **options):
    return disclosure(sample(**options), plots, sensitivities=np.ones(1)).shares[:, 0]


def test_a_plot_without_its_peak_tells_nothing_until_another_gives_the_total():
    sidebands = np.delete(MASS, WINDOW)
    alone, together = told([sidebands, PHI], total_is_shown=False)
    assert alone == 0
    assert 10 <= together <= 10 * (1 + 2 * ERROR)  # 100^2 / 1,000


def test_a_shown_total_is_not_charged_but_gives_away_the_peak():
    flat, with_sidebands = told([np.delete(MASS, WINDOW), PHI], total_is_shown=True)
    assert flat == pytest.approx(0, abs=1e-6)
    assert 9 <= with_sidebands <= 9 * (1 + 2 * ERROR)  # less the 100^2 / 10,000 of the total


def test_a_dip_beside_a_peak_cancels_only_where_they_share_bins():
    flat, with_mass = told([MASS, PHI], total_is_shown=False, dip=True)
    assert flat == pytest.approx(0, abs=1e-6)
    assert 5 <= with_mass <= 5 * (1 + 2 * ERROR)  # 2 x 50^2 / 1,000


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_signals_normalisation_changes_nothing(factor):
    usual = disclosure(sample(False), [MASS, PHI], np.array([20.0]))
    scaled = disclosure(sample(False, signal_yield=100 * factor), [MASS, PHI], np.array([20 * factor**2]))
    assert scaled.shares == pytest.approx(usual.shares)
    assert [step.tolist() for step in scaled.steps] == [PHI.tolist(), MASS.tolist()]


def test_regions_share_one_allowance_for_each_signal():
    def region(*shares):
        return Disclosure([np.array([step]) for step in range(len(shares))], np.array(shares))

    many_for_one_price = region([0.004, 0], [0.004, 0], [0.004, 0], [np.inf, 0])
    dearer = region([0, 0], [0.003, 0], [0.007, 0])
    for_the_other_signal = region([0, 0.02])
    opened = opened_bins([many_for_one_price, dearer, for_the_other_signal], np.array([0.01, 0.01]))
    assert [columns.tolist() for columns in opened] == [[0, 1, 2], [0, 1], []]


def test_a_threshold_hides_a_dip_too():
    yields = np.array([[0.01, -0.5, 50], [100, 100, 100]])
    sums = Histograms(yields, np.abs(yields) / 100, np.zeros(3))
    assert visible_bins([sums], np.array([True, False]), blind_above=0.01)[0].tolist() == [True, False, False]


def test_thinning_keeps_the_yields_whatever_the_chunks():
    rng, size, most = np.random.default_rng(0), 20_000, 1000
    weight, process = rng.normal(1, 1, size), rng.integers(0, 2, size)
    priority = priorities(weight, rng.integers(0, 2**64, size, np.uint64))
    zeros = np.zeros(size, int)
    events = PlottedEvents(zeros, process, zeros, weight, priority, zeros[:, None], zeros[:, None], zeros)
    whole = events.thinned(most)
    chunks = [events.take(rows).thinned(most) for rows in np.split(np.arange(size), [100, 9000])]
    assert PlottedEvents.joined(chunks).thinned(most).weight.tolist() == whole.weight.tolist()
    assert np.bincount(whole.process).tolist() == [most, most]
    error = np.sqrt(np.bincount(whole.process, whole.weight**2))
    assert (np.abs(np.bincount(whole.process, whole.weight) - np.bincount(process, weight)) < 3 * error).all()
