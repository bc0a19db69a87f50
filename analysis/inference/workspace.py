"""From histograms to a pyhf workspace."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError, suggestion
from analysis.inference.mc_statistics import SIGNAL_MC_ERROR, signal_rate_error
from analysis.inference.spec import Workspace, require_distinct
from analysis.inference.templates import ChannelTemplates, Rate
from analysis.inference.variations import fit_variations

POI = "mu"
FLOATING_BOUNDS = (0.0, 100.0)


@dataclass(frozen=True)
class BuiltWorkspace:
    workspace: Workspace
    added_yield: dict[str, float]  # by setting each process's negative bins to zero


def build_workspace(
    channels: Sequence[ChannelTemplates],
    processes: Sequence[str],
    signals: Sequence[str],
    rates: Sequence[Rate] = (),
    floating: Sequence[str] = (),
    mc_statistics: bool = True,
    smooth_shapes: bool = True,
) -> BuiltWorkspace:
    """Write histograms as a pyhf workspace. What is empty in a channel is left out of it.

    Args:
        channels: The templates of each channel.
        processes: The names of the templates' rows.
        signals: The processes that `mu` scales.
        rates: The uncertainties of normalisations.
        floating: The processes with a free normalisation, `mu_PROCESS`.
        mc_statistics: Whether the fit knows that the simulation is finite. Each bin's background then has a factor
            of its own, and the signal has one for its rate.
        smooth_shapes: Whether to remove the simulation's noise from the shape variations.
    """
    _check_names(channels, processes, signals, rates, floating)
    is_signal = np.array([process in signals for process in processes])
    free_factors = dict.fromkeys(signals, POI) | {process: f"{POI}_{process}" for process in floating}
    for channel in channels:
        _check_arrays(channel, len(processes))
    if mc_statistics:
        rates = [*rates, _signal_mc_rate(channels, signals, is_signal)]
    specs: list[dict[str, Any]] = []
    observations, bound, added = [], math.inf, np.zeros(len(processes))
    for channel in channels:
        yields = np.maximum(channel.yields, 0.0, dtype=float)
        added += (yields - channel.yields).sum(axis=1)
        background = yields[~is_signal].sum(axis=0)
        counts = _counts(channel, background)
        if not yields.any():
            continue
        # The factor leaves the signal alone, or the background's error would grow with mu.
        has_error = np.outer(~is_signal, background > 0) & mc_statistics
        errors = np.where(has_error, np.sqrt(channel.variances, dtype=float), 0.0)
        shapes = fit_variations(channel, is_signal, smooth_shapes)
        varies = {
            name: (down != yields).any(axis=1) | (up != yields).any(axis=1) for name, (down, up) in shapes.items()
        }
        factors = [_rate_factors(rates, process, channel.name) for process in processes]
        samples = []
        for row in np.any([yields.any(axis=1), errors.any(axis=1), *varies.values()], axis=0).nonzero()[0]:
            process = processes[row]
            modifiers = [_modifier(free_factors[process], "normfactor", None)] if process in free_factors else []
            modifiers += [_modifier(name, "normsys", {"lo": lo, "hi": hi}) for name, (lo, hi) in factors[row].items()]
            modifiers += [
                _modifier(name, "histosys", {"lo_data": down[row].tolist(), "hi_data": up[row].tolist()})
                for name, (down, up) in shapes.items()
                if varies[name][row]
            ]
            if mc_statistics and not is_signal[row]:
                modifiers.append(_modifier(_staterror_name(channel.name), "staterror", errors[row].tolist()))
            samples.append({"name": process, "data": yields[row].tolist(), "modifiers": modifiers})
        specs.append({"name": channel.name, "samples": samples})
        observations.append({"name": channel.name, "data": counts.tolist()})
        bound = min(bound, _excluded_mu(yields, counts, is_signal, factors, shapes))
    if math.isinf(bound):
        raise AnalysisError(f"there is no signal: {', '.join(map(repr, signals))} has no positive yield in any bin")

    present = {sample["name"] for spec in specs for sample in spec["samples"]}
    parameters = [{"name": POI, "inits": [1.0], "bounds": [[0.0, 10.0 ** max(1, math.ceil(math.log10(2 * bound)))]]}]
    parameters += [
        {"name": free_factors[process], "inits": [1.0], "bounds": [list(FLOATING_BOUNDS)]}
        for process in floating
        if process in present
    ]
    measurement = {"name": "measurement", "config": {"poi": POI, "parameters": parameters}}
    workspace = {"channels": specs, "observations": observations, "measurements": [measurement], "version": "1.0.0"}
    return BuiltWorkspace(workspace, dict(zip(processes, added.tolist(), strict=True)))


def _modifier(name: str, kind: str, data: Any) -> dict[str, Any]:
    return {"name": name, "type": kind, "data": data}


def _staterror_name(channel: str) -> str:
    return f"staterror_{channel}".replace("/", "_")  # pyhf cuts a staterror's name at a slash, and then cannot find it


def _signal_mc_rate(channels: Sequence[ChannelTemplates], signals: Sequence[str], is_signal: NDArray) -> Rate:
    yields = np.maximum(np.hstack([channel.yields for channel in channels]), 0.0)
    variances = np.hstack([channel.variances for channel in channels])
    signal, signal_variance = yields[is_signal].sum(axis=0), variances[is_signal].sum(axis=0)
    background_variance = (yields + variances)[~is_signal].sum(axis=0)
    factor = 1 + signal_rate_error(signal, signal_variance, background_variance) if signal.any() else 1.0
    return Rate(SIGNAL_MC_ERROR, 1 / factor, factor, signals)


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


def _rate_factors(rates: Sequence[Rate], process: str, channel: str) -> dict[str, tuple[float, float]]:
    factors: dict[str, tuple[float, float]] = {}
    for rate in rates:
        if process in rate.processes and (rate.channels is None or channel in rate.channels):
            down, up = factors.get(rate.name, (1.0, 1.0))
            factors[rate.name] = (down * float(rate.down), up * float(rate.up))
    return {name: pair for name, pair in factors.items() if pair != (1.0, 1.0)}


def _excluded_mu(
    yields: NDArray,
    counts: NDArray,
    is_signal: NDArray,
    factors: list[dict[str, tuple[float, float]]],
    shapes: dict[str, tuple[NDArray, NDArray]],
) -> float:
    """A mu above the +2 sigma limit, without a fit: the signal alone overfills a bin, even pulled down by 4 sigma."""
    filled = yields[is_signal].any(axis=0)
    if not filled.any():
        return math.inf
    signal = yields[is_signal].sum(axis=0)[filled]
    rate_variance = max(
        sum(math.log(min(*pair, 1)) ** 2 for pair in factors[row].values()) for row in is_signal.nonzero()[0]
    )
    linear_variance = np.zeros_like(signal)
    for down, up in shapes.values():
        linear_variance += (np.minimum(down, up)[is_signal].sum(axis=0)[filled] / signal - 1) ** 2
    lowest = signal * math.exp(-4 * math.sqrt(rate_variance)) * np.maximum(1 - 4 * np.sqrt(linear_variance), 0.01)
    events = np.maximum(counts, yields[~is_signal].sum(axis=0))[filled]
    return float(((events + 4 * np.sqrt(events) + 8) / lowest).min())


def _check_names(
    channels: Sequence[ChannelTemplates],
    processes: Sequence[str],
    signals: Sequence[str],
    rates: Sequence[Rate],
    floating: Sequence[str],
) -> None:
    channel_names = [channel.name for channel in channels]
    require_distinct(channel_names, "channels")
    require_distinct(processes, "processes")
    require_distinct([*signals, *floating], "signals and floating processes")
    if not signals:
        raise AnalysisError("there is no signal: name at least one process as a signal")
    _require_known([*signals, *floating], processes, "signals and floating processes")
    for rate in rates:
        _require_known(rate.processes, processes, f"the processes of uncertainty {rate.name!r}")
        _require_known(rate.channels or (), channel_names, f"the channels of uncertainty {rate.name!r}")
        if not (0 < rate.down < math.inf and 0 < rate.up < math.inf):
            raise AnalysisError(f"uncertainty {rate.name!r}: the factors {rate.down} and {rate.up} must be positive")
    uncertainties = {rate.name for rate in rates}.union(*(channel.shapes for channel in channels))
    own = [POI, SIGNAL_MC_ERROR, *(f"{POI}_{process}" for process in floating), *map(_staterror_name, channel_names)]
    require_distinct(own, "the fit's own parameters")
    for name in sorted(uncertainties.intersection(own)):
        raise AnalysisError(f"uncertainty {name!r}: the fit has a parameter of its own by that name; choose another")


def _require_known(names: Sequence[str], known: Sequence[str], what: str) -> None:
    for name in names:
        if name not in known:
            raise AnalysisError(f"{what}: {name!r} is unknown{suggestion(name, known)}")


def _check_arrays(channel: ChannelTemplates, processes: int) -> None:
    bins = np.shape(channel.yields)[-1]
    table = (processes, bins)
    arrays = {"yields": (channel.yields, table), "variances": (channel.variances, table)}
    for name, shape in channel.shapes.items():
        arrays |= {f"{part} of shape {name!r}": (values, table) for part, values in vars(shape).items()}
    for what, (values, size) in arrays.items():
        _check_array(values, size, f"channel {channel.name!r}: {what}")
    if channel.data is not None:
        _check_array(channel.data, (bins,), f"channel {channel.name!r}: data")
    if channel.positions is not None and channel.shapes:
        _check_array(channel.positions, (bins, channel.positions.shape[-1]), f"channel {channel.name!r}: positions")
    if np.any(np.less(channel.variances, 0)):
        raise AnalysisError(f"channel {channel.name!r}: a variance is negative")


def _check_array(values: NDArray, size: tuple[int, ...], what: str) -> None:
    if np.shape(values) != size or not np.isfinite(values).all():
        raise AnalysisError(f"{what} must be finite numbers in an array of shape {size} (found {np.shape(values)})")
