"""Start values, bounds and constraints: pyhf's defaults, then the measurement's settings.

Parameters travel as tables with one column each, and the fields of `model.Parameters` as rows.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError
from analysis.inference.engine.model import Parameters
from analysis.inference.models.spec import PER_BIN, ChannelSpec, Spec, entry, numbers

FIXED_AT_ONE = np.array([[1.0], [1.0], [1.0], [1.0], [0.0], [0.0]])
_DEFAULTS = {
    "normsys": (0, -5, 5, 0, 1, 0),
    "normfactor": (1, 0, 10, 1, 0, 0),
    "lumi": (1, 0, 10, 1, 0, 0),
    "shapefactor": (1, 0, 10, 1, 0, 0),
    "staterror": (1, 1e-10, 10, 1, 0, 0),
    "shapesys": (1, 1e-10, 10, 1, 0, 0),
}
_CONSTRAINT_SETTINGS = {
    "normsys": {"auxdata"},
    "lumi": {"auxdata", "sigmas"},
    "staterror": {"auxdata", "sigmas"},
    "shapesys": {"auxdata", "factors"},
}


def scalar_parameters(spec: Spec) -> tuple[list[str], NDArray]:
    names = [name for name, kind in spec.kinds.items() if kind not in PER_BIN]
    table = np.array([_DEFAULTS[spec.kinds[name]] for name in names], dtype=float).T
    for index, name in enumerate(names):
        kind, settings = spec.kinds[name], spec.settings.get(name, {})
        if kind == "lumi" and not {"inits", "bounds", "auxdata", "sigmas"} <= settings.keys():
            raise AnalysisError(f"the measurement must give 'inits', 'bounds', 'auxdata' and 'sigmas' for {name!r}")
        if name == spec.poi:
            if settings.get("fixed"):
                raise AnalysisError(f"the parameter of interest {name!r} is fixed in the measurement")
            table[:3, index] = 0, 0, np.inf  # q-tilde bounds it at zero, and no result may depend on an upper bound
        elif settings:
            _configure(table[:, index : index + 1], np.array([False]), name, spec)
    return names, table


def per_bin_parameters(spec: Spec) -> dict[str, dict[str, NDArray]]:
    """For each per-bin modifier, its table in each channel that has it."""
    users: dict[str, list[ChannelSpec]] = {}
    for channel in sorted(spec.channels, key=lambda channel: channel.name):  # pyhf's order of parameters
        for name in dict.fromkeys(name for sample in channel.samples for name in sample.per_bin):
            users.setdefault(name, []).append(channel)
    tables = {}
    for name, channels in users.items():
        kind, sizes = spec.kinds[name], [len(channel.counts) for channel in channels]
        shared = kind == "shapefactor"  # a staterror of one name in two channels has separate parameters
        if shared and len(set(sizes)) > 1:
            raise AnalysisError(f"shapefactor {name!r} is shared by channels with different numbers of bins")
        table = np.array(_DEFAULTS[kind], dtype=float)[:, None].repeat(sizes[0] if shared else sum(sizes), axis=1)
        fixed = np.zeros(table.shape[1], dtype=bool)
        if not shared:
            variance = np.concatenate([_relative_variance(channel, name, kind) for channel in channels])
            fixed, parameters = variance == 0, Parameters(*table)
            (parameters.precision if kind == "staterror" else parameters.events)[:] = 1 / (variance + fixed)
        _configure(table, fixed, name, spec)
        if kind != "staterror" and Parameters(*table).lower.min() < 0:
            raise AnalysisError(f"{kind} {name!r}: a negative lower bound is not supported")
        parts = [table] * len(sizes) if shared else np.split(table, np.cumsum(sizes[:-1], dtype=int), axis=1)
        tables[name] = {channel.name: part for channel, part in zip(channels, parts, strict=True)}
    return tables


def _relative_variance(channel: ChannelSpec, name: str, kind: str) -> NDArray:
    """Relative to the sum of all samples that carry the modifier, signal included."""
    samples = [sample for sample in channel.samples if name in sample.per_bin]
    errors = np.array([sample.per_bin[name] for sample in samples])
    total = np.array([sample.nominal for sample in samples]).sum(axis=0)
    if kind == "shapesys" and errors.min() < 0:
        raise AnalysisError(f"{samples[0].where}, bin {errors.argmin()}: shapesys {name!r} is negative")
    variance = (errors**2).sum(axis=0)
    for index in ((total <= 0) & (variance > 0)).nonzero()[0]:
        sample = samples[np.abs(errors[:, index]).argmax()]
        raise AnalysisError(
            f"channel {channel.name!r}, bin {index}, sample {sample.name!r}: {kind} {name!r} puts an uncertainty of "
            f"{variance[index] ** 0.5:g} on a yield of {total[index]:g}, which no factor can express (pyhf would "
            "silently drop it); merge the bin with another"
        )
    return variance / np.where(total > 0, total, 1.0) ** 2


def _configure(table: NDArray, fixed: NDArray, name: str, spec: Spec) -> None:
    """Write the measurement's settings for one modifier into its table."""
    kind, settings, where = spec.kinds[name], spec.settings.get(name, {}), f"parameter {name!r} of the measurement"
    for key in sorted(settings.keys() - {"name", "inits", "bounds", "fixed"} - _CONSTRAINT_SETTINGS.get(kind, set())):
        raise AnalysisError(f"{where}: a {kind} has no setting {key!r}")
    start, lower, upper, centre, precision, events = table
    given = {
        key: numbers(settings, key, where, len(start))
        for key in ("inits", "auxdata", "sigmas", "factors")
        if key in settings
    }
    if any(given[key].min() <= 0 for key in ("sigmas", "factors") if key in given):
        raise AnalysisError(f"{where}: 'sigmas' and 'factors' must be positive")
    start[:] = given.get("inits", start)
    if "bounds" in settings:
        lower[:], upper[:] = _bounds(settings, where, len(start))
    if "sigmas" in given:
        precision[:] = given["sigmas"] ** -2.0
    if kind == "shapesys":
        centre[:] = given.get("auxdata", events)
        events[:] = given.get("factors", events)
        centre /= events
        if centre.min() < 0:
            raise AnalysisError(f"{where}: 'auxdata' is a count and cannot be negative")
    else:
        centre[:] = given.get("auxdata", centre)
    if "fixed" in settings:
        fixed[:] = entry(settings, "fixed", bool, where)
    if ((start < lower) | (start > upper)).any():
        raise AnalysisError(f"{where}: the initial value lies outside the bounds")
    fixed |= lower == upper
    lower[fixed] = upper[fixed] = start[fixed]
    precision[fixed] = events[fixed] = 0


def _bounds(settings: dict[str, Any], where: str, size: int) -> NDArray:
    pairs = entry(settings, "bounds", list, where)
    if len(pairs) != size:
        raise AnalysisError(f"{where}: 'bounds' has {len(pairs)} pairs, not {size}")
    return np.array([numbers({"bounds": pair}, "bounds", where, 2) for pair in pairs]).T
