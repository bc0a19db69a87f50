"""Where the asymptotic formulae fail, so that `auto` takes toys.

The formulae hold if the log-likelihood ratio of two hypotheses is a Gaussian variable. It is a weighted sum of the
counts and the auxiliary measurements, so how far it is from one follows from the hypotheses' means, without any toy.
Whether the fit's statistic follows that ratio takes a few toys to see (`toys.probes`). The coefficients that turn both
into an error are measured: `python -m benchmarks.calculators` checks them.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.asymptotics import AsymptoticCLs, height_of
from analysis.inference.engine.constraints import NEGLIGIBLE, WALL
from analysis.inference.engine.model import FitModel
from analysis.inference.engine.profile import COARSE_TOLERANCE
from analysis.inference.engine.toys.excess import Excess
from analysis.inference.engine.toys.hypotheses import Hypothesis, Observables, joined
from analysis.inference.engine.toys.probes import excess_departure, exclusion_departure

TOLERATED = 0.03  # the estimated relative error of a limit
ALPHA = 0.05  # limits are judged at 95%, so that every confidence level and CLs itself take the same calculator
DISCOVERY = 5.0  # standard deviations
SEPARATION = 1.96  # of the hypotheses at the median limit, in standard deviations


class Roughness(NamedTuple):
    """Two ways in which the ratio is not Gaussian. Each is zero if it is."""

    skewness: float  # from few events: 1 / sqrt(events) for one bin
    steps: float  # what one event adds, in standard deviations, as far as nothing blurs that


def roughness(model: FitModel, null: Hypothesis, signal: Hypothesis) -> Roughness:
    observables, means = Observables(model), joined(null.means)
    slopes, counted, gaussian = observables.log_ratio(signal, null)[0], observables.counted, observables.gaussian
    events = (means * observables.events)[counted]
    weights = np.abs(slopes[counted] / observables.events[counted])  # of one event
    shares, blur = events * weights**2, (slopes[gaussian] ** 2 / observables.precision[gaussian]).sum()
    variance = shares.sum() + blur
    # A bin that is empty without the signal is as far from Gaussian as can be.
    unseen = (joined(signal.means) * observables.events)[counted][events < 1 / WALL].sum()
    if not variance > 0 or unseen > 0.1:
        return Roughness(math.inf if unseen else 0.0, 0.0)
    # The modulus of the characteristic function, at the period of the bin that matters most.
    step = weights[shares.argmax()] or math.inf
    frequency = 2 * math.pi / step
    sharpness = math.exp(-events @ (1 - np.cos(frequency * weights)) - frequency**2 * blur / 2)
    return Roughness(
        float(shares @ weights / variance**1.5), float(sharpness * weights[shares.argmax()] / math.sqrt(variance))
    )


def limit_needs_toys(asymptotic: AsymptoticCLs) -> bool:
    """Whether the observed 95% limit or any of the five expected may be off by more than 3%."""
    median, (skewness, steps) = _at_median_limit(asymptotic)
    deficit = asymptotic.observed.fits[0].slope * median / SEPARATION  # of the data, in standard deviations
    # Steps move a limit by only a fifth of this, but they also cost it coverage.
    rough = max(0.38, 0.07 * deficit) * skewness + steps
    probed: list[int | None] = [-2, 2]  # the inner bands do better than the outer
    # Beside a discovery, the observed limit is the end of an interval around the best fit, and the background's toys
    # play no part in it. The bands still rest on them.
    if not asymptotic.is_blind and asymptotic.q_background < DISCOVERY**2:
        probed.append(None)
    errors = (_probed_error(asymptotic, band) for band in probed)
    return rough > TOLERATED or any(rough + error > TOLERATED for error in errors)


def median_needs_toys(asymptotic: AsymptoticCLs) -> bool:
    """The same for the median alone, which holds for fewer events."""
    skewness, steps = _at_median_limit(asymptotic)[1]
    rough = 0.06 * skewness + 0.25 * steps
    if rough > TOLERATED:
        return True
    # Minutes of toys are worth it for a result, but not for each of a scan's hundreds of limits.
    if asymptotic.model.is_costly:
        return False
    return rough + _probed_error(asymptotic, 0) > TOLERATED


def significance_needs_toys(model: FitModel, excess: Excess, median: bool) -> bool:
    """Whether the observed or the `median` significance may be off by more than 0.04 standard deviations and 1.5%."""
    if excess.q < 1e-3:
        return False
    (skewness, steps), sigmas = roughness(model, excess.null, excess.signal), math.sqrt(excess.q)
    tolerated = max(0.04, 0.015 * sigmas)
    if skewness / 6 + steps / 2 > tolerated:
        return True
    if sigmas > 2 * DISCOVERY:
        return False
    departure = excess_departure(model, excess)
    return (0.0 if median else abs(departure.bias)) + sigmas * departure.lost_power > tolerated


def goodness_needs_toys(expected: NDArray, degrees: int) -> bool:
    """Whether the p-value may be off by more than 0.03: the statistic is too large on average, or often tied."""
    expected = np.sort(np.maximum(expected, 1 / 6))
    bias, ties = (1 / (6 * expected)).sum(), np.prod((2 * math.pi * expected[:degrees]) ** -0.5)
    return bool(bias / math.sqrt(2 * degrees) > 0.07 or ties > 0.03)


def _at_median_limit(asymptotic: AsymptoticCLs) -> tuple[float, Roughness]:
    median = asymptotic.bounded_limit(ALPHA, 0)
    fits = asymptotic.asimov.fits[0], asymptotic.asimov.nearest(median)  # the search for that limit has made them
    return median, roughness(asymptotic.model, *(Hypothesis(fit.values, fit.means) for fit in fits))


def _probed_error(asymptotic: AsymptoticCLs, band: int | None) -> float:
    """The relative error of one expected limit, or without a `band` of the observed one."""
    mu = asymptotic.observed_limit(ALPHA) if band is None else asymptotic.bounded_limit(ALPHA, band)
    fit = asymptotic.asimov.at(mu)
    height = height_of(asymptotic.q_observed(mu, COARSE_TOLERANCE)[0], 2 * fit.nll) if band is None else band
    departure = exclusion_departure(asymptotic, fit, float(height))
    # One sigma moves a limit by a third.
    error = departure.lost_power + (abs(departure.bias) / 3 if band is None else 0.0)
    return error * 2 * fit.nll / max(fit.slope * mu, NEGLIGIBLE)  # a likelihood that flattens makes more of it
