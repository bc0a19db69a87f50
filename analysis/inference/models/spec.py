"""The parts of a pyhf JSON workspace, checked for form and turned into arrays."""

import contextlib
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError
from analysis.support.garbage_collector import without_collection

Workspace = dict[str, Any]
MAX_FACTOR = 1e30  # of a normsys; its fifth power is still a float
FREE_FACTOR = (0.0, 0.0)  # in place of (lo, hi), it says that the parameter itself is the factor
PER_BIN = ("staterror", "shapesys", "shapefactor")
SUBTRACTED = "/minus "  # the sample "Fakes/minus TT" is a part of the process "Fakes"
MODIFIERS = ("normfactor", "normsys", "histosys", "lumi", *PER_BIN)


def process_of(sample: str) -> str:
    """Return the name of the process towards whose yields a sample of this name counts."""
    return sample.partition(SUBTRACTED)[0]


@dataclass(eq=False)
class SampleSpec:
    """One sample of one channel, with its modifiers sorted by how they act.

    Attributes:
        name: The sample's name.
        where: Its channel and name, as words for a message.
        nominal: Its yield in each bin.
        factors: By parameter, the (lo, hi) of a normsys, or `FREE_FACTOR` where the parameter itself is the factor.
        shapes: By parameter, the data of a histosys. They are large, so `variations` converts them only when asked.
        per_bin: By modifier, the absolute uncertainty of each bin, which is 0 for a shapefactor.
    """

    name: str
    where: str
    nominal: NDArray
    factors: dict[str, tuple[float, float]] = field(default_factory=dict)
    shapes: dict[str, dict[str, Any]] = field(default_factory=dict)
    per_bin: dict[str, NDArray] = field(default_factory=dict)

    @property
    def variance(self) -> NDArray:
        """The variance of each bin, from all uncertainties of single bins."""
        variance = np.zeros_like(self.nominal)
        for errors in self.per_bin.values():
            variance += errors**2
        return variance

    def variations(self) -> NDArray:
        """Return the yields at -1 and at +1 sigma of each shape, as (shapes, 2, bins)."""
        bins = len(self.nominal)
        with contextlib.suppress(KeyError, TypeError, ValueError, OverflowError):
            array = np.array([(data["lo_data"], data["hi_data"]) for data in self.shapes.values()], dtype=float)
            if array.shape == (len(self.shapes), 2, bins) and np.isfinite(array).all():
                return array
        # One at a time is slower, but says what is wrong and where.
        sides = []
        for name, data in self.shapes.items():
            where = f"{self.where}, histosys {name!r}"
            sides += [numbers(data, "lo_data", where, bins), numbers(data, "hi_data", where, bins)]
        return np.array(sides).reshape(-1, 2, bins)


@dataclass(eq=False)
class ChannelSpec:
    """The samples of one channel, and its observed counts."""

    name: str
    samples: list[SampleSpec]
    counts: NDArray


@dataclass
class Spec:
    """A whole workspace.

    Attributes:
        channels: In the workspace's order.
        kinds: The type of modifier of each parameter. A histosys counts as a normsys, as they may share one.
        poi: The name of the parameter of interest.
        settings: By parameter, its entry in the measurement.
    """

    channels: list[ChannelSpec]
    kinds: dict[str, str]
    poi: str
    settings: dict[str, dict[str, Any]]


@without_collection()
def read_spec(workspace: Workspace) -> Spec:
    """Return the checked parts of a workspace. Like pyhf, this takes the first measurement."""
    _check_version(workspace)
    observations = _by_name(workspace, "observations", "the workspace")
    kinds: dict[str, str] = {}
    channels = []
    for channel in _by_name(workspace, "channels", "the workspace").values():
        channels.append(_read_channel(channel, observations, kinds))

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


def _check_version(workspace: Workspace) -> None:
    if isinstance(workspace, dict) and "patches" in workspace:
        raise AnalysisError(
            "this is a patchset, which holds signals for a background-only workspace: give that workspace, with this "
            "file as --patchset to ComputePatchsetLimits, or both to patchset_limits"
        )
    version = entry(workspace, "version", str, "the workspace")
    if version != "1.0.0":
        raise AnalysisError(f"the workspace has version {version!r}; only 1.0.0 can be read")


def _read_channel(channel: dict[str, Any], observations: dict[str, Any], kinds: dict[str, str]) -> ChannelSpec:
    """Return one channel, and add its parameters to `kinds`."""
    name = channel["name"]
    where = f"channel {name!r}"
    if name not in observations:
        raise AnalysisError(f"{where} has no entry in 'observations'")
    counts = numbers(observations[name], "data", f"the observation of {where}")
    if counts.min() < 0:
        raise AnalysisError(f"{where}, bin {counts.argmin()}: the observed count {counts.min():g} is negative")
    samples = []
    for sample_name, entries in _by_name(channel, "samples", where).items():
        place = f"{where}, sample {sample_name!r}"
        sample = SampleSpec(sample_name, place, numbers(entries, "data", place, len(counts)))
        for modifier in entry(entries, "modifiers", list, place):
            _add_modifier(sample, modifier, kinds)
        samples.append(sample)
    if not samples:
        raise AnalysisError(f"{where} has no samples")
    return ChannelSpec(name, samples, counts)


def _add_modifier(sample: SampleSpec, modifier: dict[str, Any], kinds: dict[str, str]) -> None:
    """Add a modifier to its sample, and its parameter to `kinds`."""
    name = entry(modifier, "name", str, sample.where)
    kind = entry(modifier, "type", str, sample.where)
    where = f"{sample.where}, {kind} {name!r}"
    if kind not in MODIFIERS:
        raise AnalysisError(f"{where}: this type of modifier is not supported; known are {', '.join(MODIFIERS)}")
    family = "normsys" if kind == "histosys" else kind
    is_taken = kind == "shapesys" and name in kinds  # a shapesys belongs to one sample
    if is_taken or kinds.setdefault(name, family) != family:
        raise AnalysisError(f"{where}: the name is taken by a {kinds[name]}, and the two cannot share a parameter")

    bins = len(sample.nominal)
    if kind == "histosys":
        _require_new(name, sample.shapes, where)
        sample.shapes[name] = entry(modifier, "data", dict, where)
    elif kind in PER_BIN:
        _require_new(name, sample.per_bin, where)
        sample.per_bin[name] = np.zeros(bins) if kind == "shapefactor" else numbers(modifier, "data", where, bins)
    else:
        _require_new(name, sample.factors, where)
        sample.factors[name] = _lo_and_hi(modifier, where) if kind == "normsys" else FREE_FACTOR


def _require_new(name: str, modifiers: Container[str], where: str) -> None:
    if name in modifiers:
        raise AnalysisError(f"{where}: the modifier is listed twice")


def _lo_and_hi(modifier: dict[str, Any], where: str) -> tuple[float, float]:
    data = entry(modifier, "data", dict, where)
    lo = entry(data, "lo", (int, float), where)
    hi = entry(data, "hi", (int, float), where)
    if not (0 < lo < MAX_FACTOR and 0 < hi < MAX_FACTOR):
        raise AnalysisError(
            f"{where}: in every bin, lo = {lo} and hi = {hi} must be factors above 0 and below {MAX_FACTOR:g}"
        )
    return lo, hi


def entry(parent: Any, key: str, kind: type | tuple[type, ...], where: str) -> Any:
    """Return `parent[key]`, or raise an error that names `where` unless it is there and of that `kind`."""
    value = parent.get(key) if isinstance(parent, dict) else None
    if not isinstance(value, kind):
        raise AnalysisError(f"{where}: {key!r} is missing or of the wrong type for a pyhf workspace")
    return value


def numbers(parent: Any, key: str, where: str, size: int | None = None) -> NDArray:
    """Return the list `parent[key]` as an array of finite numbers: `size` of them, or else at least one."""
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
    """Raise an error about `what` if a name occurs twice."""
    for name, count in Counter(names).items():
        if count > 1:
            raise AnalysisError(f"{what}: the name {name!r} is used {count} times")


def _by_name(parent: Any, key: str, where: str) -> dict[str, dict[str, Any]]:
    """Return the items of the list `parent[key]` by their names."""
    items = entry(parent, key, list, where)
    names = [entry(item, "name", str, f"{where}, {key!r}") for item in items]
    require_distinct(names, f"{where}, {key!r}")
    return dict(zip(names, items, strict=True))
