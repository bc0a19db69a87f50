"""The significance from toys. Half are drawn with the signal, which fills the background's tail at any depth."""

from typing import NamedTuple

import numpy as np

from analysis.inference.engine.model import FitModel
from analysis.inference.engine.toys.ensemble import TIE, Ensemble
from analysis.inference.engine.toys.hypotheses import Hypothesis
from analysis.inference.engine.toys.settings import ToyCount, ToySettings


class Excess(NamedTuple):
    """The fits to some data without a signal and with it, and their q0."""

    null: Hypothesis
    signal: Hypothesis
    q: float


def toy_significance(
    model: FitModel, excess: Excess, settings: ToySettings, median: bool
) -> tuple[float, float, ToyCount]:
    """The significance and its error: of the excess itself, or of the `median` toy with its signal."""
    from scipy.special import ndtri_exp

    if excess.q <= TIE:
        return excess.q**0.5, 0.0, ToyCount(0, 0, 0)
    ensemble = Ensemble(model, excess[:2], excess.signal, settings, "expected" if median else "observed")

    def estimate() -> tuple[tuple[float, float, ToyCount], float]:
        q = ensemble.statistic(0.0)
        order = np.argsort(-q)
        falling, (null, signal) = q[order], (ensemble.log_weights(each)[order] for each in excess[:2])
        found = []
        for times in (each[order] for each in ensemble.replicas()):
            threshold = excess.q
            if median:
                shares = np.cumsum(np.exp(signal) * times)
                threshold = falling[np.searchsorted(shares, shares[-1] / 2)]
            tail = (falling >= threshold - TIE) & (times > 0)
            tail[np.argmax(times > 0)] = True  # data beyond every toy are judged by the most extreme one
            log_p = np.logaddexp.reduce(null[tail] + np.log(times[tail]))
            found.append(max(-float(ndtri_exp(min(log_p, -1e-9))), 0.0))
        error = float(np.std(found[1:], ddof=1))
        return (found[0], error, ensemble.count()), error / max(found[0], 1.0)

    return ensemble.until_precise(estimate)
