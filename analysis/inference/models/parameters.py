"""Start values, bounds and constraints: pyhf's defaults, then the measurement's settings.

Parameters travel as tables with one column each, and the fields of `model.Parameters` as rows.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError
from analysis.inference.engine.model import Parameters
from analysis.inference.models.spec import PER_BIN, ChannelSpec, Spec, entry, numbers

FIXED_AT_ONE = np.array([[1.0], [1.0], [1.0], [1.0], [0.0], [0.0], [0.0]])
# Its start and its bounds: q-tilde ends a signal strength at zero, and no result may depend on an upper bound.
SIGNAL_STRENGTH = (0.0, 0.0, np.inf)
_DEFAULTS = {  # start, lower, upper, centre, precision, events, skew
    "normsys": (0, -5, 5, 0, 1, 0, 0),
    "normfactor": (1, 0, 10, 1, 0, 0, 0),
    "lumi": (1, 0, 10, 1, 0, 0, 0),
    "shapefactor": (1, 0, 10, 1, 0, 0, 0),
    "staterror": (1, 1e-10, 10, 1, 0, 0, 0),
    "shapesys": (1, 1e-10, 10, 1, 0, 0, 0),
}
_COMMON_SETTINGS = {"name", "inits", "bounds", "fixed"}
_CONSTRAINT_SETTINGS = {
    "normsys": {"auxdata"},
    "lumi": {"auxdata", "sigmas"},
    "staterror": {"auxdata", "sigmas"},
    "shapesys": {"auxdata", "factors"},
}
_EXTENDED_SETTINGS = _CONSTRAINT_SETTINGS | {
    "normsys": {"auxdata", "constrained"},
    "normfactor": {"auxdata", "sigmas", "sigmas_up", "events"},
}
_POSITIVE_SETTINGS = ("sigmas", "factors", "sigmas_up", "events")


def scalar_parameters(spec: Spec) -> tuple[list[str], NDArray]:
    """Return the names and the table of all parameters that do not belong to single bins."""
    names = [name for name, kind in spec.kinds.items() if kind not in PER_BIN]
    table = np.array([_DEFAULTS[spec.kinds[name]] for name in names], dtype=float).T
    for index, name in enumerate(names):
        settings = spec.settings.get(name, {})
        if spec.kinds[name] == "lumi" and not {"inits", "bounds", "auxdata", "sigmas"} <= settings.keys():
            raise AnalysisError(f"the measurement must give 'inits', 'bounds', 'auxdata' and 'sigmas' for {name!r}")
        if name == spec.poi and settings.get("fixed"):
            raise AnalysisError(f"the parameter of interest {name!r} is fixed in the measurement")
        is_strength = name == spec.poi and spec.poi_is_strength
        if settings and (spec.is_extended or not is_strength):
            _configure(Parameters(*table[:, index : index + 1]), np.array([False]), name, spec)
        if is_strength:
            table[:3, index] = SIGNAL_STRENGTH
    return names, table


def per_bin_parameters(spec: Spec) -> dict[str, dict[str, NDArray]]:
    """Return the table of each per-bin modifier, by its name and then by the channels that have it."""
    channels_by_modifier: dict[str, list[ChannelSpec]] = {}
    for channel in sorted(spec.channels, key=lambda channel: channel.name):  # pyhf's order of parameters
        for sample in channel.samples:
            for name in sample.per_bin:
                channels = channels_by_modifier.setdefault(name, [])
                if channel not in channels:
                    channels.append(channel)
    tables = {}
    for name, channels in channels_by_modifier.items():
        if spec.kinds[name] == "shapefactor":
            parts = _shapefactor_tables(name, channels, spec)
        else:
            parts = _constrained_tables(name, channels, spec)
        if spec.kinds[name] != "staterror" and min(Parameters(*part).lower.min() for part in parts) < 0:
            raise AnalysisError(f"{spec.kinds[name]} {name!r}: a negative lower bound is not supported")
        tables[name] = {channel.name: part for channel, part in zip(channels, parts, strict=True)}
    return tables


def _default_table(kind: str, size: int) -> NDArray:
    return np.array(_DEFAULTS[kind], dtype=float)[:, None].repeat(size, axis=1)


def _shapefactor_tables(name: str, channels: list[ChannelSpec], spec: Spec) -> list[NDArray]:
    """Return the same table for each channel, as they share the parameters."""
    sizes = {len(channel.counts) for channel in channels}
    if len(sizes) > 1:
        raise AnalysisError(f"shapefactor {name!r} is shared by channels with different numbers of bins")
    (size,) = sizes
    table = _default_table("shapefactor", size)
    _configure(Parameters(*table), np.zeros(size, dtype=bool), name, spec)
    return [table] * len(channels)


def _constrained_tables(name: str, channels: list[ChannelSpec], spec: Spec) -> list[NDArray]:
    """Return a table for each channel of a staterror or a shapesys. Each channel has its separate parameters."""
    kind = spec.kinds[name]
    variance = np.concatenate([_relative_variance(channel, name, kind) for channel in channels])
    table = _default_table(kind, len(variance))
    parameters = Parameters(*table)
    fixed = variance == 0
    information = parameters.precision if kind == "staterror" else parameters.events
    information[:] = 1 / np.where(fixed, 1.0, variance)
    _configure(parameters, fixed, name, spec)
    ends = np.cumsum([len(channel.counts) for channel in channels])
    return np.split(table, ends[:-1], axis=1)


def _relative_variance(channel: ChannelSpec, name: str, kind: str) -> NDArray:
    """Return each bin's variance relative to the sum of all samples that carry the modifier, signal included."""
    samples = [sample for sample in channel.samples if name in sample.per_bin]
    errors = np.array([sample.per_bin[name] for sample in samples])
    total = np.array([sample.nominal for sample in samples]).sum(axis=0)
    if kind == "shapesys" and errors.min() < 0:
        raise AnalysisError(f"{samples[0].where}, bin {errors.argmin()}: shapesys {name!r} is negative")
    variance = (errors**2).sum(axis=0)
    has_only_an_error = (total <= 0) & (variance > 0)
    if has_only_an_error.any():
        index = has_only_an_error.argmax()
        sample = samples[np.abs(errors[:, index]).argmax()]
        raise AnalysisError(
            f"channel {channel.name!r}, bin {index}, sample {sample.name!r}: {kind} {name!r} puts an uncertainty of "
            f"{variance[index] ** 0.5:g} on a yield of {total[index]:g}, which no factor can express (pyhf would "
            "silently drop it); merge the bin with another"
        )
    return variance / np.where(total > 0, total, 1.0) ** 2


def _configure(parameters: Parameters, fixed: NDArray, name: str, spec: Spec) -> None:
    """Write the measurement's settings for one modifier into its parameters, and hold those that are `fixed`."""
    kind = spec.kinds[name]
    settings = spec.settings.get(name, {})
    where = f"parameter {name!r} of the measurement"
    allowed = _EXTENDED_SETTINGS if spec.is_extended else _CONSTRAINT_SETTINGS
    unknown = settings.keys() - _COMMON_SETTINGS - allowed.get(kind, set())
    if unknown:
        raise AnalysisError(f"{where}: a {kind} has no setting {min(unknown)!r}")
    start, lower, upper, centre, precision, events, _ = parameters
    given = {}
    for key in ("inits", "auxdata", *_POSITIVE_SETTINGS):
        if key in settings:
            given[key] = numbers(settings, key, where, len(start))
    for key in given.keys() & _POSITIVE_SETTINGS:
        if given[key].min() <= 0:
            raise AnalysisError(f"{where}: {key!r} must be positive")

    start[:] = given.get("inits", start)
    if "bounds" in settings:
        lower[:], upper[:] = _bounds(settings, where, len(start))
    if "sigmas" in given:
        precision[:] = given["sigmas"] ** -2.0
    if kind == "shapesys":  # its auxdata are counts, of which `factors` are expected
        centre[:] = given.get("auxdata", events)
        events[:] = given.get("factors", events)
        centre /= events
        if centre.min() < 0:
            raise AnalysisError(f"{where}: 'auxdata' is a count and cannot be negative")
    else:
        centre[:] = given.get("auxdata", centre)
    if kind == "normfactor":
        _constrain_factor(parameters, given, where)
    if "constrained" in settings and not entry(settings, "constrained", bool, where):
        precision[:] = 0

    if "fixed" in settings:
        fixed[:] = entry(settings, "fixed", bool, where)
    if ((start < lower) | (start > upper)).any():
        raise AnalysisError(f"{where}: the initial value lies outside the bounds")
    fixed |= lower == upper
    lower[fixed] = upper[fixed] = start[fixed]
    precision[fixed] = events[fixed] = 0


def _constrain_factor(parameters: Parameters, given: dict[str, NDArray], where: str) -> None:
    """Complete the Gaussian or the Poisson constraint that an extended workspace may put on a free factor."""
    if "events" in given:
        if "sigmas" in given:
            raise AnalysisError(f"{where}: give 'sigmas' for a Gaussian constraint or 'events' for a count, not both")
        if parameters.centre.min() < 0 or parameters.lower.min() < 0:
            raise AnalysisError(f"{where}: with 'events' it is a count, so 'auxdata' and 'bounds' cannot be negative")
        parameters.events[:] = given["events"]
    if "sigmas_up" in given:
        if "sigmas" not in given:
            raise AnalysisError(f"{where}: 'sigmas_up' needs 'sigmas', the width below the centre")
        down, up = given["sigmas"], given["sigmas_up"]
        parameters.precision[:] = ((up + down) / 2) ** -2.0
        parameters.skew[:] = (up - down) / (up + down)


def _bounds(settings: dict[str, Any], where: str, size: int) -> NDArray:
    """Return the lower and the upper bounds, as (2, size)."""
    pairs = entry(settings, "bounds", list, where)
    if len(pairs) != size:
        raise AnalysisError(f"{where}: 'bounds' has {len(pairs)} pairs, not {size}")
    return np.array([numbers({"bounds": pair}, "bounds", where, 2) for pair in pairs]).T
