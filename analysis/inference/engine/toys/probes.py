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
    """In standard deviations. A `bias` moves all toys alike, so it matters only to an observed result."""

    bias: float
    noise: float

    @property
    def lost_power(self) -> float:
        """The relative loss in the separation of the hypotheses."""
        return math.hypot(1, self.noise) - 1


def exclusion_departure(asymptotic: AsymptoticCLs, asimov: Conditional, height: float) -> Departure:
    """Of q-tilde at the mu of a fit to the Asimov data, for data `height` standard deviations above the background."""
    model, profile, mu, separation = asymptotic.model, asymptotic.observed, asimov.mu, math.sqrt(2 * asimov.nll)
    null = hypothesis_of(profile, profile.fits[0])
    signal = hypothesis_of(profile, asimov if asymptotic.data_are_asimov else profile.at(mu))
    ensemble = _probe(model, Observables(model).tilted(null, signal, height / separation), signal)
    q, best_mu = ensemble.statistic(mu, fitted=signal.values), ensemble.best()[1]
    below = [height_of(each, separation**2) for each in q.tolist()]
    profiled = np.where(best_mu > mu, separation + np.sqrt(q), below)
    return _compare(profiled, _linear(ensemble, null, signal, separation))


def excess_departure(model: FitModel, excess: Excess) -> Departure:
    """Of q0, for data like the excess."""
    ensemble = _probe(model, excess.signal, excess.signal)
    linear = _linear(ensemble, excess.null, excess.signal, math.sqrt(excess.q))
    return _compare(np.sqrt(ensemble.statistic(0.0)), linear.clip(0))


def _probe(model: FitModel, source: Hypothesis, typical: Hypothesis) -> Ensemble:
    settings = ToySettings("toys", PROBE_TOYS)
    return Ensemble(model, [source], typical, settings, "probe", hypotheses=1, block_size=PROBE_TOYS)


def _linear(ensemble: Ensemble, null: Hypothesis, signal: Hypothesis, separation: float) -> NDArray:
    return (ensemble.log_weights(signal) - ensemble.log_weights(null)) / separation + separation / 2


def _compare(profiled: NDArray, linear: NDArray) -> Departure:
    with np.errstate(all="ignore"):  # statistics that are constant or infinite have nothing in common
        correlation, bias = np.corrcoef(profiled, linear)[0, 1], float((profiled - linear).mean())
    return Departure(bias, math.sqrt(max(correlation**-2 - 1, 0.0))) if correlation > 0 else Departure(0.0, math.inf)
