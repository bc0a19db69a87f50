"""The configured likelihood: from the histograms of all channels to a workspace."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from analysis.binning.bins import Bins
from analysis.binning.fixed_bins import FixedBins
from analysis.binning.merging import MIN_EFFECTIVE_EVENTS, BinSums, effective_events, is_starved
from analysis.binning.probes import probes_in_bins
from analysis.config import Analysis
from analysis.config.histograms import ReadyHistogram
from analysis.config.inputs import has_data
from analysis.config.regions import INCLUSIVE, Region, region_of
from analysis.errors import AnalysisError, suggestion
from analysis.inference import BuiltWorkspace, ChannelTemplates, build_workspace
from analysis.inference.engine.formulas import parse_formula
from analysis.inference.models.interest import POI, Interest
from analysis.inference.models.templates import Floating, Rate, Shape
from analysis.steps.likelihood.histograms import Array, Histograms
from analysis.steps.likelihood.interest import declared_scaling, measured_scaling
from analysis.steps.likelihood.model_rows import ModelRows
from analysis.steps.likelihood.polynomial_errors import error_modes
from analysis.steps.scoring.batches import Channel
from analysis.systematics import named_channels
from analysis.systematics.components import Components
from analysis.systematics.parameters import Nuisances
from analysis.systematics.subtraction import subtractions_in

AnyBins = Bins | FixedBins
Estimates = Mapping[Channel, Mapping[str, ReadyHistogram]]
"""In each channel, the histograms of the backgrounds that the ABCD method gives."""
Value = TypeVar("Value")
Parameter = TypeVar("Parameter", Rate, Floating)


@dataclass(frozen=True)
class Filled:
    """The final bins of one channel, and their sums of weights."""

    histograms: Histograms
    bins: AnyBins


def with_bins(histograms: Mapping[Channel, Histograms], bins: Mapping[Channel, AnyBins]) -> dict[Channel, Filled]:
    """Return the bins of each channel together with their sums of weights."""
    filled = {}
    for channel, channel_bins in bins.items():
        filled[channel] = Filled(histograms[channel], channel_bins)
    return filled


class Search:
    """An analysis in the channels that its selection has filled.

    Attributes:
        processes: The names of the processes, in the order of the rows of all histograms.
        rows: The processes and the terms of their polynomials, with how they depend on the `parameters`.
        interest: The parameters of interest, which are `mu` alone unless the analysis has `parameters`.
        predicted: The scale of each process where those parameters have their values.
        is_signal: Whether each process is a signal. A background that vanishes at those values counts as one.
        signals: The rows of the signals.
        strengths: The rows of the signals, in groups that have the same factor.
        protected: The groups of rows that blinding hides: the `strengths`, and the backgrounds that a parameter of
            interest scales.
        unedited_nuisances: The nuisance parameters before the section `nuisances` edits them. The bins are chosen
            for these.
    """

    def __init__(self, config: Analysis, channels: Sequence[Channel], estimates: Estimates | None = None) -> None:
        self._estimates = estimates or {}
        self.config = config
        self.channels = channels
        self.processes = list(config.processes)
        self.rows = ModelRows(config)
        named_signals = [name for name, process in config.processes.items() if process.signal]
        self.interest = Interest.of(named_signals, *declared_scaling(config), as_search=False)
        self.predicted = self.interest.factors_at(self.interest.values, self.processes)
        self.is_signal = np.isin(self.processes, named_signals) | (self.predicted == 0)
        self.signals: list[int] = np.flatnonzero(self.is_signal).tolist()
        self.strengths = self._rows_scaled_alike(self.is_signal) or [self.signals]
        self.protected = self.strengths + self._rows_scaled_alike(~self.is_signal)
        self.protected += [[row] for row in self.rows.polynomials]
        self._check_channels()
        self.unedited_nuisances = Nuisances(config, channels, edits={})

    def _rows_scaled_alike(self, among: NDArray[np.bool_]) -> list[list[int]]:
        """Return for each formula of the measured parameters the rows that it scales, of those in the mask."""
        rows_by_formula: dict[str, list[int]] = {}
        for process, formula in measured_scaling(self.config).scales.items():
            row = self.processes.index(process)
            if among[row] and parse_formula(formula).parameters:
                rows_by_formula.setdefault(formula, []).append(row)
        return [sorted(rows) for rows in rows_by_formula.values()]

    def _check_channels(self) -> None:
        """Refuse a configuration that names other categories than the selection has filled, or fits none of them."""
        config = self.config
        categories = {channel.category for channel in self.channels}
        for key, name in named_channels(config):
            if name not in categories:
                hint = suggestion(name, categories)
                raise AnalysisError(f"{config.where(*key)}: the selection puts no event into {name!r}{hint}")

        is_inclusive = INCLUSIVE in categories or "" in categories
        if INCLUSIVE in config.regions and not is_inclusive:
            where = config.where("regions", INCLUSIVE)
            names = ", ".join(sorted(categories))
            raise AnalysisError(f"{where}: this name is for a selection without channels, and it has {names}")

        if all(self.region(channel).validation for channel in self.channels):
            raise AnalysisError(f"{config.where('regions')}: all are validation regions, which leaves nothing to fit")

    @cached_property
    def nuisances(self) -> Nuisances:
        """The nuisance parameters of the fit, after the edits of the section `nuisances`."""
        edits = self.config.nuisances
        if not edits:
            return self.unedited_nuisances
        return Nuisances(self.config, self.channels, edits)

    def components(self, histograms: Mapping[Channel, Histograms]) -> dict[str, list[list[float]]]:
        """Return the principal components of each list of weights. Validation regions have no say in the fit's."""
        fitted = self.fitted(histograms)
        components = self.nuisances.components_of(fitted)
        if len(fitted) < len(histograms):
            return self.nuisances.components_of(histograms) | components
        return components

    def region(self, channel: Channel) -> Region:
        """Return the role of a channel in the fit."""
        return region_of(self.config.regions, channel.category)

    def ready_histograms(self, channel: Channel) -> dict[str, ReadyHistogram]:
        """Return by process the histograms that take the place of its events in a channel."""
        return {**self.region(channel).histograms_in(channel.era), **self._estimates.get(channel, {})}

    def fitted(self, by_channel: Mapping[Channel, Value]) -> dict[Channel, Value]:
        """Return the entries of those channels that are fitted, which are all but the validation regions."""
        entries = {}
        for channel, entry in by_channel.items():
            if not self.region(channel).validation:
                entries[channel] = entry
        return entries

    def binned_together(self, channels: Iterable[Channel]) -> list[list[Channel]]:
        """Return the channels of the fit, and then each validation region alone: it has no say in the others' bins."""
        in_fit = []
        alone = []
        for channel in channels:
            if self.region(channel).validation:
                alone.append([channel])
            else:
                in_fit.append(channel)
        return [in_fit, *alone]

    @property
    def has_data(self) -> bool:
        """Whether the analysis has collision data."""
        return has_data(self.config.all_datasets)

    def signal(self, histograms: Histograms) -> tuple[Array, Array]:
        """Return the total signal of each bin before any scale, and its variance."""
        return _total(histograms, self.is_signal, np.ones(len(self.processes)))

    def background(self, histograms: Histograms) -> tuple[Array, Array]:
        """Return the total background of each bin at the parameters' values, and its variance."""
        return _total(histograms, ~self.is_signal, self.predicted)

    def bin_sums(self, filled: Mapping[Channel, Filled]) -> dict[Channel, BinSums]:
        """Return the sums that the guard looks at, for the channels of one fit."""
        histograms = [channel.histograms for channel in filled.values()]
        probes = self.probes(histograms) if self.config.parameters else None
        bin_sums = {}
        for channel, sums in zip(filled, histograms, strict=True):
            background = self.background(sums)
            centres = filled[channel].bins.centres
            if probes is None:
                bin_sums[channel] = BinSums(*self.signal(sums), *background, centres)
            else:
                changes = probes @ self.rows.yields(sums), self.rows.variances(probes, sums)
                bin_sums[channel] = BinSums(*changes, *background, centres, *self.prediction(sums))
        return bin_sums

    def prediction(self, histograms: Histograms) -> tuple[Array, Array]:
        """Return each bin's background plus the size of its signal at the parameters' values, and the MC variance."""
        background, background_variance = self.background(histograms)
        signal, signal_variance = _total(histograms, self.is_signal, self.predicted)
        return background + np.abs(signal), background_variance + signal_variance

    def probes(self, histograms: Sequence[Histograms]) -> NDArray:
        """Return how the ends of the parameters' intervals in these channels change the factors on the `rows`."""
        yields = np.hstack([self.rows.yields(sums) for sums in histograms])
        prediction, mc_variance = np.hstack([self.prediction(sums) for sums in histograms])
        probes, _ = probes_in_bins(self.rows.dependence, yields, np.abs(prediction) + mc_variance)
        return probes

    def scarcity_warning(self, channel: Channel, histograms: Histograms) -> str | None:
        """Return a warning if a few heavy events outweigh all others in a channel, which the guard cannot help."""
        backgrounds, variances = self.background(histograms)
        total = backgrounds.sum()
        variance = variances.sum()
        if self.region(channel).edges or not is_starved(total, variance):
            return None
        variance_by_background = histograms.variances.sum(axis=1) * ~self.is_signal
        worst = self.processes[variance_by_background.argmax()]
        return (
            f"The background of channel {channel.name!r} rests on {effective_events(total, variance):.2g} effective "
            f"simulated events, mostly for the heavy weights of {worst!r}. So it is one bin, known to "
            f"{np.sqrt(variance) / total:.0%}, and the limit is only that good: cut those events or simulate more."
        )

    def workspace(self, filled: Mapping[Channel, Filled], unblind: bool = False) -> BuiltWorkspace:
        """Return the workspace for a limit on `mu`, with collision data or else with background-only Asimov data."""
        observed = filled if unblind else ()
        return self.workspace_of(self.fitted(filled), observed)

    def workspace_of(
        self, filled: Mapping[Channel, Filled], observed: Collection[Channel], measured: bool = False
    ) -> BuiltWorkspace:
        """Return the workspace of any channels.

        Args:
            filled: The bins and sums of those channels.
            observed: The channels that get their collision data. The others get Asimov data.
            measured: Whether it is to measure the analysis's `parameters` or `strengths`, so that Asimov data stand
                for their values. Otherwise it is for a limit on `mu`, and they have no signal.
        """
        return self.built_from(self.all_templates(filled, observed, measured), measured)

    def all_templates(
        self, filled: Mapping[Channel, Filled], observed: Collection[Channel], measured: bool
    ) -> list[ChannelTemplates]:
        """Return the templates of `workspace_of`, which has the same arguments."""
        histograms = {channel: filled[channel].histograms for channel in filled}
        components = self.components(histograms)
        templates = []
        for channel in filled:
            unblind = channel in observed
            templates.append(self.templates(channel, filled[channel], unblind, components))
        if self._has_terms(measured):
            return self._with_terms(templates, histograms, components)
        return templates

    def _has_terms(self, measured: bool) -> bool:
        """Return whether a model has the polynomials' terms. Without them, `mu` scales the prediction."""
        return bool(self.rows.polynomials) and (measured or POI in self.config.parameters)

    def built_from(self, templates: Sequence[ChannelTemplates], measured: bool) -> BuiltWorkspace:
        """Return the workspace of what `all_templates` gave."""
        scaling = measured_scaling(self.config) if measured else declared_scaling(self.config)
        channel_names = [channel.name for channel in templates]
        processes = self.processes
        scales = scaling.scales
        if self._has_terms(measured):
            processes = self.rows.names
            scales = scales | self.rows.term_scales

        return build_workspace(
            templates,
            processes,
            signals=[self.processes[row] for row in self.signals],
            rates=_within(self.nuisances.rates, channel_names),
            floating=_within(self.nuisances.floating, channel_names),
            mc_statistics=self.config.fit.mc_statistics,
            smooth_shapes=self.config.fit.smooth_shapes,
            prune=self.config.fit.prune,
            parameters=scaling.parameters,
            scales=scales,
            as_search=not measured,
        )

    def _with_terms(
        self, templates: Sequence[ChannelTemplates], histograms: Mapping[Channel, Histograms], components: Components
    ) -> list[ChannelTemplates]:
        """Return the templates of these channels with a row for each term, and with the polynomials' MC errors."""
        modes = {}
        if self.config.fit.mc_statistics:
            modes = error_modes(self.rows, self.fitted(histograms), self.is_signal)
        extended = []
        for of_processes, (channel, sums) in zip(templates, histograms.items(), strict=True):
            shapes = {
                row: self.nuisances.shapes_in(channel, terms, components, row) for row, terms in sums.terms.items()
            }
            of_rows = self.rows.with_terms(of_processes, sums, shapes)
            for name, change in modes.get(channel, {}).items():
                no_noise = np.zeros_like(change)
                of_rows.shapes[name] = Shape(of_rows.yields + change, of_rows.yields - change, no_noise, no_noise)
            extended.append(of_rows)
        return extended

    def templates(self, channel: Channel, filled: Filled, unblind: bool, components: Components) -> ChannelTemplates:
        """Return what the workspace needs of one channel, with its collision data only if `unblind`."""
        sums = filled.histograms
        shapes = self.nuisances.shapes_in(channel, sums, components)
        variances = sums.variances
        if self.config.fit.model_variances:
            variances = sums.expected_variances(filled.bins, self.signals)
        data = sums.data if unblind else None
        subtractions = subtractions_in(sums, self.config.processes_from_data, self.processes)
        return ChannelTemplates(channel.name, sums.yields, variances, shapes, filled.bins.centres, data, subtractions)


def require_background_events(config: Analysis, channel: Channel, count: int) -> None:
    """Refuse a channel with next to no simulated background: whatever is merged, its limit would be far too good."""
    if count < MIN_EFFECTIVE_EVENTS:
        raise AnalysisError(
            f"{config.path}: channel {channel.name!r} has {count} simulated background events, and a "
            f"fit needs {MIN_EFFECTIVE_EVENTS}; join it with another, loosen the selection or add simulation"
        )


def _total(histograms: Histograms, is_counted: NDArray[np.bool_], scales: Array) -> tuple[Array, Array]:
    """Return the yield of some scaled processes together in each bin, and its variance."""
    factors = scales[is_counted, None]
    total = (factors * histograms.yields[is_counted]).sum(axis=0)
    variance = (factors**2 * histograms.variances[is_counted]).sum(axis=0)
    return total, variance


def _within(parameters: Iterable[Parameter], names: Sequence[str]) -> list[Parameter]:
    """Return the parameters, each confined to those of the named channels in which it acts."""
    confined = []
    for parameter in parameters:
        acts_in = parameter.channels or names  # one that names no channel acts in all
        kept = [name for name in acts_in if name in names]
        confined.append(replace(parameter, channels=kept))
    return confined
