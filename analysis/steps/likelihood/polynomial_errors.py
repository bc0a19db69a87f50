"""What the finite simulation leaves unknown of the polynomials, as a few nuisance parameters.

The MC error of a polynomial depends on the parameters, and a factor for each term in each bin would be far too many.
But a fit sees the bins' errors only through a few weighted sums: those that measure a probe or a process's rate, if the
truth is the prediction, a probe or further off. The modes here are the principal components of these sums. Each moves
all terms and bins as the simulation's noise does on average when that component is one standard deviation high. So the
sums get their whole MC covariance, whether the points share their events or not.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.binning.probes import Dependence, interval_ends, probes_in_bins
from analysis.inference.models.mc_statistics import POLYNOMIAL_MC_ERROR
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.model_rows import ModelRows
from analysis.steps.scoring.batches import Channel

FAR = 5.0  # a discovery would put the truth this many times further off than the ends of the expected intervals
SMALLEST_MODE = 0.05  # in standard deviations of the data
SMALLEST_DIRECTION = 0.05  # of the largest, among the shapes of the probes and the processes
MOST_DIRECTIONS, MOST_TRUTHS = 40, 12
MOST_NUMBERS = 500_000  # in the templates of all modes together, unless these are fewer than...
FEWEST_MODES = 10


def error_modes(
    rows: ModelRows, histograms: Mapping[Channel, Histograms], is_signal: NDArray[np.bool_]
) -> dict[Channel, dict[str, NDArray]]:
    """Return for each channel of a fit what each mode adds to the yields at one sigma, of shape (rows, bins)."""
    channels = list(histograms.values())
    dependence = rows.dependence
    predicted = dependence.predicted
    yields = np.hstack([rows.yields(sums) for sums in channels])
    mc_variance = np.hstack([rows.variances(predicted[None], sums)[0] for sums in channels])
    probes, variance = probes_in_bins(dependence, yields, np.abs(predicted @ yields) + mc_variance)
    precision = np.divide(1, np.sqrt(variance), out=np.zeros(len(variance)), where=variance > 0)
    ends = interval_ends(dependence, (yields * precision**2) @ yields.T)
    probes = np.vstack([probes, dependence.changes(dependence.values + ends)])

    # The weights of the bins in the sums, each of which has a variance of 1 in the data. Shape (directions, bins).
    shapes = np.vstack([probes @ yields, yields[: len(is_signal)]]) * precision
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True).clip(1e-300)
    _, sizes, directions = np.linalg.svd(shapes, full_matrices=False)
    weights = directions[sizes > SMALLEST_DIRECTION * sizes[0]][:MOST_DIRECTIONS] * precision

    # The covariance of each row with the yield under each truth, of shape (bins, rows, truths).
    truths = np.vstack([predicted, predicted + probes, _far_truths(dependence, ends, yields)])
    truths /= np.sqrt(len(truths))
    truths = _leading_truths(truths, rows, channels, is_signal, np.square(weights).sum(axis=0))
    with_truths = np.concatenate([_covariance_with(truths, rows, sums, is_signal) for sums in channels])

    n_sums = len(weights) * len(truths)
    covariance = np.einsum("db,eb,bst->dset", weights, weights, truths @ with_truths, optimize=True)
    variances, components = np.linalg.eigh(covariance.reshape(n_sums, n_sums))
    most_modes = max(MOST_NUMBERS // yields.size, FEWEST_MODES)
    kept = np.flatnonzero(variances > SMALLEST_MODE**2)[::-1][:most_modes]

    modes: dict[Channel, dict[str, NDArray]] = {channel: {} for channel in histograms}
    channel_ends = np.cumsum([len(sums.data) for sums in channels])[:-1]
    for number, index in enumerate(kept, start=1):
        by_bin = weights.T @ components[:, index].reshape(len(weights), len(truths))  # (bins, truths)
        mode = np.einsum("brt,bt->rb", with_truths, by_bin) / np.sqrt(variances[index])
        mode *= np.sign(mode.flat[np.abs(mode).argmax()])  # the same on every machine
        for channel, part in zip(histograms, np.split(mode, channel_ends, axis=1), strict=True):
            modes[channel][f"{POLYNOMIAL_MC_ERROR}_{number}"] = part
    return modes


def _far_truths(dependence: Dependence, ends: NDArray, yields: NDArray) -> NDArray:
    """Return the factors on the rows far beyond the intervals' ends, each scaled down by its larger Poisson error."""
    factors = dependence.factors((dependence.values + FAR * ends).clip(*dependence.bounds))
    factors = factors[np.isfinite(factors).all(axis=1)]
    totals = yields.sum(axis=1)
    growth = np.abs(factors @ totals / (dependence.predicted @ totals))
    return factors / np.sqrt(np.maximum(growth, 1))[:, None]


def _covariance_with(truths: NDArray, rows: ModelRows, sums: Histograms, is_signal: NDArray[np.bool_]) -> NDArray:
    """Return the MC covariance of the polynomials' rows with some sums of them, of shape (bins, rows, sums)."""
    products = np.zeros((len(sums.data), len(rows.names), len(truths)))
    for row, terms in sums.terms.items():
        of_terms = terms.covariances @ truths[:, rows.of_terms[row]].T
        if not is_signal[row]:  # each bin's own factor stands for the noise of the constant term already
            with_constant = terms.covariances[:, :, :1]
            variance = with_constant[:, :1]
            of_terms -= with_constant / np.where(variance > 0, variance, np.inf) * of_terms[:, :1]
        products[:, rows.of_terms[row]] = of_terms
    return products


def _leading_truths(
    truths: NDArray, rows: ModelRows, channels: Sequence[Histograms], is_signal: NDArray[np.bool_], importance: NDArray
) -> NDArray:
    """Return the few rotations of the truths that hold most of their noise. `importance` is that of each bin."""
    covariances = np.concatenate([truths @ _covariance_with(truths, rows, sums, is_signal) for sums in channels])
    _, axes = np.linalg.eigh(np.tensordot(importance, covariances, axes=1))
    return axes.T[::-1][:MOST_TRUTHS] @ truths
