"""How alike the signals of a scan look to its fits.

The overlap of two hypotheses is 1 if their signals differ only in rate, and 0 if neither shows in the other's fit. It
is also the correlation of their significances when there is only background.
"""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.inference import postfit_yields, with_asimov_data
from analysis.inference.models.spec import Workspace
from analysis.records.yields import BinnedYields


def bin_weights(workspace: Workspace, mu: float) -> dict[str, NDArray]:
    """Find by how much one more event in each bin raises the fitted signal strength, up to a common factor.

    For a signal s over a background with the covariance V, the weights are V^-1 s. That is the relative excess which
    the background-only fit leaves of a small signal, so all uncertainties count.

    Args:
        workspace: The workspace of one hypothesis.
        mu: A signal strength of about one standard deviation.

    Returns:
        The weights of the bins of each channel in the fit.
    """
    with_signal = with_asimov_data(workspace, mu, fitted=True)
    weights = {}
    for channel in postfit_yields(with_signal, mu=0.0).channels:
        background = np.array(channel.total)
        excess = np.array(channel.data) - background
        weights[channel.name] = np.divide(excess, background, out=np.zeros(len(excess)), where=background > 0)
    return weights


def apparent_strengths(
    weights: dict[str, NDArray],
    histograms: BinnedYields,
    signals: Collection[str],
    hypotheses: Sequence[str],
    fitted: str,
) -> NDArray:
    """Find the signal strength that the fit of one hypothesis would give if the data held the signal of another.

    Args:
        weights: The weights of the bins in that fit, from `bin_weights`.
        histograms: The yields in the same bins, with the signals of the other hypotheses.
        signals: The names of the signal processes.
        hypotheses: The names of all hypotheses.
        fitted: The hypothesis that is fitted.

    Returns:
        A signal strength for each of `hypotheses`. It is 1 for the fitted one.
    """
    is_signal = np.isin(histograms.processes, list(signals))
    responses = dict.fromkeys(hypotheses, 0.0)
    for name, weight in weights.items():
        channel = histograms.channels[name]
        fitted_signal = np.array(channel.yields)[is_signal].sum(axis=0)
        responses[fitted] += weight @ fitted_signal
        for rival, signal in channel.rival_signals.items():
            responses[rival] += weight @ signal
    return np.array(list(responses.values())) / responses[fitted]


def overlap_matrix(strengths: NDArray) -> NDArray:
    """Turn a row of `apparent_strengths` for each hypothesis into the overlap of each pair.

    The geometric mean of the two directions does not depend on the rates of the signals. Where all hypotheses have the
    same bins, it is a V^-1 b / sqrt(a V^-1 a x b V^-1 b) for the signals a and b.
    """
    both_ways = np.clip(strengths * strengths.T, 0, 1)
    return np.sign(strengths) * np.sqrt(both_ways)
