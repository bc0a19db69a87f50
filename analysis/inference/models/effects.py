"""What each parameter does to each process of a channel, and the same as samples of a pyhf workspace."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError
from analysis.inference.models.pruning import is_negligible
from analysis.inference.models.spec import SUBTRACTED
from analysis.inference.models.templates import ChannelTemplates, Floating, Rate, Subtraction
from analysis.inference.models.variations import factorise, fit_variations

Modifier = dict[str, Any]


def staterror_name(channel: str) -> str:
    """Return the name of the factors that stand for the MC errors of a channel's bins."""
    return f"staterror_{channel}".replace("/", "_")  # pyhf cuts a staterror's name at a slash, and then cannot find it


class ChannelEffects:
    """One channel as the fit takes it.

    Attributes:
        yields: The signed nominal yields, of shape (processes, bins).
        background: Their sum over the backgrounds.
        counts: The data, or without any the background.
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
    ) -> None:
        self.name = channel.name
        self.processes = list(processes)
        self.is_signal = is_signal
        self.yields = np.asarray(channel.yields, dtype=float)
        self.variances = np.asarray(channel.variances, dtype=float)
        self.background = self.yields[~is_signal].sum(axis=0)
        self.subtractions = channel.subtractions
        self.counts = _checked_counts(channel, self.background)

        self.rates: dict[str, NDArray] = {}
        for rate in rates:
            if rate.applies_in(self.name):
                factors = self.rates.setdefault(rate.name, np.ones((2, len(processes))))
                rows = [self.processes.index(process) for process in set(rate.processes)]
                factors[0, rows] *= rate.down
                factors[1, rows] *= rate.up

        self.shapes: dict[str, NDArray] = {}
        if varied := fit_variations(channel, is_signal, smooth):
            factorised = factorise(self.yields, np.array(list(varied.values())))
            for name, factors, templates in zip(varied, *factorised, strict=True):
                self.rates[name] = self.rates.get(name, 1.0) * factors
                self.shapes[name] = templates

    def prune(self, threshold: float) -> list[tuple[str, str]]:
        """Drop the effects that are below the threshold, and return each as its uncertainty and its process."""
        variance = self.background + self.variances[~self.is_signal].sum(axis=0)
        dropped = []
        for name, factors in self.rates.items():
            changes = factors[..., None] * self.shapes.get(name, self.yields) - self.yields
            negligible = is_negligible(changes, self.yields, variance, self.is_signal, threshold)
            for row in np.flatnonzero(negligible & changes.any(axis=(0, 2))):
                factors[:, row] = 1.0
                if name in self.shapes:
                    self.shapes[name][:, row] = self.yields[row]
                dropped.append((name, self.processes[row]))
        return dropped

    def samples(self, free_factors: Sequence[Floating], mc_statistics: bool) -> list[dict[str, Any]]:
        """Return the channel's samples in pyhf's format, without those that are empty."""
        # The bins' factors leave the signal alone, or the background's error would grow with mu.
        has_error = np.outer(~self.is_signal, self.background > 0) & mc_statistics
        errors = np.where(has_error, np.sqrt(self.variances), 0.0)
        free, rates, shapes = self._normfactors(free_factors), self._normsys(), self._shapes_by_process()
        samples = []
        for row, process in enumerate(self.processes):
            if not (self.yields[row].any() or errors[row].any() or shapes[row]):
                continue
            parts = self._floating_subtractions(row, free)
            # Those parts are samples of their own, with the factors of the estimate and of their process.
            rest = -sum((part.yields for part, _ in parts), np.zeros(len(self.background)))
            modifiers = [*free[row], *rates[row], *self._histosys(shapes[row], row, rest)]
            modifiers += self._staterror(errors[row]) if mc_statistics and not self.is_signal[row] else []
            samples.append({"name": process, "data": (self.yields[row] + rest).tolist(), "modifiers": modifiers})
            for part, factors in parts:
                modifiers = [*factors, *free[row], *rates[row]]
                modifiers += self._staterror(np.zeros_like(part.yields)) if mc_statistics else []
                name = f"{process}{SUBTRACTED}{part.process}"
                samples.append({"name": name, "data": part.yields.tolist(), "modifiers": modifiers})
        return samples

    def _floating_subtractions(self, row: int, free: list[list[Modifier]]) -> list[tuple[Subtraction, list[Modifier]]]:
        """What is subtracted from one process and has free factors that the process lacks, with those factors."""
        parts = []
        for part in self.subtractions:
            simulated = self.processes.index(part.process)
            factors = [factor for factor in free[simulated] if factor not in free[row]]
            if factors and part.estimate == self.processes[row] and not self.is_signal[simulated]:
                parts.append((part, factors))
        return parts

    def _staterror(self, errors: NDArray) -> list[Modifier]:
        return [_modifier(staterror_name(self.name), "staterror", errors.tolist())]

    def _normfactors(self, free_factors: Sequence[Floating]) -> list[list[Modifier]]:
        by_process: list[list[Modifier]] = [[] for _ in self.processes]
        for factor in free_factors:
            if factor.applies_in(self.name):
                for process in set(factor.processes):
                    by_process[self.processes.index(process)].append(_modifier(factor.name, "normfactor", None))
        return by_process

    def _normsys(self) -> list[list[Modifier]]:
        by_process: list[list[Modifier]] = [[] for _ in self.processes]
        for name, factors in self.rates.items():
            for modifiers, (down, up) in zip(by_process, factors.T.tolist(), strict=True):
                if (down, up) != (1, 1):
                    modifiers.append(_modifier(name, "normsys", {"lo": down, "hi": up}))
        return by_process

    def _shapes_by_process(self) -> list[list[str]]:
        by_process: list[list[str]] = [[] for _ in self.processes]
        for name, templates in self.shapes.items():
            for row in np.flatnonzero((templates != self.yields).any(axis=(0, 2))):
                by_process[row].append(name)
        return by_process

    def _histosys(self, names: Sequence[str], row: int, offset: NDArray) -> list[Modifier]:
        modifiers = []
        for name in names:
            down, up = (self.shapes[name][:, row] + offset).tolist()
            modifiers.append(_modifier(name, "histosys", {"lo_data": down, "hi_data": up}))
        return modifiers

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


def _modifier(name: str, kind: str, data: Any) -> Modifier:
    return {"name": name, "type": kind, "data": data}


def _checked_counts(channel: ChannelTemplates, background: NDArray) -> NDArray:
    remedy = "which has no likelihood; use fewer bins or simulate more background"
    if background.min() < 0:
        index = background.argmin()
        raise AnalysisError(
            f"channel {channel.name!r}, bin {index}: all backgrounds add up to {background[index]:g}, {remedy}"
        )
    if channel.data is None:
        return background
    counts = np.asarray(channel.data, dtype=float)
    is_impossible = (counts < 0) | ((counts > 0) & (background == 0))
    if is_impossible.any():
        index = is_impossible.argmax()
        raise AnalysisError(
            f"channel {channel.name!r}, bin {index}: {counts[index]:g} events are observed where the background "
            f"is {background[index]:g}, {remedy}"
        )
    return counts
