"""The settings of a workspace that depend on the size of its processes, which only a first fit can tell.

These are the ranges of the free factors, and the MC errors of the bins.
"""

import contextlib
import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError
from analysis.inference.engine.likelihood import Likelihood
from analysis.inference.engine.newton import minimize
from analysis.inference.engine.yields import Yields
from analysis.inference.models.edits import mask_channels
from analysis.inference.models.effects import ChannelEffects, many_more_than, staterror_name
from analysis.inference.models.interest import POI, Interest
from analysis.inference.models.reader import read_model
from analysis.inference.models.spec import ONE_BIN, Workspace
from analysis.inference.models.templates import Floating

HEADROOM = 1000.0  # a default range ends this far above the factor at which its processes outweigh the data
FAR_ABOVE, FAR_BELOW = 100.0, 0.1
TOLERANCE = 1e-4  # of the negative log-likelihood

Setting = dict[str, Any]


class FirstFit(NamedTuple):
    """The parameters by name, and for each channel what they do to its processes and its background."""

    values: dict[str, float]
    factors: dict[str, NDArray]  # (processes, bins): the product of all factors on a process
    backgrounds: dict[str, NDArray]  # (bins,)


def nominal_fit(channels: Sequence[ChannelEffects]) -> FirstFit:
    """Return what a fit to Asimov data would find: nothing moves."""
    factors = {channel.name: _predicted_factors(channel) for channel in channels}
    return FirstFit({}, factors, {channel.name: channel.background for channel in channels})


def _predicted_factors(channel: ChannelEffects) -> NDArray:
    return channel.predicted[:, None] * np.ones_like(channel.yields)


def first_fit(
    workspace: Workspace, channels: Sequence[ChannelEffects], observed: Collection[str], interest: Interest
) -> FirstFit:
    """Fit the channels that have data, and return the outcome for all channels.

    Args:
        workspace: With no upper end to the default ranges.
        channels: Those of the workspace.
        observed: The names of the channels with data. Unless that is all of them, the parameters of interest stay
            at the values for which blind data stand.
        interest: Those parameters.
    """
    blind = [channel.name for channel in channels if channel.name not in observed]
    # A model that cannot be fitted can still be written out, and the results that need a fit say what is wrong.
    with contextlib.suppress(AnalysisError):
        model = read_model(mask_channels(workspace, blind), needs_signal=False)
        likelihood = Likelihood(model, model.data)
        held = {POI: 0.0} if interest.is_search else interest.values
        start = np.array([held.get(*pair) for pair in zip(model.names, model.parameters.start, strict=True)])
        parameters = model.parameters.holding(np.isin(model.names, list(held)) & bool(blind), start)
        fit = minimize(likelihood, likelihood(start), parameters.lower, parameters.upper, TOLERANCE)
        values = dict(zip(model.names, fit.values.tolist(), strict=True))

        whole = read_model(workspace, needs_signal=False) if blind else model
        before_fit = zip(whole.names, whole.parameters.start, strict=True)
        return _outcome(Yields(whole, np.array([values.get(*pair) for pair in before_fit])), channels)
    return nominal_fit(channels)


def _outcome(yields: Yields, channels: Sequence[ChannelEffects]) -> FirstFit:
    model = yields.model
    factors, backgrounds = {}, {}
    for channel in channels:
        bins = model.channels[channel.name]
        factors[channel.name] = _predicted_factors(channel)
        for stack in model.stacks:
            if bins.start <= stack.bins.start < bins.stop:
                for sample, factor in zip(stack.samples, yields.factors[stack.rows], strict=True):
                    process, _, number = sample.partition(ONE_BIN)
                    if process in channel.processes:  # a subtracted part has no MC error of its own
                        its_bins = int(number) if number else slice(None)
                        factors[channel.name][channel.processes.index(process), its_bins] = factor
        backgrounds[channel.name] = yields.parts[1, bins]  # the samples that carry the bins' factors
    return FirstFit(dict(zip(model.names, yields.values.tolist(), strict=True)), factors, backgrounds)


def free_factor_settings(free: Sequence[Floating], channels: Sequence[ChannelEffects], fit: FirstFit) -> list[Setting]:
    """Return the start and the range of each free factor, as entries of the workspace's measurement."""
    ranges = {factor.name: factor.bounds for factor in free}
    fitted = {name: fit.values.get(name, 1.0) for name in ranges}
    overwhelming = {name: _overwhelming_factor(name, free, channels) for name in ranges}
    # Other programs' fits get lost on the way from a nominal yield that is nowhere near the data.
    starts_at_fit = any(fitted[name] > FAR_ABOVE or overwhelming[name] < FAR_BELOW for name in ranges)
    settings = []
    for name, bounds in ranges.items():
        start = fitted[name] if starts_at_fit and fitted[name] > 0 else 1.0
        if bounds is None:
            reach = max(1.0, fitted[name], overwhelming[name])
            bounds = (0.0, 10.0 ** math.ceil(math.log10(HEADROOM * reach)))
        settings.append({"name": name, "inits": [start], "bounds": [list(bounds)]})
    return settings


def _overwhelming_factor(name: str, free: Sequence[Floating], channels: Sequence[ChannelEffects]) -> float:
    """The lowest factor at which the processes that it scales outweigh the data of some bin."""
    entries = [entry for entry in free if entry.name == name]
    factors = []
    for channel in channels:
        is_scaled = np.zeros(channel.yields.shape, bool)
        for entry in entries:
            if entry.applies_in(channel.name):
                its_bins = slice(None) if entry.bin is None else entry.bin
                is_scaled[np.isin(channel.processes, entry.processes), its_bins] = True
        scaled = np.abs((is_scaled * channel.yields).sum(axis=0))
        factors += (many_more_than(channel.counts[scaled > 0]) / scaled[scaled > 0]).tolist()
    return min(factors, default=1.0)


def mc_error_settings(channels: Sequence[ChannelEffects], fit: FirstFit) -> list[Setting]:
    """Return the relative MC error of each bin's fitted background, as entries of the workspace's measurement.

    A process's MC error grows with its normalisation. HistFactory keeps a bin's relative error fixed, so it is taken
    where the fit ends: sqrt(sum over processes of factor^2 x variance) / fitted background.
    """
    settings = []
    for channel in channels:
        is_background = ~channel.is_signal
        variance = (fit.factors[channel.name] ** 2 * channel.variances)[is_background].sum(axis=0)
        nominal_variance = (_predicted_factors(channel) ** 2 * channel.variances)[is_background].sum(axis=0)
        background = fit.backgrounds[channel.name]
        has_factor = (channel.background > 0) & (nominal_variance > 0)
        if not has_factor.any():
            continue
        widths = np.ones(len(background))  # pyhf wants one even where it holds the factor at 1
        widths[has_factor] = np.sqrt(nominal_variance[has_factor]) / channel.background[has_factor]
        # Where the fit leaves no background, the nominal error is the only one there is.
        remains = has_factor & (background > 1e-6 * channel.background) & (variance > 1e-12 * nominal_variance)
        widths[remains] = np.sqrt(variance[remains]) / background[remains]
        settings.append({"name": staterror_name(channel.name), "sigmas": widths.tolist()})
    return settings
