"""What each parameter does to each process of a channel."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError
from analysis.inference.models.interest import Interest
from analysis.inference.models.pruning import is_negligible
from analysis.inference.models.spec import TERM
from analysis.inference.models.templates import ChannelTemplates, Rate
from analysis.inference.models.variations import factorise, fit_variations


def staterror_name(channel: str) -> str:
    """Return the name of the factors that stand for the MC errors of a channel's bins."""
    return f"staterror_{channel}".replace("/", "_")  # pyhf cuts a staterror's name at a slash, and then cannot find it


class ChannelEffects:
    """One channel as the fit takes it.

    Attributes:
        yields: The signed nominal yields, of shape (processes, bins).
        predicted: The scale of each process where the parameters of interest have their predicted values.
        background: The sum of the backgrounds there.
        counts: The data, or without any the Asimov data.
        subtractions: The subtracted simulation that follows the factors of its own process.
        rates: For each uncertainty, its factors on each process at -1 and +1 sigma, of shape (2, processes).
        shapes: For each uncertainty, its templates without those factors, of shape (2, processes, bins).
    """

    def __init__(
        self,
        channel: ChannelTemplates,
        processes: Sequence[str],
        is_signal: NDArray,
        rates: Sequence[Rate],
        smooth: bool,
        interest: Interest,
    ) -> None:
        self.name = channel.name
        self.processes = list(processes)
        self.is_signal = is_signal
        self._leaders = [self.processes.index(name.partition(TERM)[0]) for name in processes]  # a term's is its process
        self.yields = np.asarray(channel.yields, dtype=float)
        self.variances = np.asarray(channel.variances, dtype=float)
        self.subtractions = list(channel.subtractions)
        if interest.is_search:  # a signal is subtracted as it is predicted
            self.subtractions = [part for part in self.subtractions if not is_signal[processes.index(part.process)]]
        self.predicted = interest.factors_at(interest.values, processes)
        self.background = self.expected(self.predicted, among=~is_signal)
        asimov = self.expected(interest.factors_at(interest.blind_values, processes))
        self.counts = _checked_counts(channel, self.background, asimov)

        self.rates: dict[str, NDArray] = {}
        for rate in rates:
            if rate.applies_in(self.name):
                factors = self.rates.setdefault(rate.name, np.ones((2, len(processes))))
                rows = [self.processes.index(process) for process in set(rate.processes)]
                factors[0, rows] *= rate.down
                factors[1, rows] *= rate.up

        self.shapes: dict[str, NDArray] = {}
        if varied := fit_variations(channel, is_signal, smooth):
            factorised = factorise(self.yields, np.array(list(varied.values())), self._leaders)
            for name, factors, templates in zip(varied, *factorised, strict=True):
                self.rates[name] = self.rates.get(name, 1.0) * factors
                self.shapes[name] = templates

    def prune(self, threshold: float) -> list[tuple[str, str]]:
        """Drop the effects that are below the threshold, and return each as its uncertainty and its process."""
        scales = np.where(self.is_signal, 1.0, self.predicted)[:, None]  # a signal counts relative to itself
        variance = self.background + (scales**2 * self.variances)[~self.is_signal].sum(axis=0)
        is_process = np.equal(self._leaders, np.arange(len(self.processes)))
        has_no_terms = (
            np.bincount(self._leaders)[self._leaders] == 1
        )  # what matters in a term depends on its parameters
        dropped = []
        for name, factors in self.rates.items():
            changes = factors[..., None] * self.shapes.get(name, self.yields) - self.yields
            negligible = is_negligible(
                scales * changes, is_process[:, None] * self.yields, variance, self.is_signal, threshold
            )
            for row in np.flatnonzero(negligible & has_no_terms & changes.any(axis=(0, 2))):
                factors[:, row] = 1.0
                if name in self.shapes:
                    self.shapes[name][:, row] = self.yields[row]
                dropped.append((name, self.processes[row]))
        return dropped

    def expected(self, factors: NDArray, among: NDArray[np.bool_] | bool = True) -> NDArray:
        """Return the sum of the processes in the mask `among`, each with its factor. Subtracted parts follow theirs."""
        counted = factors * among
        total = (counted[:, None] * self.yields)[counted != 0].sum(axis=0)
        for part in self.subtractions:
            of_estimate = counted[self.processes.index(part.estimate)]
            of_process = factors[self.processes.index(part.process)]
            total = total + of_estimate * (of_process - 1) * part.yields
        return total

    def excluded_strength(self, rows: NDArray[np.bool_]) -> float:
        """Return a strength above the +2 sigma limit on some signals, without a fit; infinity if they have no yield.

        At this strength the signals outweigh all events of some bin, even if they are pulled down by 4 sigma.
        """
        signal = self.yields[rows].sum(axis=0)
        filled = signal != 0
        if not filled.any():
            return math.inf
        signal = signal[filled]

        log_variance = np.zeros(len(self.processes))
        for factors in self.rates.values():
            log_variance += np.log(np.minimum(factors.min(axis=0), 1.0)) ** 2
        shape_variance = np.zeros_like(signal)
        for templates in self.shapes.values():
            ratios = templates[:, rows].sum(axis=1)[:, filled] / signal
            shape_variance += (ratios.min(axis=0) - 1) ** 2
        lowest_rate = math.exp(-4 * math.sqrt(log_variance[rows].max()))
        lowest_shape = np.maximum(1 - 4 * np.sqrt(shape_variance), 0.01)
        lowest_signal = np.abs(signal) * lowest_rate * lowest_shape

        events = np.maximum(self.counts, self.background)[filled]
        return float((many_more_than(events) / lowest_signal).min())


def many_more_than(events: NDArray) -> NDArray:
    """Return an expectation that each of these counts excludes by about four standard deviations."""
    return events + 4 * np.sqrt(events) + 8


def _checked_counts(channel: ChannelTemplates, background: NDArray, asimov: NDArray) -> NDArray:
    """Return the channel's data, or the Asimov data if it has none. Refuse counts that have no likelihood."""
    remedy = "which has no likelihood; use fewer bins or simulate more background"
    if background.min() < 0:
        index = background.argmin()
        raise AnalysisError(
            f"channel {channel.name!r}, bin {index}: all backgrounds add up to {background[index]:g}, {remedy}"
        )
    if channel.data is None:
        if asimov.min() < 0:
            index = asimov.argmin()
            total = f"at the parameters' values all processes add up to {asimov[index]:g}"
            raise AnalysisError(f"channel {channel.name!r}, bin {index}: {total}, {remedy}")
        return asimov
    counts = np.asarray(channel.data, dtype=float)
    is_impossible = (counts < 0) | ((counts > 0) & (background == 0))
    if is_impossible.any():
        index = is_impossible.argmax()
        raise AnalysisError(
            f"channel {channel.name!r}, bin {index}: {counts[index]:g} events are observed where the background "
            f"is {background[index]:g}, {remedy}"
        )
    return counts
