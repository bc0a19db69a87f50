"""Where the asymptotic formulae fail, so that `auto` takes toys.

The formulae hold if the log-likelihood ratio of two hypotheses is a Gaussian variable. It is a weighted sum of the
counts and the auxiliary measurements, so how far it is from one follows from the hypotheses' means, without any toy.
The coefficients that turn that into an error are measured: `python -m benchmarks.calculators` checks them.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.inference.asymptotics import AsymptoticCLs
from analysis.inference.constraints import NEGLIGIBLE, WALL
from analysis.inference.model import FitModel
from analysis.inference.profile import Conditional
from analysis.inference.toys.hypotheses import Hypothesis, Observables, joined

TOLERATED = 0.028  # the estimated relative error of a limit
SEPARATION = 1.96  # of the hypotheses at the median limit, in standard deviations


class Roughness(NamedTuple):
    """Three ways in which the ratio is not Gaussian. Each is zero if it is."""

    skewness: float  # from few events: 1 / sqrt(events) for one bin
    steps: float  # what one event adds, in standard deviations, as far as nothing blurs that
    bending: float  # the mean logarithm of the backgrounds' rate uncertainties, by their share in the variance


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
        return Roughness(math.inf if unseen else 0.0, 0.0, 0.0)
    # The modulus of the characteristic function, at the period of the bin that matters most.
    step = weights[shares.argmax()] or math.inf
    frequency = 2 * math.pi / step
    sharpness = math.exp(-events @ (1 - np.cos(frequency * weights)) - frequency**2 * blur / 2)
    factors, rates = model.factors, np.zeros(len(model.names))
    of_background = ~np.isin(factors.row, factors.row[factors.parameter == model.poi])
    sizes = np.maximum(np.abs(factors.rate_up), np.abs(factors.rate_down))
    np.maximum.at(rates, factors.parameter[of_background], sizes[of_background])
    return Roughness(
        float(shares @ weights / variance**1.5),
        float(sharpness * weights[shares.argmax()] / math.sqrt(variance)),
        float(rates @ (signal.values - null.values) ** 2 / variance),
    )


def limit_needs_toys(asymptotic: AsymptoticCLs) -> bool:
    """Whether the observed or the median limit may be off by more than 3%."""
    fit, (skewness, steps, bending) = _at_median_limit(asymptotic)
    stretch = abs(1 - fit.slope * fit.mu / (2 * fit.nll))  # zero if the likelihood is a parabola
    deficit = asymptotic.observed.fits[0].slope * fit.mu / SEPARATION  # of the data, in standard deviations
    error = 0.10 * skewness + 0.20 * steps
    if not asymptotic.model.is_costly:  # these say less, so they are not worth minutes of toys
        if _share_of_room(asymptotic, fit) > 0.3:
            return True
        error += 0.30 * bending + 0.08 * stretch
    return error * max(deficit / 1.5, 1) > TOLERATED


def median_needs_toys(asymptotic: AsymptoticCLs) -> bool:
    """The same for the median alone, which holds for fewer events."""
    fit, (skewness, steps, bending) = _at_median_limit(asymptotic)
    meets_bound = not asymptotic.model.is_costly and _share_of_room(asymptotic, fit) > 0.9
    return meets_bound or 0.06 * skewness + 0.25 * steps + 0.10 * bending > TOLERATED


def significance_needs_toys(model: FitModel, null: Hypothesis, signal: Hypothesis, q: float) -> bool:
    """Whether it may be off by more than 0.04 standard deviations and 1.5%."""
    if q < 1e-3:
        return False
    skewness, steps, bending = roughness(model, null, signal)
    return skewness / 6 + steps / 2 + bending / 2 > max(0.04, 0.015 * math.sqrt(q))


def goodness_needs_toys(expected: NDArray, degrees: int) -> bool:
    """Whether the p-value may be off by more than 0.03: the statistic is too large on average, or often tied."""
    expected = np.sort(np.maximum(expected, 1 / 6))
    bias, ties = (1 / (6 * expected)).sum(), np.prod((2 * math.pi * expected[:degrees]) ** -0.5)
    return bool(bias / math.sqrt(2 * degrees) > 0.07 or ties > 0.03)


def _at_median_limit(asymptotic: AsymptoticCLs) -> tuple[Conditional, Roughness]:
    """The Asimov fit at the median 95% limit. The search for that limit has made it already."""
    profile, median = asymptotic.asimov, asymptotic.expected_limit(0.05, 0)
    fit = min(profile.fits, key=lambda fit: abs(fit.mu - median))
    null, signal = (Hypothesis(each.values, each.means) for each in (profile.fits[0], fit))
    return fit, roughness(asymptotic.model, null, signal)


def _share_of_room(asymptotic: AsymptoticCLs, fit: Conditional) -> float:
    """How much of the way to its nearer bound the signal moves any free parameter. The formulae know of no bounds."""
    parameters, start = asymptotic.model.parameters, asymptotic.asimov.fits[0].values
    free = asymptotic.model.with_mu(parameters.floating & (parameters.width == 0), False)
    room = np.minimum(start - parameters.lower, parameters.upper - start)[free]
    return float(((np.abs(fit.values - start)[free] + NEGLIGIBLE) / (room + NEGLIGIBLE)).max(initial=0.0))
