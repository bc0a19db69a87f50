"""A few toys that measure how far a test statistic strays from what the asymptotic formulae take it to be.

The formulae replace the profiled statistic by the log-likelihood ratio of two fixed hypotheses, which is linear in the
data. Both are turned into standard deviations above the background, and compared toy by toy. The fluctuation that they
share cancels, so some tens of toys show a difference that thousands would be needed to see in a limit.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.asymptotics import AsymptoticCLs, height_of
from analysis.inference.engine.model import FitModel
from analysis.inference.engine.profile import Conditional
from analysis.inference.engine.toys.ensemble import Ensemble
from analysis.inference.engine.toys.excess import Excess
from analysis.inference.engine.toys.hypotheses import Hypothesis, Observables, hypothesis_of
from analysis.inference.engine.toys.settings import ToySettings

PROBE_TOYS = 64


class Departure(NamedTuple):
    """How the profiled statistic differs from the linear one, in standard deviations.

    A `bias` moves all toys alike, so it matters only to an observed result. `noise` differs from toy to toy.
    """

    bias: float
    noise: float

    @property
    def lost_power(self) -> float:
        """The relative loss in the separation of the hypotheses."""
        return math.hypot(1, self.noise) - 1


def exclusion_departure(asymptotic: AsymptoticCLs, asimov: Conditional, height: float) -> Departure:
    """Return the departure of q-tilde at the mu of an Asimov fit, for data `height` sigma above the background."""
    profile = asymptotic.observed
    mu = asimov.mu
    separation = math.sqrt(2 * asimov.nll)
    null = hypothesis_of(profile, profile.fits[0])
    signal_fit = asimov if asymptotic.data_are_asimov else profile.at(mu)
    signal = hypothesis_of(profile, signal_fit)
    source = Observables(asymptotic.model).tilted(null, signal, height / separation)
    ensemble = _probe(asymptotic.model, source, signal)

    q = ensemble.statistic(mu, fitted=signal.values)
    heights_below_mu = [height_of(toy_q, separation**2) for toy_q in q.tolist()]
    heights_above_mu = separation + np.sqrt(q)
    profiled = np.where(ensemble.best().mu > mu, heights_above_mu, heights_below_mu)
    return _compare(profiled, _linear(ensemble, null, signal, separation))


def excess_departure(model: FitModel, excess: Excess) -> Departure:
    """Return the departure of q0, for data like the excess."""
    ensemble = _probe(model, excess.signal, excess.signal)
    linear = _linear(ensemble, excess.null, excess.signal, math.sqrt(excess.q))
    return _compare(np.sqrt(ensemble.statistic(0.0)), linear.clip(0))


def _probe(model: FitModel, source: Hypothesis, typical: Hypothesis) -> Ensemble:
    """Return a few toys from one source."""
    settings = ToySettings("toys", PROBE_TOYS)
    return Ensemble(model, [source], typical, settings, "probe", hypotheses=1, block_size=PROBE_TOYS)


def _linear(ensemble: Ensemble, null: Hypothesis, signal: Hypothesis, separation: float) -> NDArray:
    """Return each toy's height above the background by the log-likelihood ratio of the two fixed hypotheses."""
    log_ratio = ensemble.log_weights(signal) - ensemble.log_weights(null)
    # Without a signal it has the mean -separation^2 / 2 and the width `separation`.
    return log_ratio / separation + separation / 2


def _compare(profiled: NDArray, linear: NDArray) -> Departure:
    with np.errstate(all="ignore"):  # statistics that are constant or infinite have nothing in common
        correlation = np.corrcoef(profiled, linear)[0, 1]
        bias = float((profiled - linear).mean())
    if not correlation > 0:
        return Departure(0.0, math.inf)
    # Noise on a variable of unit width leaves the correlation 1 / sqrt(1 + noise^2).
    noise = math.sqrt(max(correlation**-2 - 1, 0.0))
    return Departure(bias, noise)
