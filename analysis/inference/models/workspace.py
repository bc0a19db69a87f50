"""From histograms to a pyhf workspace."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError
from analysis.inference.models.effects import ChannelEffects, staterror_name
from analysis.inference.models.first_fit import Setting, first_fit, free_factor_settings, mc_error_settings, nominal_fit
from analysis.inference.models.hidden_shapes import with_hidden_shapes
from analysis.inference.models.mc_statistics import SIGNAL_MC_ERROR, signal_rate_error
from analysis.inference.models.spec import Workspace
from analysis.inference.models.template_checks import check_arrays, check_names
from analysis.inference.models.templates import ChannelTemplates, Floating, Rate
from analysis.support.garbage_collector import without_collection

POI = "mu"


@dataclass(frozen=True)
class BuiltWorkspace:
    """A workspace, and what was left out of it.

    Attributes:
        workspace: In pyhf's JSON format.
        pruned: For each uncertainty, and in each channel, the processes on which it was left out as negligible.
    """

    workspace: Workspace
    pruned: dict[str, dict[str, list[str]]] = field(default_factory=dict)


@without_collection()
def build_workspace(
    channels: Sequence[ChannelTemplates],
    processes: Sequence[str],
    signals: Sequence[str],
    rates: Sequence[Rate] = (),
    floating: Sequence[str | Floating] = (),
    mc_statistics: bool = True,
    smooth_shapes: bool = True,
    prune: float = 0.0,
    strengths: Mapping[str, str] | None = None,
) -> BuiltWorkspace:
    """Return histograms as a pyhf workspace. What is empty in a channel is left out of it.

    Args:
        channels: The templates of each channel. Yields may be negative, but no bin's whole background.
        processes: The names of the templates' rows.
        signals: The processes that `mu` scales.
        rates: The uncertainties of normalisations.
        floating: Free normalisations. A process's name stands for a factor `mu_PROCESS` on it alone.
        mc_statistics: Whether the fit knows that the simulation is finite. Each bin's background then has a factor
            of its own, and the signal has one for its rate.
        smooth_shapes: Whether to remove the simulation's noise from the shape variations. With `mc_statistics`, what
            the noise of an independent sample may hide becomes further shapes.
        prune: Leave an uncertainty out for a process in a channel if it moves the data by less than this many
            standard deviations, or the signal by less than this fraction.
        strengths: The parameter of each signal, in place of `mu`. The first is the parameter of interest.
    """
    free = [Floating(f"{POI}_{entry}", [entry]) if isinstance(entry, str) else entry for entry in floating]
    signal_factors = _signal_factors(signals, strengths or {})
    mc_error_names = _mc_error_names(signal_factors)
    reserved = [factor.name for factor in signal_factors] + mc_error_names
    reserved += [staterror_name(channel.name) for channel in channels]
    check_names(channels, processes, signals, rates, free, reserved)
    for channel in channels:
        check_arrays(channel, len(processes))

    is_signal = np.isin(list(processes), list(signals))
    rates = list(rates)
    if mc_statistics:
        for name, factor in zip(mc_error_names, signal_factors, strict=True):
            rates.append(_signal_mc_error(name, factor.processes, channels, processes, is_signal))
    if mc_statistics and smooth_shapes:
        channels = [with_hidden_shapes(channel, is_signal) for channel in channels]
    effects = [ChannelEffects(channel, processes, is_signal, rates, smooth_shapes) for channel in channels]
    pruned = _prune(effects, prune) if prune else {}
    effects = [channel for channel in effects if channel.yields.any()]

    samples = {channel.name: channel.samples([*signal_factors, *free], mc_statistics) for channel in effects}
    in_use = _parameter_names(samples)
    free = [factor for factor in free if factor.name in in_use]
    strength_settings = _strength_settings(signal_factors, effects)

    def workspace_with(settings: list[Setting]) -> Workspace:
        measurement = {"poi": signal_factors[0].name, "parameters": strength_settings + settings}
        return {
            "channels": [{"name": name, "samples": entries} for name, entries in samples.items()],
            "observations": [{"name": channel.name, "data": channel.counts.tolist()} for channel in effects],
            "measurements": [{"name": "measurement", "config": measurement}],
            "version": "1.0.0",
        }

    observed = {channel.name for channel in channels if channel.data is not None} & samples.keys()
    if not (observed and (free or mc_statistics)):
        return BuiltWorkspace(workspace_with(free_factor_settings(free, effects, nominal_fit(effects))), pruned)
    fit = first_fit(workspace_with(_open_ranges(free)), effects, observed)
    settings = free_factor_settings(free, effects, fit)
    if mc_statistics:
        settings += mc_error_settings(effects, fit)
    return BuiltWorkspace(workspace_with(settings), pruned)


def _signal_factors(signals: Sequence[str], strengths: Mapping[str, str]) -> list[Floating]:
    """The signal strengths, in the order in which they are given."""
    scaled: dict[str, list[str]] = {name: [] for name in strengths.values()}
    for signal in signals:
        scaled.setdefault(strengths.get(signal, POI), []).append(signal)
    return [Floating(name, processes) for name, processes in scaled.items()]


def _mc_error_names(signal_factors: Sequence[Floating]) -> list[str]:
    if len(signal_factors) == 1:
        return [SIGNAL_MC_ERROR]
    return [f"{SIGNAL_MC_ERROR}_{factor.name}" for factor in signal_factors]


def _signal_mc_error(
    name: str,
    signals: Sequence[str],
    channels: Sequence[ChannelTemplates],
    processes: Sequence[str],
    is_signal: NDArray,
) -> Rate:
    yields = np.hstack([channel.yields for channel in channels])
    variances = np.hstack([channel.variances for channel in channels])
    rows = np.isin(list(processes), signals)
    signal = yields[rows].sum(axis=0)
    if not signal.any():
        return Rate(name, 1.0, 1.0, signals)
    background_variance = np.abs(yields[~is_signal].sum(axis=0)) + variances[~is_signal].sum(axis=0)
    factor = 1 + signal_rate_error(signal, variances[rows].sum(axis=0), background_variance)
    return Rate(name, 1 / factor, factor, signals)


def _prune(channels: Sequence[ChannelEffects], threshold: float) -> dict[str, dict[str, list[str]]]:
    pruned: dict[str, dict[str, list[str]]] = {}
    for channel in channels:
        for name, process in channel.prune(threshold):
            by_channel = pruned.setdefault(name, {})
            by_channel.setdefault(channel.name, []).append(process)
    return pruned


def _parameter_names(samples: Mapping[str, list[dict[str, Any]]]) -> set[str]:
    names: set[str] = set()
    for channel_samples in samples.values():
        for sample in channel_samples:
            names.update(modifier["name"] for modifier in sample["modifiers"])
    return names


def _strength_settings(signal_factors: Sequence[Floating], channels: Sequence[ChannelEffects]) -> list[Setting]:
    """Each strength gets a range that ends well above its limit."""
    settings: list[Setting] = []
    for factor in signal_factors:
        excluded = math.inf
        for channel in channels:
            excluded = min(excluded, channel.excluded_strength(np.isin(channel.processes, factor.processes)))
        if math.isinf(excluded):
            names = ", ".join(map(repr, factor.processes))
            raise AnalysisError(f"there is no signal: {names} has no yield in any bin")
        highest = 10.0 ** max(1, math.ceil(math.log10(2 * excluded)))
        lowest = -highest if settings else 0.0  # a bound at zero on another strength would bias the first
        settings.append({"name": factor.name, "inits": [1.0], "bounds": [[lowest, highest]]})
    return settings


def _open_ranges(free: Sequence[Floating]) -> list[Setting]:
    """For the first fit, in which only a range that the user gave has an end."""
    ranges = {factor.name: factor.bounds or (0.0, sys.float_info.max) for factor in free}
    return [{"name": name, "inits": [1.0], "bounds": [list(bounds)]} for name, bounds in ranges.items()]
