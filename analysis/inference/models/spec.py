"""The parts of a pyhf JSON workspace, checked for form and turned into arrays."""

import contextlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError
from analysis.support.garbage_collector import without_collection

Workspace = dict[str, Any]
MAX_FACTOR = 1e30  # of a normsys; its fifth power is still a float
PER_BIN = ("staterror", "shapesys", "shapefactor")
SUBTRACTED = "/minus "  # the sample "Fakes/minus TT" is a part of the process "Fakes"
MODIFIERS = ("normfactor", "normsys", "histosys", "lumi", *PER_BIN)


def process_of(sample: str) -> str:
    """Return the name of the process towards whose yields a sample of this name counts."""
    return sample.partition(SUBTRACTED)[0]


@dataclass(eq=False)
class SampleSpec:
    name: str
    where: str
    nominal: NDArray
    factors: dict[str, tuple[float, float]] = field(default_factory=dict)  # normsys (lo, hi); else (0, 0)
    shapes: dict[str, dict[str, Any]] = field(default_factory=dict)  # histosys data; large, so converted later
    per_bin: dict[str, NDArray] = field(default_factory=dict)  # absolute uncertainties; 0 for a shapefactor

    @property
    def variance(self) -> NDArray:
        """From all its uncertainties of single bins."""
        return sum((errors**2 for errors in self.per_bin.values()), np.zeros_like(self.nominal))

    def variations(self) -> NDArray:
        """The yields at -1 and at +1 sigma: (shapes, 2, bins)."""
        size, sides = len(self.nominal), ("lo_data", "hi_data")
        with contextlib.suppress(KeyError, TypeError, ValueError, OverflowError):
            array = np.array([[data[side] for side in sides] for data in self.shapes.values()], dtype=float)
            if array.shape == (len(self.shapes), 2, size) and np.isfinite(array).all():
                return array
        # One at a time is slower, but says what is wrong and where.
        return np.array(
            [
                numbers(data, side, f"{self.where}, histosys {name!r}", size)
                for name, data in self.shapes.items()
                for side in sides
            ]
        ).reshape(-1, 2, size)


@dataclass(eq=False)
class ChannelSpec:
    name: str
    samples: list[SampleSpec]
    counts: NDArray


@dataclass
class Spec:
    channels: list[ChannelSpec]
    kinds: dict[str, str]  # each parameter's modifier type; a histosys counts as a normsys, as they may share one
    poi: str
    settings: dict[str, dict[str, Any]]


@without_collection()
def read_spec(workspace: Workspace) -> Spec:
    """Like pyhf, this takes the first measurement."""
    if isinstance(workspace, dict) and "patches" in workspace:
        raise AnalysisError(
            "this is a patchset, which holds signals for a background-only workspace: give that workspace, with this "
            "file as --patchset to ComputePatchsetLimits, or both to patchset_limits"
        )
    if entry(workspace, "version", str, "the workspace") != "1.0.0":
        raise AnalysisError(f"the workspace has version {workspace['version']!r}; only 1.0.0 can be read")
    observations = _by_name(workspace, "observations", "the workspace")
    kinds: dict[str, str] = {}
    channels = []
    for name, channel in _by_name(workspace, "channels", "the workspace").items():
        where = f"channel {name!r}"
        if name not in observations:
            raise AnalysisError(f"{where} has no entry in 'observations'")
        counts = numbers(observations[name], "data", f"the observation of {where}")
        if counts.min() < 0:
            raise AnalysisError(f"{where}, bin {counts.argmin()}: the observed count {counts.min():g} is negative")
        samples = [
            _sample(sample, where, len(counts), kinds) for sample in _by_name(channel, "samples", where).values()
        ]
        if not samples:
            raise AnalysisError(f"{where} has no samples")
        channels.append(ChannelSpec(name, samples, counts))
    measurements = entry(workspace, "measurements", list, "the workspace")
    if not measurements:
        raise AnalysisError("the workspace has no measurement")
    config = entry(measurements[0], "config", dict, "the measurement")
    poi = entry(config, "poi", str, "the measurement")
    if kinds.get(poi) != "normfactor":
        known = sorted(name for name, kind in kinds.items() if kind == "normfactor")
        raise AnalysisError(
            f"the parameter of interest {poi!r} is not a normfactor of any sample (normfactors: {known or 'none'}); "
            "a background-only workspace needs a signal from its patchset (ComputePatchsetLimits, or patchset_limits)"
        )
    return Spec(channels, kinds, poi, _by_name(config, "parameters", "the measurement"))


def _sample(spec: dict[str, Any], channel: str, bins: int, kinds: dict[str, str]) -> SampleSpec:
    where = f"{channel}, sample {spec['name']!r}"
    sample = SampleSpec(spec["name"], where, numbers(spec, "data", where, bins))
    for modifier in entry(spec, "modifiers", list, where):
        name, kind = entry(modifier, "name", str, where), entry(modifier, "type", str, where)
        here = f"{where}, {kind} {name!r}"
        if kind not in MODIFIERS:
            raise AnalysisError(f"{here}: this type of modifier is not supported; known are {', '.join(MODIFIERS)}")
        family = "normsys" if kind == "histosys" else kind
        if (kind == "shapesys" and name in kinds) or kinds.setdefault(name, family) != family:
            raise AnalysisError(f"{here}: the name is taken by a {kinds[name]}, and the two cannot share a parameter")
        if name in (sample.shapes if kind == "histosys" else sample.per_bin if kind in PER_BIN else sample.factors):
            raise AnalysisError(f"{here}: the modifier is listed twice")
        if kind == "histosys":
            sample.shapes[name] = entry(modifier, "data", dict, here)
        elif kind == "normsys":
            data = entry(modifier, "data", dict, here)
            lo, hi = entry(data, "lo", (int, float), here), entry(data, "hi", (int, float), here)
            if not (0 < lo < MAX_FACTOR and 0 < hi < MAX_FACTOR):
                raise AnalysisError(
                    f"{here}: in every bin, lo = {lo} and hi = {hi} must be factors above 0 and below {MAX_FACTOR:g}"
                )
            sample.factors[name] = (lo, hi)
        elif kind in PER_BIN:
            sample.per_bin[name] = np.zeros(bins) if kind == "shapefactor" else numbers(modifier, "data", here, bins)
        else:
            sample.factors[name] = (0.0, 0.0)
    return sample


def entry(parent: Any, key: str, kind: type | tuple[type, ...], where: str) -> Any:
    value = parent.get(key) if isinstance(parent, dict) else None
    if not isinstance(value, kind):
        raise AnalysisError(f"{where}: {key!r} is missing or of the wrong type for a pyhf workspace")
    return value


def numbers(parent: Any, key: str, where: str, size: int | None = None) -> NDArray:
    values = entry(parent, key, list, where)
    try:
        array = np.fromiter(values, float, len(values))
    except (TypeError, ValueError, OverflowError):
        raise AnalysisError(f"{where}: {key!r} must be a list of numbers") from None
    if not values or (size is not None and len(values) != size):
        raise AnalysisError(f"{where}: {key!r} has {len(values)} values, not {size or 'one or more'}")
    if not np.isfinite(array).all():
        raise AnalysisError(f"{where}: {key!r} is not a finite number in bin {np.isfinite(array).argmin()}")
    return array


def require_distinct(names: Iterable[str], what: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise AnalysisError(f"{what}: the name {name!r} is used {count} times")


def _by_name(parent: Any, key: str, where: str) -> dict[str, dict[str, Any]]:
    items = entry(parent, key, list, where)
    names = [entry(item, "name", str, f"{where}, {key!r}") for item in items]
    require_distinct(names, f"{where}, {key!r}")
    return dict(zip(names, items, strict=True))
