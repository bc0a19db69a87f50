"""What `build_workspace` refuses, by name."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError, suggestion
from analysis.inference.models.spec import require_distinct
from analysis.inference.models.templates import ChannelTemplates, Floating, Rate


def check_names(
    channels: Sequence[ChannelTemplates],
    processes: Sequence[str],
    signals: Sequence[str],
    rates: Sequence[Rate],
    floating: Sequence[Floating],
    own_parameters: Sequence[str],
) -> None:
    """Every name is known, and no two things share one."""
    channel_names = [channel.name for channel in channels]
    require_distinct(channel_names, "channels")
    require_distinct(processes, "processes")
    floated = dict.fromkeys(process for each in floating for process in each.processes)
    require_distinct([*signals, *floated], "signals and floating processes")
    if not signals:
        raise AnalysisError("there is no signal: name at least one process as a signal")
    _require_known([*signals, *floated], processes, "signals and floating processes")
    factors: list[Rate | Floating] = [*rates, *floating]
    for each in factors:
        _require_known(each.processes, processes, f"the processes of {each.name!r}")
        _require_known(each.channels or (), channel_names, f"the channels of {each.name!r}")
    for rate in rates:
        if not (0 < rate.down < math.inf and 0 < rate.up < math.inf):
            raise AnalysisError(f"uncertainty {rate.name!r}: the factors {rate.down} and {rate.up} must be positive")
    uncertainties = {rate.name for rate in rates}.union(*(channel.shapes for channel in channels))
    own = [*own_parameters, *{each.name for each in floating}]
    require_distinct(own, "the fit's own parameters")
    for name in sorted(uncertainties.intersection(own)):
        raise AnalysisError(f"uncertainty {name!r}: the fit has a parameter of its own by that name; choose another")


def _require_known(names: Sequence[str], known: Sequence[str], what: str) -> None:
    for name in names:
        if name not in known:
            raise AnalysisError(f"{what}: {name!r} is unknown{suggestion(name, known)}")


def check_arrays(channel: ChannelTemplates, processes: int) -> None:
    """All arrays of a channel are finite and of one shape."""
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
