"""The fit's model in bins that it was not fitted in, such as those of a control plot."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.interpolation import Factors, even_response
from analysis.inference.models.templates import Rate, Shape
from analysis.inference.models.variations import factorise
from analysis.records.distributions import Predicted
from analysis.records.totals import FittedValues
from analysis.steps.control_plots.agreement import Expectation
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.search import Search
from analysis.steps.scoring.batches import Channel
from analysis.systematics.subtraction import subtractions_in

FREE = 0.0  # as both ends of a factor, this tells `Factors` that the factor is the parameter itself
STEP = 1e-6  # of a parameter of interest, from which the slopes of the scales are taken


class _Factor(NamedTuple):
    """A factor on the whole yield of a process, with its values when the parameter is at -1 and at +1."""

    process: str
    parameter: str
    down: float = FREE
    up: float = FREE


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
        self.search = search
        self.fit = fit
        self.values: dict[str, float] = {}
        self.mu = None
        if fit:
            self.values = dict(zip(fit.names, fit.values, strict=True))
            self.mu = fit.mu
        self.measurement = search.config.plots.measurement
        includes_signal = self.measurement or self.mu is not None
        self.is_in_total = ~search.is_signal | includes_signal  # the processes whose error is wanted

        interest = {name: self.values.get(name, value) for name, value in search.interest.values.items()}
        self.scales, self.scale_slopes = _scales_and_slopes(search, interest)

        self.yields = np.zeros((len(search.processes), n_bins))
        self.mc_variance = np.zeros(n_bins)
        self.slopes: dict[str, NDArray] = {}  # for each parameter, the derivative of the total in each bin

    def add(self, channel: Channel, sums: Histograms, shapes: Mapping[str, Shape]) -> Self:
        """Add one channel, with the shapes that `Nuisances.shapes_in` gives for its sums, and return this forecast."""
        # As in the workspace, a shape is split into a rate for each process and templates of the nominal size.
        rates = [rate for rate in self.search.nuisances.rates if rate.applies_in(channel.name)]
        varied_templates = {}
        for name, shape in shapes.items():
            parts = factorise(sums.yields, np.array([shape.down, shape.up]))
            varied_templates[name] = parts.templates
            for process, (down, up) in zip(self.search.processes, parts.factors.T.tolist(), strict=True):
                if (down, up) != (1, 1):
                    rates.append(Rate(name, down, up, [process]))

        before_scales, log_slopes = self._normalisations(self._factors(channel, rates))
        before_scales = before_scales * self._mean_factors_of_bins(channel, log_slopes)
        normalisations = self.scales * before_scales
        levers = self.is_in_total * normalisations  # how far the total moves with each process's template

        templates = sums.yields.copy()
        for name, (down, up) in varied_templates.items():
            value = np.array(self.values.get(name, 0.0))
            response, slope, _ = even_response(value)
            odd = (up - down) / 2
            even = (up + down) / 2 - sums.yields
            templates += value * odd + response * even
            self._add_slope(name, levers @ (odd + slope * even))
        self._follow_subtractions(channel, sums, templates, levers)
        for name, log_slope in log_slopes.items():
            self._add_slope(name, (levers * log_slope) @ templates)
        for name, scale_slopes in self.scale_slopes.items():
            self._add_slope(name, (self.is_in_total * before_scales * scale_slopes) @ templates)

        self.yields += normalisations[:, None] * templates
        self.mc_variance += levers**2 @ sums.variances
        return self

    def result(self) -> Predicted:
        """Return the yields of all channels that were added, and the error of their total."""
        variance = (self.expectation().effects ** 2).sum(axis=0) + self.mc_variance
        error = np.sqrt(variance.clip(0))
        yields = dict(zip(self.search.processes, self.yields.tolist(), strict=True))
        parameters = self.fit.parameters if self.fit else {}
        return Predicted(yields, error.tolist(), self.mu, self.measurement, parameters)

    def expectation(self) -> Expectation:
        """Return the total with all that can move it. A free factor counts as such until a fit has measured it."""
        names = list(self.slopes)
        n_bins = len(self.mc_variance)
        slopes = np.reshape(list(self.slopes.values()), (len(names), n_bins))
        covariance = self._covariance(names)
        variances, directions = np.linalg.eigh(covariance)
        effects = (directions * np.sqrt(variances.clip(0))).T @ slopes
        is_free = covariance.diagonal() == 0
        return Expectation(self.is_in_total @ self.yields, self.mc_variance, effects, slopes[is_free])

    def _covariance(self, names: list[str]) -> NDArray:
        """Return the covariance of some parameters. Unless fitted, a constrained one has variance 1, a free one 0."""
        free = {factor.name for factor in self.search.nuisances.floating} | self.scale_slopes.keys()
        variances = [0.0 if name in free else 1.0 for name in names]
        covariance = np.diag(variances)
        if self.fit:
            fitted = [name for name in names if name in self.values]
            here = [names.index(name) for name in fitted]
            in_fit = [self.fit.names.index(name) for name in fitted]
            fitted_covariance = np.array(self.fit.covariance)
            covariance[np.ix_(here, here)] = fitted_covariance[np.ix_(in_fit, in_fit)]
        return covariance

    def _follow_subtractions(self, channel: Channel, sums: Histograms, templates: NDArray, levers: NDArray) -> None:
        """Scale the simulation that is subtracted in `templates` by the factors of its own process."""
        search = self.search
        for subtraction in subtractions_in(sums, search.config.processes_from_data, search.processes):
            names = self._free_factors_on(subtraction.process, channel)
            names -= self._free_factors_on(subtraction.estimate, channel)  # which scale the subtracted part already
            values = {name: self.values.get(name, 1.0) for name in sorted(names)}
            row = search.processes.index(subtraction.estimate)
            simulated = search.processes.index(subtraction.process)
            scale = search.predicted[simulated]
            if not search.interest.is_search:
                scale = self.scales[simulated]
                for name, scale_slopes in self.scale_slopes.items():
                    slope = scale_slopes[simulated] * math.prod(values.values())
                    self._add_slope(name, levers[row] * slope * subtraction.yields)
            templates[row] += (scale * math.prod(values.values()) - 1) * subtraction.yields
            for name in values:
                others = [values[other] for other in values if other != name]
                self._add_slope(name, levers[row] * scale * math.prod(others) * subtraction.yields)

    def _free_factors_on(self, process: str, channel: Channel) -> set[str]:
        names = set()
        for factor in self.search.nuisances.floating:
            if factor.applies_in(channel.name) and process in factor.processes and factor.bin is None:
                names.add(factor.name)
        return names

    def _mean_factors_of_bins(self, channel: Channel, log_slopes: dict[str, NDArray]) -> NDArray:
        """Return what the free factors of the fit's single bins do to each process's total, and add to `log_slopes`."""
        processes = self.search.processes
        means = np.ones(len(processes))
        if not self.fit:  # they are all 1, and leave the total free
            for factor in self.search.nuisances.floating:
                if factor.bin == 0 and factor.applies_in(channel.name):
                    log_slopes[factor.name] = np.isin(processes, factor.processes).astype(float)
            return means
        for process, yields in self.fit.yields_in_bins.get(channel.name, {}).items():
            factors = []
            for factor in self.search.nuisances.floating:
                if factor.bin is not None and factor.applies_in(channel.name) and process in factor.processes:
                    factors.append(factor)
            scaled = np.array(yields)
            for factor in factors:
                scaled[factor.bin] *= self.values.get(factor.name, 1.0)
            if not scaled.sum():
                continue

            row = processes.index(process)
            means[row] = scaled.sum() / sum(yields)
            for factor in factors:
                if value := self.values.get(factor.name):
                    log_slope = log_slopes.setdefault(factor.name, np.zeros(len(processes)))
                    log_slope[row] += scaled[factor.bin] / value / scaled.sum()
        return means

    def _add_slope(self, name: str, slope: NDArray) -> None:
        self.slopes[name] = self.slopes.get(name, 0.0) + slope

    def _factors(self, channel: Channel, rates: list[Rate]) -> list[_Factor]:
        """Return the factors in a channel besides the scales: these rates, and the free factors."""
        factors = []
        for rate in rates:
            for process in rate.processes:
                factors.append(_Factor(process, rate.name, rate.down, rate.up))
        for floating in self.search.nuisances.floating:
            if floating.applies_in(channel.name) and floating.bin is None:
                for process in floating.processes:
                    factors.append(_Factor(process, floating.name))
        return factors

    def _normalisations(self, factors: list[_Factor]) -> tuple[NDArray, dict[str, NDArray]]:
        """Return the product of each process's factors, and for each parameter the slopes of their logarithms."""
        processes = self.search.processes
        if not factors:
            return np.ones(len(processes)), {}

        values = {}
        for factor in factors:
            before_fit = 1.0 if factor.up == FREE else 0.0
            values[factor.parameter] = self.values.get(factor.parameter, before_fit)
        names = list(values)

        entries = []
        for factor in factors:
            row = processes.index(factor.process)
            column = names.index(factor.parameter)
            entries.append((row, column, factor.down, factor.up))
        table = Factors(sorted(entries), len(processes), len(names))
        sizes, slopes, _ = table.with_derivatives(np.array(list(values.values())))

        log_slopes = np.zeros((len(names), len(processes)))
        np.add.at(log_slopes, (table.parameter, table.row), slopes / sizes)
        return table.by_row.product(sizes), dict(zip(names, log_slopes, strict=True))


def _scales_and_slopes(search: Search, values: dict[str, float]) -> tuple[NDArray, dict[str, NDArray]]:
    """Return each process's scale at some values of the parameters of interest, and its slope by each of them."""
    scales = search.interest.factors_at(values, search.processes)
    slopes = {}
    for name, value in values.items():
        stepped = search.interest.factors_at(values | {name: value + STEP}, search.processes)
        slopes[name] = (stepped - scales) / STEP
    return scales, slopes
