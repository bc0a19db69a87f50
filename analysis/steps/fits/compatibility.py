"""The signal strength and the limit of each channel, region, era or analysis."""

from collections.abc import Mapping, Sequence
from typing import Any

from analysis import inference
from analysis.errors import AnalysisError, suggestion
from analysis.inference.models.edits import matching
from analysis.inference.models.spec import Workspace, read_spec
from analysis.inference.results.compatibility import channels_with_signal, part_alone
from analysis.records.combination import ChannelOrigin
from analysis.records.workspace_results import CompatibilityRecord, PartLimit
from analysis.steps.fits.fit import FitInput

COMBINED = "combined"


def compare_parts(
    fitted: FitInput, by: str | Sequence[tuple[str, str]], confidence_level: float, **toys: Any
) -> CompatibilityRecord:
    """Return the signal strength of each part, the p-value of their being equal, and the limit from each alone.

    Args:
        fitted: What is to be fitted. While blind, the strengths are fitted to data with mu = 1.
        by: "channel", "region", "era" or "analysis"; or pairs of a part's name and a pattern of its channels.
        confidence_level: Of the limits.
        toys: The calculator of the limits, and the settings of its toys.
    """
    workspace = fitted.edited_for_search()
    all_origins = fitted.origins()
    origins = {channel["name"]: all_origins[channel["name"]] for channel in workspace["channels"]}
    parts = _parts_by_key(workspace, origins, by) if isinstance(by, str) else _parts_by_pattern(origins, by)
    result = inference.channel_compatibility(fitted.with_signal_if_blind().edited(), parts)

    # A part without any signal, such as a datacard of control regions, helps every limit.
    with_signal = {part.name: part.channels for part in result.parts}
    alone = [(name, part_alone(workspace, with_signal, name)) for name in with_signal]
    limits = []
    warnings = list(result.warnings)
    for name, part in [*alone, (COMBINED, workspace)]:
        try:
            limit = inference.upper_limit(part, confidence_level, **toys)
        except AnalysisError as error:
            if part is workspace:
                raise
            warnings.append(f"{name} alone is left out of the limits: {error}.")
            continue
        observed = None if fitted.has_no_observation else limit.observed
        limits.append(PartLimit(name, list(limit.expected), observed, limit.calculator))
        warnings += limit.warnings

    p_value = None if fitted.has_no_observation else result.p_value
    return fitted.record(
        CompatibilityRecord,
        result,
        limits=limits,
        confidence_level=confidence_level,
        p_value=p_value,
        warnings=warnings,
    )


def _parts_by_key(workspace: Workspace, origins: Mapping[str, ChannelOrigin], key: str) -> dict[str, list[str]]:
    """Return the channels of each part. A control region is no channel or region of its own, as it serves them all."""
    has_signal = channels_with_signal(read_spec(workspace))
    parts: dict[str, list[str]] = {}
    for channel, origin in origins.items():
        if key in ("channel", "region") and origin.is_control:
            continue
        labels = {"channel": channel, "region": origin.region_in_fit, "era": origin.era, "analysis": origin.analysis}
        if labels[key]:
            parts.setdefault(labels[key], []).append(channel)
        elif channel in has_signal:
            raise AnalysisError(f"--by {key}: {channel!r} has no {key}; name the parts, as in --by early=a*,late=b*")
    return parts


def _parts_by_pattern(origins: Mapping[str, ChannelOrigin], pairs: Sequence[tuple[str, str]]) -> dict[str, list[str]]:
    parts: dict[str, list[str]] = {}
    for name, pattern in pairs:
        matches = matching(pattern, origins)
        if not matches:
            raise AnalysisError(f"--by {name}={pattern}: no channel matches this{suggestion(pattern, origins)}")
        channels = parts.setdefault(name, [])
        channels += [channel for channel in matches if channel not in channels]
    return parts
