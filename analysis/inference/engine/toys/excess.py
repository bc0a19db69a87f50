"""The significance from toys. Half are drawn with the signal, which fills the background's tail at any depth."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.model import FitModel
from analysis.inference.engine.toys import strata
from analysis.inference.engine.toys.ensemble import REPLICAS, TIE, Ensemble
from analysis.inference.engine.toys.hypotheses import Hypothesis
from analysis.inference.engine.toys.settings import ToyCount, ToySettings


class Excess(NamedTuple):
    """The fits to some data without a signal and with it, and their q0."""

    null: Hypothesis
    signal: Hypothesis
    q: float


class ToySignificance(NamedTuple):
    """A significance in standard deviations, its statistical error, and the toys behind it."""

    value: float
    error: float
    toys: ToyCount


def toy_significance(model: FitModel, excess: Excess, settings: ToySettings, median: bool) -> ToySignificance:
    """Return the significance of the excess itself, or that of the `median` toy with its signal."""
    if excess.q <= TIE:
        return ToySignificance(excess.q**0.5, 0.0, ToyCount(0, 0, 0))
    name = "expected" if median else "observed"
    ensemble = Ensemble(model, [excess.null, excess.signal], excess.signal, settings, name)

    def estimate() -> tuple[ToySignificance, float]:
        q = ensemble.statistic(0.0)
        order = np.argsort(-q)
        falling_q = q[order]
        null_log_weights = ensemble.log_weights(excess.null)[order]
        signal_weights = np.exp(ensemble.log_weights(excess.signal)[order])
        significances = []
        for replica in strata.replicas(ensemble, excess.null, excess.signal, REPLICAS):
            threshold = excess.q
            if median:
                signal_tail = np.cumsum(signal_weights * replica.signal[order])
                threshold = falling_q[np.searchsorted(signal_tail, signal_tail[-1] / 2)]
            is_beyond = falling_q >= threshold - TIE
            significances.append(_significance_of_tail(is_beyond, null_log_weights, replica.null[order]))
        significance, *bootstrapped = significances
        error = float(np.std(bootstrapped, ddof=1))
        return ToySignificance(significance, error, ensemble.count()), error / max(significance, 1.0)

    return ensemble.until_precise(estimate)


def _significance_of_tail(is_beyond: NDArray, log_weights: NDArray, times: NDArray) -> float:
    """Return -Phi^-1(p) for the marked toys. The most extreme comes first, and each counts so many `times`."""
    from scipy.special import ndtri_exp

    tail = is_beyond & (times > 0)
    tail[np.argmax(times > 0)] = True  # data beyond every toy are judged by the most extreme one
    log_p = np.logaddexp.reduce(log_weights[tail] + np.log(times[tail]))
    significance = -float(ndtri_exp(min(log_p, -1e-9)))
    return max(significance, 0.0)
