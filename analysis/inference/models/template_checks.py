"""What `build_workspace` refuses, by name."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError, suggestion
from analysis.inference.models.spec import require_distinct
from analysis.inference.models.templates import ChannelTemplates, Floating, Rate, Scale


def check_names(
    channels: Sequence[ChannelTemplates],
    processes: Sequence[str],
    signals: Sequence[str],
    rates: Sequence[Rate],
    floating: Sequence[Floating],
    scales: Sequence[Scale],
    reserved: Sequence[str],
) -> None:
    """Raise unless every name is known and no two things share one. The fit itself uses the `reserved` names."""
    channel_names = [channel.name for channel in channels]
    require_distinct(channel_names, "channels")
    require_distinct(processes, "processes")
    floated: dict[str, None] = {}  # as an ordered set, since several factors may scale one process
    for free_factor in floating:
        floated |= dict.fromkeys(free_factor.processes)
    require_distinct([*signals, *floated], "signals and floating processes")
    if not signals:
        raise AnalysisError("there is no signal: name at least one process as a signal")
    _require_known([*signals, *floated], processes, "signals and floating processes")
    factors: list[Rate | Floating] = [*rates, *floating]
    for factor in factors:
        _require_known(factor.processes, processes, f"the processes of {factor.name!r}")
        _require_known(factor.channels or (), channel_names, f"the channels of {factor.name!r}")
    for scale in scales:
        _require_known(scale.processes, processes, f"the processes of the scale {scale.formula!r}")
    for rate in rates:
        if not (0 < rate.down < math.inf and 0 < rate.up < math.inf):
            raise AnalysisError(f"uncertainty {rate.name!r}: the factors {rate.down} and {rate.up} must be positive")

    uncertainties = {rate.name for rate in rates}
    for channel in channels:
        uncertainties.update(channel.shapes)
    taken = [*reserved, *{free_factor.name for free_factor in floating}]
    require_distinct(taken, "the fit's own parameters")
    clashes = uncertainties.intersection(taken)
    if clashes:
        name = min(clashes)
        raise AnalysisError(f"uncertainty {name!r}: the fit has a parameter of its own by that name; choose another")


def _require_known(names: Sequence[str], known: Sequence[str], what: str) -> None:
    for name in names:
        if name not in known:
            raise AnalysisError(f"{what}: {name!r} is unknown{suggestion(name, known)}")


def check_arrays(channel: ChannelTemplates, processes: int) -> None:
    """Raise unless all arrays of a channel are finite and of one shape."""
    bins = np.shape(channel.yields)[-1]
    table = (processes, bins)
    where = f"channel {channel.name!r}"
    _check_array(channel.yields, table, f"{where}: yields")
    _check_array(channel.variances, table, f"{where}: variances")
    for name, shape in channel.shapes.items():
        for part, values in vars(shape).items():
            _check_array(values, table, f"{where}: {part} of shape {name!r}")
    if channel.data is not None:
        _check_array(channel.data, (bins,), f"{where}: data")
    if channel.positions is not None and channel.shapes:
        _check_array(channel.positions, (bins, channel.positions.shape[-1]), f"{where}: positions")
    if np.any(np.less(channel.variances, 0)):
        raise AnalysisError(f"{where}: a variance is negative")


def _check_array(values: NDArray, size: tuple[int, ...], what: str) -> None:
    if np.shape(values) != size or not np.isfinite(values).all():
        raise AnalysisError(f"{what} must be finite numbers in an array of shape {size} (found {np.shape(values)})")
