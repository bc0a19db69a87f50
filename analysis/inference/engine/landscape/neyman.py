"""The p-value of one point of a scan from toys, for where Wilks' theorem fails.

It fails where a quadratic term outweighs the linear one, at a boundary, and with few events. The toys are drawn with
all other parameters at their best values for that point (the profile construction).

Many toys are drawn, but few are fitted. They are sorted by a statistic that is linear in the data and so costs no
fit, and evenly spaced ones are taken. That leaves only the noise of what the linear statistic does not foresee.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.landscape.minima import Landscape, holding, keep_lower, lowest_fits
from analysis.inference.engine.landscape.scans import Scan
from analysis.inference.engine.likelihood import asimov_data
from analysis.inference.engine.many_fits import Fits
from analysis.inference.engine.model import Data
from analysis.inference.engine.toys.ensemble import TIE
from analysis.inference.engine.toys.hypotheses import Hypothesis, Observables, joined
from analysis.inference.engine.toys.settings import ToyCount

DRAWN_PER_FIT = 40
MOST_DRAWN_NUMBERS = 10_000_000
MOST_BASINS = 4  # the minima from which each toy's fit starts


class Tail(NamedTuple):
    """The share of toys that fit a point worse than the data do, with its statistical error."""

    p_value: float
    error: float
    toys: ToyCount


class PointTest:
    """Tests the point in one `row` of a scan."""

    def __init__(self, landscape: Landscape, scan: Scan, row: int, seed: int) -> None:
        self.model = landscape.model
        self.held = scan.held
        self.place = scan.places[row]
        self.observed = 2 * (scan.fits.nll[row] - landscape.best.nll)
        self.observables = Observables(self.model)
        self.rng = np.random.default_rng([seed, *scan.held, row])
        self.truth = _hypothesis(landscape, scan.fits.values[row])
        # The toys scatter around the truth's own data, so they have about the minima of those.
        self.around = Landscape(self.model, self.truth.means, landscape.interest, self.truth.values)
        self.slopes = self.observables.log_ratio(_hypothesis(landscape, landscape.best.values), self.truth).slopes
        self.rounds: list[Tail] = []

    def add_toys(self, count: int) -> None:
        """Fit so many more toys."""
        toys, drawn = self._evenly_spaced_toys(count)
        free, conditional = self._fit(self.observables.split(toys))
        with np.errstate(invalid="ignore"):  # a toy without any likelihood counts as failed
            is_worse = 2 * (conditional.nll - free.nll) >= self.observed - TIE
        p_value = float(is_worse.mean())
        # Neighbours in the sorted order differ only by what the sorting does not foresee.
        unforeseen = np.count_nonzero(np.diff(is_worse)) / (2 * count**2)
        variance = unforeseen + p_value * (1 - p_value) / drawn
        retried = int((free.retried | conditional.retried).sum())
        failed = int((~free.converged | ~conditional.converged).sum())
        self.rounds.append(Tail(p_value, math.sqrt(variance), ToyCount(count, retried, failed)))

    def tail(self) -> Tail:
        """Return the result of all toys so far. The p-value stays half a toy away from 0 and from 1."""
        count = sum((tail.toys for tail in self.rounds), ToyCount(0, 0, 0))
        shares = np.array([tail.toys.total for tail in self.rounds]) / count.total
        p_value = shares @ [tail.p_value for tail in self.rounds]
        variance = shares**2 @ [tail.error**2 for tail in self.rounds]
        half_a_toy = 0.5 / count.total
        return Tail(float(np.clip(p_value, half_a_toy, 1 - half_a_toy)), math.sqrt(variance), count)

    def _evenly_spaced_toys(self, count: int) -> tuple[NDArray, int]:
        """Return toys in the order of the linear statistic, and the number of drawn toys that they stand for."""
        means = joined(self.truth.means)
        affordable = MOST_DRAWN_NUMBERS // (count * len(means))
        spacing = int(np.clip(affordable, 1, DRAWN_PER_FIT))
        drawn = self.observables.draw(np.tile(means, (count * spacing, 1)), self.rng)
        order = np.argsort((drawn - means) @ self.slopes, kind="stable")
        return drawn[order[spacing // 2 :: spacing]], len(drawn)

    def _fit(self, toys: Data) -> tuple[Fits, Fits]:
        """Return the toys' lowest fits with all parameters free, and with those of the scan held at the point."""
        model, around = self.model, self.around
        count = len(toys.counts)
        starts = self._starts(count)
        free_bounds = holding(model, [], np.empty((count, 0)))
        held_bounds = holding(model, self.held, np.tile(self.place, (count, 1)))
        free = lowest_fits(model, toys, starts, free_bounds, around.terrain())
        if not around.has_rivals(self.held):
            conditional = lowest_fits(model, toys, [self.truth.values], held_bounds, around.terrain(self.held))
        else:
            conditional = lowest_fits(model, toys, [*starts, free.values], held_bounds, around.terrain(self.held))
            keep_lower(free, lowest_fits(model, toys, [conditional.values], free_bounds, around.terrain()))
        keep_lower(free, conditional, margin=0.0)
        return free, conditional

    def _starts(self, count: int) -> list[NDArray]:
        """Return the starts of the toys' fits: the truth, its rival minima, and a place to each side of it.

        Fluctuations make minima that the truth's own data lack, as c = 0 splits in two if only c^2 matters.
        """
        if self.around.linear:
            return [self.truth.values]
        rivals = [minimum.values for minimum in self.around.minima[1:MOST_BASINS]]
        signs = self.rng.choice([-1.0, 1.0], size=(count, len(self.truth.values)))
        aside = 1.5 * signs * self.around.widths
        return [self.truth.values, self.truth.values + aside, self.truth.values - aside, *rivals]


def _hypothesis(landscape: Landscape, values: NDArray) -> Hypothesis:
    """Return the hypothesis that these parameters are true."""
    gamma = landscape.likelihood(values).gamma
    return Hypothesis(values, asimov_data(landscape.model, values, gamma))
