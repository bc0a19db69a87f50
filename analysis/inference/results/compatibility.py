"""Whether parts of an analysis, such as its channels or eras, agree on one signal strength."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from analysis.errors import AnalysisError, suggestion
from analysis.inference.engine.newton import FitError
from analysis.inference.engine.profile import with_signed_mu
from analysis.inference.models.edits import mask_channels, with_settings
from analysis.inference.models.reader import read_model
from analysis.inference.models.renaming import renamed_sample
from analysis.inference.models.spec import Spec, Workspace, read_spec, require_distinct
from analysis.inference.results.covariance import fit_parameters
from analysis.inference.results.measurement import ParameterScan, scan_parameter
from analysis.support.threads import on_one_thread


@dataclass(frozen=True)
class PartStrength:
    """The signal strength of some channels, with its 68% interval from the profile likelihood."""

    name: str
    channels: list[str]
    mu: float
    low: float
    high: float
    at_boundary: bool


@dataclass(frozen=True)
class Compatibility:
    """The fit with a signal strength for each part, against the fit with one for all.

    Args:
        parts: Those that have any signal. All are fitted together, and share the nuisance parameters.
        common: The one strength of all channels.
        statistic: Twice the log-likelihood ratio of the two fits.
        degrees_of_freedom: The number of parts, less one.
        p_value: The chance of a larger statistic if there is one true strength, from the chi-squared distribution.
        warnings: What a reader must know, first of all whether a parameter's range binds.
    """

    parts: list[PartStrength]
    common: PartStrength
    statistic: float
    degrees_of_freedom: int
    p_value: float | None
    warnings: list[str] = field(default_factory=list)


@on_one_thread()
def channel_compatibility(workspace: Workspace, parts: Mapping[str, Sequence[str]] | None = None) -> Compatibility:
    """Return the signal strength of each part of a workspace, and the p-value of their being equal.

    The strengths may be negative, as a bound at zero would spoil the chi-squared distribution.

    Args:
        workspace: A workspace.
        parts: The channels of each part, by its name; by default each channel is a part. Any signal in the channels
            that are in no part, such as control regions, has the strength of the first part.
    """
    from scipy.special import chdtrc

    spec = read_spec(workspace)
    all_channels = [channel.name for channel in spec.channels]
    if parts is None:
        parts = {name: [name] for name in all_channels}
    _check_parts(parts, all_channels)
    has_signal = set(channels_with_signal(spec))
    parts = {name: channels for name, channels in parts.items() if has_signal.intersection(channels)}
    if not parts:
        raise AnalysisError("none of the parts has any signal")

    separate, parameters = _with_a_strength_for_each(workspace, spec, parts)
    scans = {}
    for name in parts:
        try:
            scans[name] = scan_parameter(separate, parameters[name])
        except AnalysisError as error:
            if len(parts) == 1 or isinstance(error, FitError):
                raise
            return _without_part(workspace, parts, name)
    common_scan = scan_parameter(workspace, spec.poi)

    common = _strength("all", all_channels, common_scan)
    strengths = [_strength(name, parts[name], scan) for name, scan in scans.items()]
    warnings = []
    for scan in (common_scan, *scans.values()):
        warnings += scan.warnings
    if any(strength.at_boundary for strength in strengths):
        names = ", ".join(strength.name for strength in strengths if strength.at_boundary)
        warnings.append(f"A bin runs out of events or a range ends in the fit of {names}, so the p-value is rough.")

    statistic = max(fit_parameters(workspace).deviance - fit_parameters(separate).deviance, 0.0)
    degrees = len(parts) - 1
    p_value = float(chdtrc(degrees, statistic)) if degrees else None
    return Compatibility(strengths, common, statistic, degrees, p_value, list(dict.fromkeys(warnings)))


def channels_with_signal(spec: Spec, poi: str | None = None) -> list[str]:
    """Return the names of the channels in which a parameter of interest, by default the first, scales any yield."""
    names = []
    for channel in spec.channels:
        if any(sample.is_scaled_by(poi or spec.poi) and sample.nominal.any() for sample in channel.samples):
            names.append(channel.name)
    return names


def part_alone(workspace: Workspace, parts: Mapping[str, Sequence[str]], name: str) -> Workspace:
    """Return the workspace without the channels of the other parts. The channels that are in no part stay."""
    masked: list[str] = []
    for other, channels in parts.items():
        if other != name:
            masked += channels
    return mask_channels(workspace, masked)


def _check_parts(parts: Mapping[str, Sequence[str]], known: Sequence[str]) -> None:
    listed: list[str] = []
    for name, channels in parts.items():
        for channel in channels:
            if channel not in known:
                raise AnalysisError(f"part {name!r}: there is no channel {channel!r}{suggestion(channel, known)}")
        listed += channels
    require_distinct(listed, "a channel can be in only one part")


def _with_a_strength_for_each(
    workspace: Workspace, spec: Spec, parts: Mapping[str, Sequence[str]]
) -> tuple[Workspace, dict[str, str]]:
    """Return the workspace with a parameter of interest for each part, and the name of each part's parameter."""
    first, *others = parts
    parameters = {first: spec.poi} | {name: f"{spec.poi}({name})" for name in others}
    require_distinct([*spec.kinds, *(parameters[name] for name in others)], "the parameters of the fit")
    parameter_in = {}
    for name in others:
        parameter_in.update(dict.fromkeys(parts[name], parameters[name]))

    channels = []
    for channel in workspace["channels"]:
        new_name = {spec.poi: parameter_in.get(channel["name"], spec.poi)}
        channels.append(channel | {"samples": [renamed_sample(sample, new_name) for sample in channel["samples"]]})

    settings = {}
    for name in others:
        settings[parameters[name]] = _settings_of_strength(part_alone(workspace, parts, name), spec)
    return with_settings(workspace, settings) | {"channels": channels}, parameters


def _settings_of_strength(part: Workspace, spec: Spec) -> dict[str, object]:
    """Return a range that is as open as that of the parameter of interest. A coupling keeps the range that it has."""
    if not spec.poi_is_strength:
        return {key: value for key, value in spec.settings.get(spec.poi, {}).items() if key != "name"}
    lowest, _ = with_signed_mu(read_model(part)).mu_range
    return {"inits": [0.0], "bounds": [[float(lowest), float(-lowest)]]}


def _strength(name: str, channels: Sequence[str], scan: ParameterScan) -> PartStrength:
    return PartStrength(name, list(channels), scan.value, scan.low, scan.high, scan.at_boundary)


def _without_part(workspace: Workspace, parts: Mapping[str, Sequence[str]], name: str) -> Compatibility:
    """Return the result without a part whose strength other parameters absorb. It adds no degree of freedom."""
    others = {other: channels for other, channels in parts.items() if other != name}
    result = channel_compatibility(workspace, others)
    warning = f"{name} cannot measure a strength of its own, so it counts as a control region."
    return replace(result, warnings=[*result.warnings, warning])
