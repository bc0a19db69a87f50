"""From histograms to a pyhf workspace."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError
from analysis.garbage import without_collection
from analysis.inference.mc_statistics import SIGNAL_MC_ERROR, signal_rate_error
from analysis.inference.pruning import is_negligible
from analysis.inference.spec import Workspace
from analysis.inference.template_checks import check_arrays, check_names
from analysis.inference.templates import ChannelTemplates, Floating, Rate
from analysis.inference.variations import fit_variations

POI = "mu"


@dataclass(frozen=True)
class BuiltWorkspace:
    """A workspace, and what was done to the templates on the way.

    Attributes:
        workspace: In pyhf's JSON format.
        added_yield: For each process, what setting its negative bins to zero has added.
        pruned: For each uncertainty, and in each channel, the processes on which it was left out as negligible.
    """

    workspace: Workspace
    added_yield: dict[str, float]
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
    """Write histograms as a pyhf workspace. What is empty in a channel is left out of it.

    Args:
        channels: The templates of each channel.
        processes: The names of the templates' rows.
        signals: The processes that `mu` scales.
        rates: The uncertainties of normalisations.
        floating: Free normalisations. A process's name stands for a factor `mu_PROCESS` on it alone.
        mc_statistics: Whether the fit knows that the simulation is finite. Each bin's background then has a factor
            of its own, and the signal has one for its rate.
        smooth_shapes: Whether to remove the simulation's noise from the shape variations.
        prune: Leave an uncertainty out for a process in a channel if it moves the data by less than this many
            standard deviations, or the signal by less than this fraction.
        strengths: The parameter of each signal, in place of `mu`. The first is the parameter of interest.
    """
    free = [Floating(f"{POI}_{each}", [each]) if isinstance(each, str) else each for each in floating]
    strength_of = dict(strengths or {}) | {name: POI for name in signals if name not in (strengths or {})}
    scaled = {name: [signal for signal in signals if strength_of[signal] == name] for name in strength_of.values()}
    mc_errors = {name: SIGNAL_MC_ERROR if len(scaled) == 1 else f"{SIGNAL_MC_ERROR}_{name}" for name in scaled}
    staterrors = [_staterror_name(channel.name) for channel in channels]
    check_names(channels, processes, signals, rates, free, [*scaled, *mc_errors.values(), *staterrors])
    for channel in channels:
        check_arrays(channel, len(processes))
    is_signal = np.isin(list(processes), list(signals))
    if mc_statistics:
        rates = [
            *rates,
            *(_mc_rate(mc_errors[name], own, channels, processes, is_signal) for name, own in scaled.items()),
        ]
    factors = [*(Floating(name, own) for name, own in scaled.items()), *free]
    effects = [_Effects(channel, processes, is_signal, rates, smooth_shapes) for channel in channels]
    pruned: dict[str, dict[str, list[str]]] = {}
    for each in effects if prune else ():
        for name, process in each.prune(prune):
            pruned.setdefault(name, {}).setdefault(each.channel.name, []).append(process)
    filled = [each for each in effects if each.yields.any()]
    specs: list[dict[str, Any]] = [
        {"name": each.channel.name, "samples": each.samples(factors, mc_statistics)} for each in filled
    ]

    bounds: dict[str, tuple[float, float]] = {}
    for name, own in scaled.items():
        excluded = min((each.excluded_mu(np.isin(list(processes), own)) for each in filled), default=math.inf)
        if math.isinf(excluded):
            raise AnalysisError(f"there is no signal: {', '.join(map(repr, own))} has no positive yield in any bin")
        reach = 10.0 ** max(1, math.ceil(math.log10(2 * excluded)))
        bounds[name] = (-reach if bounds else 0.0, reach)  # a bound at zero on another strength would bias the first
    used = {each["name"] for spec in specs for sample in spec["samples"] for each in sample["modifiers"]}
    bounds |= {each.name: each.bounds for each in free if each.name in used}
    parameters = [{"name": name, "inits": [1.0], "bounds": [list(pair)]} for name, pair in bounds.items()]
    workspace = {
        "channels": specs,
        "observations": [{"name": each.channel.name, "data": each.counts.tolist()} for each in filled],
        "measurements": [{"name": "measurement", "config": {"poi": next(iter(scaled)), "parameters": parameters}}],
        "version": "1.0.0",
    }
    added = np.sum([(each.yields - each.channel.yields).sum(axis=1) for each in effects], axis=0)
    return BuiltWorkspace(workspace, dict(zip(processes, added.tolist(), strict=True)), pruned)


class _Effects:
    """One channel's yields as the fit takes them, and what each uncertainty does to each process."""

    def __init__(
        self,
        channel: ChannelTemplates,
        processes: Sequence[str],
        is_signal: NDArray,
        rates: Sequence[Rate],
        smooth: bool,
    ) -> None:
        self.channel, self.processes, self.is_signal = channel, list(processes), is_signal
        self.yields = np.maximum(channel.yields, 0.0, dtype=float)
        self.background = self.yields[~is_signal].sum(axis=0)
        self.counts = _counts(channel, self.background)
        self.rates: list[dict[str, tuple[float, float]]] = [{} for _ in processes]
        for rate in rates:
            if _applies(rate, channel) and (rate.down, rate.up) != (1, 1):
                for own in (self.rates[self.processes.index(process)] for process in set(rate.processes)):
                    down, up = own.get(rate.name, (1.0, 1.0))
                    own[rate.name] = (down * float(rate.down), up * float(rate.up))
        self.shapes = {name: np.array(sides) for name, sides in fit_variations(channel, is_signal, smooth).items()}

    def prune(self, threshold: float) -> Iterator[tuple[str, str]]:
        """Drop what is negligible, and give each such uncertainty with its process."""
        variance = self.background + np.asarray(self.channel.variances)[~self.is_signal].sum(axis=0)
        for name in dict.fromkeys([*(name for own in self.rates for name in own), *self.shapes]):
            factors = np.array([own.get(name, (1.0, 1.0)) for own in self.rates]).T[..., None]
            changes = factors * self.shapes.get(name, self.yields) - self.yields
            negligible = is_negligible(changes, self.yields, variance, self.is_signal, threshold)
            for row in np.flatnonzero(negligible & changes.any(axis=(0, 2))):
                self.rates[row].pop(name, None)
                if name in self.shapes:
                    self.shapes[name][:, row] = self.yields[row]
                yield name, self.processes[row]

    def samples(self, factors: Sequence[Floating], mc_statistics: bool) -> list[dict[str, Any]]:
        # The bins' factors leave the signal alone, or the background's error would grow with mu.
        has_error = np.outer(~self.is_signal, self.background > 0) & mc_statistics
        errors = np.where(has_error, np.sqrt(self.channel.variances, dtype=float), 0.0)
        varies = {name: (sides != self.yields).any(axis=(0, 2)) for name, sides in self.shapes.items()}
        factors, samples = [each for each in factors if _applies(each, self.channel)], []
        for row in np.flatnonzero(np.any([self.yields.any(axis=1), errors.any(axis=1), *varies.values()], axis=0)):
            process = self.processes[row]
            modifiers = [_modifier(each.name, "normfactor", None) for each in factors if process in each.processes]
            modifiers += [
                _modifier(name, "normsys", {"lo": lo, "hi": hi}) for name, (lo, hi) in self.rates[row].items()
            ]
            modifiers += [
                _modifier(name, "histosys", {"lo_data": down[row].tolist(), "hi_data": up[row].tolist()})
                for name, (down, up) in self.shapes.items()
                if varies[name][row]
            ]
            if mc_statistics and not self.is_signal[row]:
                modifiers.append(_modifier(_staterror_name(self.channel.name), "staterror", errors[row].tolist()))
            samples.append({"name": process, "data": self.yields[row].tolist(), "modifiers": modifiers})
        return samples

    def excluded_mu(self, rows: NDArray[np.bool_]) -> float:
        """A mu above the +2 sigma limit, without a fit: these signals overfill a bin, even pulled down by 4 sigma."""
        filled = self.yields[rows].any(axis=0)
        if not filled.any():
            return math.inf
        signal = self.yields[rows].sum(axis=0)[filled]
        rate_variance = max(
            sum(math.log(min(*pair, 1)) ** 2 for pair in self.rates[row].values()) for row in np.flatnonzero(rows)
        )
        linear_variance = np.zeros_like(signal)
        for sides in self.shapes.values():
            linear_variance += (sides.min(axis=0)[rows].sum(axis=0)[filled] / signal - 1) ** 2
        lowest = signal * math.exp(-4 * math.sqrt(rate_variance)) * np.maximum(1 - 4 * np.sqrt(linear_variance), 0.01)
        events = np.maximum(self.counts, self.background)[filled]
        return float(((events + 4 * np.sqrt(events) + 8) / lowest).min())


def _applies(parameter: Rate | Floating, channel: ChannelTemplates) -> bool:
    return parameter.channels is None or channel.name in parameter.channels


def _modifier(name: str, kind: str, data: Any) -> dict[str, Any]:
    return {"name": name, "type": kind, "data": data}


def _staterror_name(channel: str) -> str:
    return f"staterror_{channel}".replace("/", "_")  # pyhf cuts a staterror's name at a slash, and then cannot find it


def _mc_rate(
    name: str, own: Sequence[str], channels: Sequence[ChannelTemplates], processes: Sequence[str], is_signal: NDArray
) -> Rate:
    yields = np.maximum(np.hstack([channel.yields for channel in channels]), 0.0)
    variances, rows = np.hstack([channel.variances for channel in channels]), np.isin(list(processes), own)
    signal, background_variance = yields[rows].sum(axis=0), (yields + variances)[~is_signal].sum(axis=0)
    factor = 1 + signal_rate_error(signal, variances[rows].sum(axis=0), background_variance) if signal.any() else 1.0
    return Rate(name, 1 / factor, factor, own)


def _counts(channel: ChannelTemplates, background: NDArray) -> NDArray:
    if channel.data is None:
        return background
    counts = np.asarray(channel.data, dtype=float)
    for index in ((counts < 0) | ((counts > 0) & (background == 0))).nonzero()[0]:
        raise AnalysisError(
            f"channel {channel.name!r}, bin {index}: {counts[index]:g} events are observed where the background "
            f"is {background[index]:g}, which has no likelihood; use fewer bins or simulate more background"
        )
    return counts
