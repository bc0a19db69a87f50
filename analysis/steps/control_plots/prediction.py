"""The fit's model in bins that it was not fitted in, such as those of a control plot."""

import math
from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.interpolation import Factors, even_response
from analysis.inference.models.templates import Rate, Shape
from analysis.inference.models.variations import factorise
from analysis.inference.models.workspace import POI
from analysis.records.distributions import Predicted
from analysis.records.totals import FittedValues
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.search import Search
from analysis.steps.scoring.batches import Channel
from analysis.systematics.subtraction import subtractions_in


class Forecast:
    """The sum of some channels that have the same bins, before or after a fit. Errors are to first order.

    A parameter that the fit does not have keeps its value and its error. The MC error of these bins is independent of
    all that the fit has learnt.

    Args:
        search: The model.
        n_bins: Of each channel.
        fit: None for the prediction before it.
    """

    def __init__(self, search: Search, n_bins: int, fit: FittedValues | None) -> None:
        self.search, self.fit = search, fit
        self.values = dict(zip(fit.names, fit.values, strict=True)) if fit else {}
        self.mu = fit.mu if fit else None
        self.measurement = search.config.plots.measurement
        self.counted = ~search.is_signal | (self.measurement or self.mu is not None)  # whose error is wanted
        self.yields, self.variance = np.zeros((len(search.processes), n_bins)), np.zeros(n_bins)
        self.slopes: dict[str, NDArray] = {}

    def add(self, channel: Channel, sums: Histograms, shapes: Mapping[str, Shape]) -> Self:
        """Add one channel, with the shapes that `Nuisances.shapes_in` gives for its sums."""
        rates = [rate for rate in self.search.nuisances.rates if rate.applies_in(channel.name)]
        parts = {name: factorise(sums.yields, np.array([shape.down, shape.up])) for name, shape in shapes.items()}
        for name, part in parts.items():
            for process, (down, up) in zip(self.search.processes, part.factors.T.tolist(), strict=True):
                if (down, up) != (1, 1):
                    rates.append(Rate(name, down, up, [process]))
        factors, log_slopes = self._factors(channel, rates)
        levers = self.counted * factors

        templates = sums.yields.copy()
        for name, part in parts.items():
            value = np.array(self.values.get(name, 0.0))
            response, slope, _ = even_response(value)
            down, up = part.templates
            odd = (up - down) / 2
            even = (up + down) / 2 - sums.yields
            templates += value * odd + response * even
            self._add_slope(name, levers @ (odd + slope * even))
        self._follow_subtractions(channel, sums, templates, levers)
        for name, log_slope in log_slopes.items():
            self._add_slope(name, (levers * log_slope) @ templates)
        self.yields += factors[:, None] * templates
        self.variance += levers**2 @ sums.variances
        return self

    def result(self) -> Predicted:
        names, slopes = (
            list(self.slopes),
            np.reshape(list(self.slopes.values()), (len(self.slopes), len(self.variance))),
        )
        free = {each.name for each in self.search.nuisances.floating}
        covariance = np.diag([float(name not in free) for name in names])
        if self.fit:
            own = [index for index, name in enumerate(names) if name in self.values]
            theirs = [self.fit.names.index(names[index]) for index in own]
            covariance[np.ix_(own, own)] = np.array(self.fit.covariance)[np.ix_(theirs, theirs)]
        variance = ((covariance @ slopes) * slopes).sum(axis=0) + self.variance
        yields = dict(zip(self.search.processes, self.yields.tolist(), strict=True))
        return Predicted(yields, np.sqrt(variance.clip(0)).tolist(), self.mu, self.measurement)

    def _follow_subtractions(self, channel: Channel, sums: Histograms, templates: NDArray, levers: NDArray) -> None:
        """Scale the simulation that is subtracted in `templates` by the free factors of its own process."""
        search = self.search
        floating = [factor for factor in search.nuisances.floating if factor.applies_in(channel.name)]
        for part in subtractions_in(sums, search.config.processes_from_data, search.processes):
            names = {factor.name for factor in floating if part.process in factor.processes}
            names -= {factor.name for factor in floating if part.estimate in factor.processes}
            values = {name: self.values.get(name, 1.0) for name in sorted(names)}
            row = search.processes.index(part.estimate)
            templates[row] += (math.prod(values.values()) - 1) * part.yields
            for name in values:
                others = math.prod(value for other, value in values.items() if other != name)
                self._add_slope(name, levers[row] * others * part.yields)

    def _add_slope(self, name: str, slope: NDArray) -> None:
        self.slopes[name] = self.slopes.get(name, 0.0) + slope

    def _factors(self, channel: Channel, rates: list[Rate]) -> tuple[NDArray, dict[str, NDArray]]:
        """Each process's normalisation, and for each parameter the slope of its logarithm."""
        processes = self.search.processes
        free = (0.0, 0.0)  # how `Factors` marks a factor that is the parameter itself
        entries = [(processes[row], POI, *free) for row in self.search.signals if self.mu is not None]
        for rate in rates:
            entries += [(process, rate.name, rate.down, rate.up) for process in rate.processes]
        for factor in self.search.nuisances.floating:
            if factor.applies_in(channel.name):
                entries += [(process, factor.name, *free) for process in factor.processes]
        if not entries:
            return np.ones(len(processes)), {}
        start = {name: 0.0 if up else 1.0 for _, name, _, up in entries}
        names = list(start)
        rows = sorted((processes.index(process), names.index(name), *ends) for process, name, *ends in entries)
        table = Factors(rows, len(processes), len(names))  # type: ignore[arg-type]
        factor, slope, _ = table.each(np.array([self.values.get(name, value) for name, value in start.items()]))
        log_slopes = np.zeros((len(names), len(processes)))
        np.add.at(log_slopes, (table.parameter, table.row), slope / factor)
        return table.product_by_row(factor), dict(zip(names, log_slopes, strict=True))
