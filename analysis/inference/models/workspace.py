"""From histograms to a pyhf workspace."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError
from analysis.inference.engine.formulas import quoted
from analysis.inference.models.effects import ChannelEffects, staterror_name
from analysis.inference.models.first_fit import Setting, first_fit, free_factor_settings, mc_error_settings, nominal_fit
from analysis.inference.models.hidden_shapes import with_hidden_shapes
from analysis.inference.models.interest import POI, Interest
from analysis.inference.models.mc_statistics import SIGNAL_MC_ERROR, signal_rate_error
from analysis.inference.models.samples import samples_of
from analysis.inference.models.spec import EXTENDED_VERSION, PYHF_VERSION, TERM, Workspace, process_of
from analysis.inference.models.template_checks import check_arrays, check_names
from analysis.inference.models.templates import ChannelTemplates, Floating, Parameter, Rate
from analysis.support.garbage_collector import without_collection

Factor = TypeVar("Factor", Rate, Floating)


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
    parameters: Sequence[Parameter] = (),
    scales: Mapping[str, str] | None = None,
    as_search: bool = False,
) -> BuiltWorkspace:
    """Return histograms as a pyhf workspace. What is empty in a channel is left out of it.

    Args:
        channels: The templates of each channel. Yields may be negative, but no bin's whole background.
        processes: The names of the templates' rows. One such as "ZH/term c**2" is a term of a polynomial, which has
            all rates and free factors of its process. The MC errors of a polynomial must come as shapes.
        signals: The processes that are looked for. Without `parameters`, `mu` scales them.
        rates: The uncertainties of normalisations.
        floating: Free normalisations. A process's name stands for a factor `mu_PROCESS` on it alone.
        mc_statistics: Whether the fit knows that the simulation is finite. Each bin's background then has a factor
            of its own, and the signal has one for its rate.
        smooth_shapes: Whether to remove the simulation's noise from the shape variations. With `mc_statistics`, what
            the noise of an independent sample may hide becomes further shapes.
        prune: Leave an uncertainty out for a process in a channel if it moves the data by less than this many
            standard deviations, or the signal by less than this fraction.
        parameters: The parameters of interest, in place of `mu`. Asimov data then stand for their values.
        scales: By process, a formula of those parameters that multiplies it.
        as_search: Return the model for a limit on `mu`, whose Asimov data have mu = 0. Unless `mu` is one of the
            parameters, it is a factor on all signals as they are at the parameters' values.
    """
    free = [Floating(f"{POI}_{entry}", [entry]) if isinstance(entry, str) else entry for entry in floating]
    interest = Interest.of(signals, parameters, scales or {}, as_search)
    terms = [name for name in processes if TERM in name]
    polynomials = set(map(process_of, terms))
    signal_groups = _signals_by_mc_error([signal for signal in signals if signal not in polynomials], interest)
    reserved = [*interest.values, *signal_groups]
    reserved += [staterror_name(channel.name) for channel in channels]
    check_names(channels, processes, signals, rates, free, interest.scales, reserved)
    for channel in channels:
        check_arrays(channel, len(processes))
    channels, interest = _with_constants_applied(channels, processes, interest)

    is_signal = np.isin(list(processes), [*signals, *terms])  # a term adds nothing to the predicted background
    rates = [_with_terms(rate, terms) for rate in rates]
    free = [_with_terms(factor, terms) for factor in free]
    if mc_statistics:
        for name, group in signal_groups.items():
            rates.append(_signal_mc_error(name, group, channels, processes, is_signal))
    if mc_statistics and smooth_shapes:
        channels = [with_hidden_shapes(channel, is_signal) for channel in channels]
    effects = [ChannelEffects(channel, processes, is_signal, rates, smooth_shapes, interest) for channel in channels]
    pruned = _prune(effects, prune) if prune else {}
    effects = [channel for channel in effects if channel.yields.any()]

    samples = {channel.name: samples_of(channel, interest.scales, free, mc_statistics) for channel in effects}
    in_use = {modifier["name"] for modifier in _modifiers(samples)}
    free = [factor for factor in free if factor.name in in_use]
    interest_settings = [_setting_of(parameter, interest, effects) for parameter in interest.parameters]

    def workspace_with(settings: list[Setting]) -> Workspace:
        return _assembled(samples, effects, interest, interest_settings + settings)

    observed = {channel.name for channel in channels if channel.data is not None} & samples.keys()
    scales_background = any((channel.predicted[~is_signal] != 1).any() for channel in effects)
    if observed and (free or mc_statistics):
        fit = first_fit(workspace_with(_open_ranges(free)), effects, observed, interest)
    else:
        fit = nominal_fit(effects)
    settings = free_factor_settings(free, effects, fit)
    if mc_statistics and (observed or scales_background):  # else the samples' own errors say all
        settings += mc_error_settings(effects, fit)
    return BuiltWorkspace(workspace_with(settings), pruned)


def _with_terms(factor: Factor, terms: Sequence[str]) -> Factor:
    """Return a rate or a free factor that also acts on the terms of its processes."""
    its_terms: list[str] = [term for term in terms if process_of(term) in factor.processes]
    return replace(factor, processes=[*factor.processes, *its_terms]) if its_terms else factor


def _assembled(
    samples: Mapping[str, list[dict[str, Any]]],
    channels: Sequence[ChannelEffects],
    interest: Interest,
    settings: list[Setting],
) -> Workspace:
    """Return the workspace of these samples by channel. It is plain pyhf unless it holds a formula."""
    names = list(interest.values)
    config: dict[str, Any] = {"poi": names[0], "parameters": settings}
    measurements = [{"name": "measurement", "config": config}]
    has_formulas = any(modifier["type"] == "expression" for modifier in _modifiers(samples))
    if not interest.is_search:
        if has_formulas:
            config["pois"] = names
        else:  # pyhf knows one parameter of interest in each measurement
            measurements += [{"name": name, "config": config | {"poi": name}} for name in names]
    return {
        "channels": [{"name": name, "samples": entries} for name, entries in samples.items()],
        "observations": [{"name": channel.name, "data": channel.counts.tolist()} for channel in channels],
        "measurements": measurements,
        "version": EXTENDED_VERSION if has_formulas else PYHF_VERSION,
    }


def _with_constants_applied(
    channels: Sequence[ChannelTemplates], processes: Sequence[str], interest: Interest
) -> tuple[Sequence[ChannelTemplates], Interest]:
    """Move the scales that name no parameter into the histograms."""
    constants = [scale for scale in interest.scales if not scale.names]
    if not constants:
        return channels, interest
    factors = replace(interest, scales=constants).factors_at({}, processes)
    scaled_channels = [channel.scaled(factors, processes) for channel in channels]
    return scaled_channels, replace(interest, scales=[scale for scale in interest.scales if scale.names])


def _signals_by_mc_error(signals: Sequence[str], interest: Interest) -> dict[str, list[str]]:
    """Return the signals that have the same scale, by the name of the parameter for the MC error of their rate."""
    formula_of: dict[str, str] = {}
    for scale in interest.scales:
        if scale.names:
            formula_of |= dict.fromkeys(scale.processes, scale.formula)
    groups: dict[str, list[str]] = {}
    for signal in signals:
        groups.setdefault(formula_of.get(signal, ""), []).append(signal)
    if len(groups) == 1:
        return {SIGNAL_MC_ERROR: list(signals)}

    parameter_of = {quoted(name): name for name in interest.values}
    named = {}
    for formula, group in groups.items():
        label = parameter_of.get(formula, f"of_{group[0]}")
        named[f"{SIGNAL_MC_ERROR}_{label}"] = group
    return named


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


def _modifiers(samples: Mapping[str, list[dict[str, Any]]]) -> Iterator[dict[str, Any]]:
    for channel_samples in samples.values():
        for sample in channel_samples:
            yield from sample["modifiers"]


def _setting_of(parameter: Parameter, interest: Interest, channels: Sequence[ChannelEffects]) -> Setting:
    """Return the start and the range of a parameter of interest. By default that ends well above a factor's limit."""
    scaled = interest.scaled_by(parameter.name)
    excluded = math.inf
    for channel in channels:
        is_scaled = np.isin(channel.processes, scaled)
        excluded = min(excluded, channel.excluded_strength(is_scaled))
    if math.isinf(excluded):
        names = ", ".join(map(repr, scaled)) or f"what {parameter.name!r} scales"
        raise AnalysisError(f"there is no signal: {names} has no yield in any bin")

    bounds = parameter.bounds
    if bounds is None:
        highest = 10.0 ** max(1, math.ceil(math.log10(2 * (excluded + abs(parameter.value - 1)))))
        is_strength = interest.is_search and parameter.name == POI
        bounds = (0.0 if is_strength else -highest, highest)  # a bound at zero would bias a measurement
    return {"name": parameter.name, "inits": [parameter.value], "bounds": [list(bounds)]}


def _open_ranges(free: Sequence[Floating]) -> list[Setting]:
    """For the first fit, in which only a range that the user gave has an end."""
    ranges = {factor.name: factor.bounds or (0.0, sys.float_info.max) for factor in free}
    return [{"name": name, "inits": [1.0], "bounds": [list(bounds)]} for name, bounds in ranges.items()]
