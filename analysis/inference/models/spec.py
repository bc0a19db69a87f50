"""The parts of a JSON workspace, checked for form and turned into arrays.

A workspace is pyhf's, or has the `EXTENDED_VERSION` and then may hold formulas and the terms of Combine's likelihood.
"""

import contextlib
import itertools
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError
from analysis.inference.engine.formulas import Formula, parse_formula
from analysis.support.garbage_collector import without_collection

Workspace = dict[str, Any]
MAX_FACTOR = 1e30  # of a normsys; its fifth power is still a float
FREE_FACTOR = (0.0, 0.0)  # in place of (lo, hi), it says that the parameter itself is the factor
PER_BIN = ("staterror", "shapesys", "shapefactor")
SUBTRACTED = "/minus "  # the sample "Fakes/minus TT" is a part of the process "Fakes"
ONE_BIN = "/bin "  # and so is "Fakes/bin 3"
TERM = "/term "  # "ZH/term c**2" is a term of the polynomial of "ZH"
MODIFIERS = ("normfactor", "normsys", "histosys", "lumi", *PER_BIN)
PYHF_VERSION = "1.0.0"
EXTENDED_VERSION = "clusterbin-1"
MORPHS = ("shape", "shapeN")
EXTENDED_MODIFIERS = ("expression", "lnN", *MORPHS, "autoMCStats")
ALPHA_MODIFIERS = ("normsys", "histosys", "lnN", *MORPHS)  # those of one name share a parameter, of the kind "normsys"


def process_of(sample: str) -> str:
    """Return the name of the process towards whose yields a sample of this name counts."""
    return sample.partition(SUBTRACTED)[0].partition(ONE_BIN)[0].partition(TERM)[0]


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
        formulas: Its factors that are expressions.
        log_normals: By parameter, the (lo, hi) of a lnN.
        morph: "shape" or "shapeN" if its `shapes` are of that type, and not histosys.
        mc_statistics: The data of its autoMCStats, if it has one.
    """

    name: str
    where: str
    nominal: NDArray
    factors: dict[str, tuple[float, float]] = field(default_factory=dict)
    shapes: dict[str, dict[str, Any]] = field(default_factory=dict)
    per_bin: dict[str, NDArray] = field(default_factory=dict)
    formulas: list[Formula] = field(default_factory=list)
    log_normals: dict[str, tuple[float, float]] = field(default_factory=dict)
    morph: str | None = None
    mc_statistics: dict[str, Any] | None = None

    def is_scaled_by(self, parameter: str) -> bool:
        """Return whether a parameter is among its HistFactory factors, or occurs in one of its formulas."""
        return parameter in self.factors or any(parameter in formula.parameters for formula in self.formulas)

    @property
    def has_combines_templates(self) -> bool:
        """Whether it has a modifier that only a channel with Combine's templates can have."""
        return self.morph is not None or self.mc_statistics is not None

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
            where = f"{self.where}, {self.morph or 'histosys'} {name!r}"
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
        kinds: The type of modifier of each parameter. All `ALPHA_MODIFIERS` count as a normsys, and a parameter that
            occurs only in formulas as a normfactor.
        poi: The name of the parameter of interest.
        settings: By parameter, its entry in the measurement.
        is_extended: Whether the workspace has the `EXTENDED_VERSION`.
        only_in_formulas: The parameters that no modifier is named after.
        pois: All parameters of interest that the measurement lists, or else `poi` alone.
        declares_pois: Whether it lists them.
        groups: The nuisance parameters of each group that the measurement names.
    """

    channels: list[ChannelSpec]
    kinds: dict[str, str]
    poi: str
    settings: dict[str, dict[str, Any]]
    is_extended: bool
    only_in_formulas: list[str]
    pois: list[str]
    declares_pois: bool
    groups: dict[str, list[str]]

    @property
    def in_formulas(self) -> set[str]:
        """The names of the parameters that some formula uses."""
        names: set[str] = set()
        for channel in self.channels:
            for sample in channel.samples:
                for formula in sample.formulas:
                    names.update(formula.parameters)
        return names

    @property
    def poi_is_strength(self) -> bool:
        """Whether `poi` is a signal strength, whose range the workspace does not decide."""
        return not (self.declares_pois or self.poi in self.only_in_formulas)


@without_collection()
def read_spec(workspace: Workspace, needs_poi: bool = True) -> Spec:
    """Return the checked parts of a workspace. Like pyhf, this takes the first measurement.

    Without `needs_poi` it may have no signal, as a control region that is to be joined with others.
    """
    is_extended = _read_version(workspace) == EXTENDED_VERSION
    observations = _by_name(workspace, "observations", "the workspace")
    kinds: dict[str, str] = {}
    channels = []
    for channel in _by_name(workspace, "channels", "the workspace").values():
        channels.append(_read_channel(channel, observations, kinds, is_extended))
    only_in_formulas = _add_parameters_of_formulas(channels, kinds)

    measurements = entry(workspace, "measurements", list, "the workspace")
    if not measurements:
        raise AnalysisError("the workspace has no measurement")
    config = entry(measurements[0], "config", dict, "the measurement")
    poi = entry(config, "poi", str, "the measurement")
    if kinds.get(poi) != "normfactor" and (needs_poi or poi in kinds):
        known = sorted(name for name, kind in kinds.items() if kind == "normfactor")
        raise AnalysisError(
            f"the parameter of interest {poi!r} is not a normfactor of any sample (normfactors: {known or 'none'}); "
            "a background-only workspace needs a signal from its patchset (ComputePatchsetLimits, or patchset_limits)"
        )
    settings = _by_name(config, "parameters", "the measurement")
    pois = _listed_pois(workspace)
    groups = _read_groups(config, kinds.keys() - {poi})
    return Spec(channels, kinds, poi, settings, is_extended, only_in_formulas, pois or [poi], bool(pois), groups)


def predicted_values(workspace: Workspace) -> dict[str, float]:
    """Return the predictions for the parameters of interest that a sound workspace lists. A search lists none."""
    settings = _by_name(workspace["measurements"][0]["config"], "parameters", "the measurement")
    return {name: settings.get(name, {}).get("inits", [1.0])[0] for name in _listed_pois(workspace)}


def _listed_pois(workspace: Workspace) -> list[str]:
    """Return the measurement's `pois`. pyhf lacks that key, so there a further measurement is named after each."""
    first, *others = workspace["measurements"]
    config = first["config"]
    if "pois" not in config:
        names = [entry(other, "name", str, "a measurement") for other in others]
        pois = [entry(other, "config", dict, "a measurement").get("poi") for other in others]
        return names if names == pois and config["poi"] in names else []
    return _names(config, "pois", "the measurement")


def _read_groups(config: dict[str, Any], nuisances: Container[str]) -> dict[str, list[str]]:
    """Return the measurement's groups, without the parameters that are gone, as those of a masked channel are."""
    if "groups" not in config:
        return {}
    groups = {}
    for name in entry(config, "groups", dict, "the measurement"):
        members = _names(config["groups"], name, "the measurement's groups")
        if present := [member for member in members if member in nuisances]:
            groups[name] = present
    return groups


def _names(parent: dict[str, Any], key: str, where: str) -> list[str]:
    names = entry(parent, key, list, where)
    if not all(isinstance(name, str) for name in names):
        raise AnalysisError(f"{where}: {key!r} must be a list of names")
    return names


def _add_parameters_of_formulas(channels: list[ChannelSpec], kinds: dict[str, str]) -> list[str]:
    """Add to `kinds` the parameters that occur only in formulas, and return their names."""
    added = []
    for channel in channels:
        for sample in channel.samples:
            for name in itertools.chain.from_iterable(formula.parameters for formula in sample.formulas):
                if name not in kinds:
                    kinds[name] = "normfactor"
                    added.append(name)
                elif kinds[name] in PER_BIN:
                    raise AnalysisError(f"{sample.where}: a formula cannot use the {kinds[name]} {name!r}")
    return added


def _read_version(workspace: Workspace) -> str:
    if isinstance(workspace, dict) and "patches" in workspace:
        raise AnalysisError(
            "this is a patchset, which holds signals for a background-only workspace: give that workspace, with this "
            "file as --patchset to ComputePatchsetLimits, or both to patchset_limits"
        )
    version = entry(workspace, "version", str, "the workspace")
    if version not in (PYHF_VERSION, EXTENDED_VERSION):
        raise AnalysisError(
            f"the workspace has version {version!r}; only {PYHF_VERSION} and {EXTENDED_VERSION} can be read"
        )
    return version


def _read_channel(
    channel: dict[str, Any], observations: dict[str, Any], kinds: dict[str, str], is_extended: bool
) -> ChannelSpec:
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
            _add_modifier(sample, modifier, kinds, is_extended)
        samples.append(sample)
    if not samples:
        raise AnalysisError(f"{where} has no samples")
    return ChannelSpec(name, samples, counts)


def _add_modifier(sample: SampleSpec, modifier: dict[str, Any], kinds: dict[str, str], is_extended: bool) -> None:
    """Add a modifier to its sample, and its parameter to `kinds`."""
    name = entry(modifier, "name", str, sample.where)
    kind = entry(modifier, "type", str, sample.where)
    where = f"{sample.where}, {kind} {name!r}"
    known = MODIFIERS + EXTENDED_MODIFIERS if is_extended else MODIFIERS
    if kind not in known:
        raise AnalysisError(f"{where}: this type of modifier is not supported; known are {', '.join(known)}")
    # The names of the next two are only labels.
    if kind == "expression":
        sample.formulas.append(_read_formula(modifier, where))
        return
    if kind == "autoMCStats":
        if sample.mc_statistics is not None:
            raise AnalysisError(f"{where}: the modifier is listed twice")
        sample.mc_statistics = entry(modifier, "data", dict, where)
        return

    family = "normsys" if kind in ALPHA_MODIFIERS else kind
    is_taken = kind == "shapesys" and name in kinds  # a shapesys belongs to one sample
    if is_taken or kinds.setdefault(name, family) != family:
        raise AnalysisError(f"{where}: the name is taken by a {kinds[name]}, and the two cannot share a parameter")

    if kind == "histosys" or kind in MORPHS:
        _require_new(name, sample.shapes, where)
        morph = None if kind == "histosys" else kind
        if sample.shapes and sample.morph != morph:
            raise AnalysisError(f"{where}: the sample has a {sample.morph or 'histosys'}, and the two cannot be mixed")
        sample.morph = morph
        sample.shapes[name] = entry(modifier, "data", dict, where)
    elif kind == "lnN":
        _require_new(name, sample.log_normals, where)
        sample.log_normals[name] = _lo_and_hi(modifier, where)
    elif kind in PER_BIN:
        bins = len(sample.nominal)
        _require_new(name, sample.per_bin, where)
        sample.per_bin[name] = np.zeros(bins) if kind == "shapefactor" else numbers(modifier, "data", where, bins)
    else:
        _require_new(name, sample.factors, where)
        sample.factors[name] = _lo_and_hi(modifier, where) if kind == "normsys" else FREE_FACTOR


def _read_formula(modifier: dict[str, Any], where: str) -> Formula:
    text = entry(entry(modifier, "data", dict, where), "formula", str, where)
    try:
        return parse_formula(text)
    except AnalysisError as error:
        raise AnalysisError(f"{where}: {error}") from None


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
