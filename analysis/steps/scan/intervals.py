"""The expected intervals of the parameters to second order, for the hundreds of binnings that a scan compares."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from analysis.binning.joint import FLOATING_WIDTH
from analysis.binning.probes import interval_ends, probes_in_bins
from analysis.inference.models.variations import fit_variations
from analysis.records.scan import BANDS
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.search import Filled, Search
from analysis.steps.scoring.batches import Channel


class ExpectedIntervals:
    """A chi-square fit of the parameters to some bins, with all nuisance parameters and the MC variances.

    Args:
        search: The likelihood.
        filled: The bins and sums of the channels of the fit.
    """

    def __init__(self, search: Search, filled: Mapping[Channel, Filled]) -> None:
        self._search = search
        self._channels = list(filled)
        dependence = search.rows.dependence
        yields = np.hstack([search.rows.yields(channel.histograms) for channel in filled.values()])
        self._prediction = dependence.predicted @ yields
        mc_variance, self._by_nuisance = _uncertainties(search, filled)
        self._variance = np.abs(self._prediction) + search.config.fit.mc_statistics * mc_variance

        _, with_signal = probes_in_bins(dependence, yields, self._variance)
        self._ends = interval_ends(dependence, self._weights(yields, with_signal) @ yields.T)
        self._signals = dependence.changes(dependence.values + self._ends) @ yields

    @property
    def widths(self) -> list[float]:
        """The geometric mean of the half widths of the 95% intervals, once for each band of a limit."""
        upper_ends, lower_ends = np.split(self._ends, 2)
        half_widths = (upper_ends - lower_ends).diagonal() / 2
        return [float(np.exp(np.log(half_widths).mean()))] * BANDS

    def pulls(self, truth: Mapping[Channel, Histograms]) -> NDArray:
        """Return by how many sigma data would pull towards each end, if they were as these other sums predict."""
        predicted = self._search.predicted
        counts = np.concatenate([predicted @ truth[channel].yields for channel in self._channels])
        weights = self._weights(self._signals, self._variance)
        errors = np.sqrt(np.vecdot(weights, self._signals).clip(1e-300))
        return weights @ (counts - self._prediction) / errors

    def _weights(self, signals: NDArray, variance: NDArray) -> NDArray:
        """Return some rows of yields times the inverse covariance of the bins, by Woodbury's identity."""
        precision = np.divide(1, variance, out=np.zeros(len(variance)), where=variance > 0)
        weighted = self._by_nuisance * precision
        information = weighted @ self._by_nuisance.T + np.eye(len(weighted))
        return signals * precision - np.linalg.solve(information, weighted @ signals.T).T @ weighted


def _uncertainties(search: Search, filled: Mapping[Channel, Filled]) -> tuple[NDArray, NDArray]:
    """Return the MC variance of each bin's prediction, and how each nuisance parameter changes that prediction."""
    components = search.components({channel: filled[channel].histograms for channel in filled})
    mc_variances = []
    changes: list[dict[str, NDArray]] = []
    for channel in filled:
        templates = search.templates(channel, filled[channel], unblind=False, components=components)
        mc_variances.append(search.predicted**2 @ templates.variances)
        in_channel = {}
        for name, rates in search.nuisances.rate_changes(channel).items():
            in_channel[name] = (np.minimum(rates, FLOATING_WIDTH) * search.predicted) @ templates.yields
        for name, (down, up) in fit_variations(templates, search.is_signal, search.config.fit.smooth_shapes).items():
            in_channel[name] = in_channel.get(name, 0.0) + search.predicted @ (up - down) / 2
        changes.append(in_channel)

    names = sorted(set().union(*changes))
    blocks = []
    for in_channel, mc_variance in zip(changes, mc_variances, strict=True):
        block = [in_channel.get(name, 0 * mc_variance) for name in names]
        blocks.append(np.reshape(block, (len(names), len(mc_variance))))
    return np.concatenate(mc_variances), np.hstack(blocks)
