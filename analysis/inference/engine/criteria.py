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
from analysis.inference.engine.toys.strata import LinearRatio

TOLERATED = 0.03  # the estimated relative error of a limit
ALPHA = 0.05  # limits are judged at 95%, so that every confidence level and CLs itself take the same calculator
DISCOVERY = 5.0  # standard deviations
SEPARATION = 1.96  # of the hypotheses at the median limit, in standard deviations


class Roughness(NamedTuple):
    """Two ways in which the ratio is not Gaussian. Each is zero if it is."""

    skewness: float  # from few events: 1 / sqrt(events) for one bin
    steps: float  # what one event adds, in standard deviations, as far as nothing blurs that


def roughness(model: FitModel, null: Hypothesis, signal: Hypothesis) -> Roughness:
    """Return how far from Gaussian the log-likelihood ratio of two hypotheses is, for data drawn from `null`."""
    observables = Observables(model)
    ratio = LinearRatio(observables, null, signal, truth=null)
    events = ratio.events
    weights = np.abs(ratio.steps)
    count_variances = events * weights**2
    variance = ratio.variance

    # A bin that is empty without the signal is as far from Gaussian as can be.
    events_with_signal = (joined(signal.means) * observables.events)[observables.counted]
    signal_in_empty_bins = events_with_signal[events < 1 / WALL].sum()
    if not variance > 0 or signal_in_empty_bins > 0.1:
        return Roughness(math.inf if signal_in_empty_bins else 0.0, 0.0)

    skewness = count_variances @ weights / variance**1.5  # the third cumulant is sum(events x weight^3)
    # The sharpness is the modulus of the characteristic function, at the period of the bin that matters most.
    step = weights[count_variances.argmax()]
    frequency = 2 * math.pi / (step or math.inf)
    log_sharpness = -events @ (1 - np.cos(frequency * weights)) - frequency**2 * ratio.gaussian_variance / 2
    steps = math.exp(log_sharpness) * step / math.sqrt(variance)
    return Roughness(float(skewness), float(steps))


def limit_needs_toys(asymptotic: AsymptoticCLs) -> bool:
    """Return whether the observed 95% limit or any of the five expected may be off by more than 3%."""
    median, rough = _at_median_limit(asymptotic)
    deficit = asymptotic.observed.fits[0].slope * median / SEPARATION  # of the data, in standard deviations
    # Steps move a limit by only a fifth of this, but they also cost it coverage.
    error = max(0.38, 0.07 * deficit) * rough.skewness + rough.steps
    bands: list[int | None] = [-2, 2]  # the inner bands do better than the outer
    # Beside a discovery, the observed limit is the end of an interval around the best fit, and the background's toys
    # play no part in it. The bands still rest on them.
    if not asymptotic.is_blind and asymptotic.q_background < DISCOVERY**2:
        bands.append(None)  # the observed limit
    if error > TOLERATED:
        return True
    return any(error + _probed_error(asymptotic, band) > TOLERATED for band in bands)


def median_needs_toys(asymptotic: AsymptoticCLs) -> bool:
    """Return whether the median expected limit may be off by more than 3%. It needs fewer events than the others."""
    _, rough = _at_median_limit(asymptotic)
    error = 0.06 * rough.skewness + 0.25 * rough.steps
    if error > TOLERATED:
        return True
    # Minutes of toys are worth it for a result, but not for each of a scan's hundreds of limits.
    if asymptotic.model.is_costly:
        return False
    return error + _probed_error(asymptotic, 0) > TOLERATED


def significance_needs_toys(model: FitModel, excess: Excess, median: bool) -> bool:
    """Return whether the observed or the `median` significance may be off by more than 0.04 sigma and 1.5%."""
    if excess.q < 1e-3:
        return False
    rough = roughness(model, excess.null, excess.signal)
    significance = math.sqrt(excess.q)
    tolerated = max(0.04, 0.015 * significance)
    if rough.skewness / 6 + rough.steps / 2 > tolerated:
        return True
    if significance > 2 * DISCOVERY:
        return False
    departure = excess_departure(model, excess)
    bias = 0.0 if median else abs(departure.bias)
    return bias + significance * departure.lost_power > tolerated


def goodness_needs_toys(expected: NDArray, degrees: int) -> bool:
    """Return whether the p-value may be off by over 0.03, as the statistic is too large on average or often tied."""
    expected = np.sort(np.maximum(expected, 1 / 6))
    # The Poisson deviance of a bin that expects m events has the mean 1 + 1 / (6 m).
    bias = (1 / (6 * expected)).sum()
    chi_square_width = math.sqrt(2 * degrees)
    # Its likeliest count has the probability 1 / sqrt(2 pi m).
    tie_probability = np.prod((2 * math.pi * expected[:degrees]) ** -0.5)
    return bool(bias / chi_square_width > 0.07 or tie_probability > 0.03)


def _at_median_limit(asymptotic: AsymptoticCLs) -> tuple[float, Roughness]:
    """Return the median expected limit, and the roughness of the test of that signal strength."""
    median = asymptotic.bounded_limit(ALPHA, 0)
    # The search for that limit has made both fits.
    null_fit = asymptotic.asimov.fits[0]
    signal_fit = asymptotic.asimov.nearest(median)
    null = Hypothesis(null_fit.values, null_fit.means)
    signal = Hypothesis(signal_fit.values, signal_fit.means)
    return median, roughness(asymptotic.model, null, signal)


def _probed_error(asymptotic: AsymptoticCLs, band: int | None) -> float:
    """Return the relative error of one expected limit, or without a `band` that of the observed one."""
    if band is None:
        mu = asymptotic.observed_limit(ALPHA)
        fit = asymptotic.asimov.at(mu)
        q, _ = asymptotic.q_observed(mu, COARSE_TOLERANCE)
        departure = exclusion_departure(asymptotic, fit, float(height_of(q, 2 * fit.nll)))
        error = departure.lost_power + abs(departure.bias) / 3  # one sigma moves a limit by a third
    else:
        mu = asymptotic.bounded_limit(ALPHA, band)
        fit = asymptotic.asimov.at(mu)
        error = exclusion_departure(asymptotic, fit, float(band)).lost_power
    # 2 nll / (slope x mu) is 1 for a parabola. A likelihood that flattens makes more of the error.
    return error * 2 * fit.nll / max(fit.slope * mu, NEGLIGIBLE)
