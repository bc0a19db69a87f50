"""Several workspaces as one, in which the parameters of one name are one and MC statistics stay apart."""

from collections.abc import Mapping, Sequence
from typing import Any

from analysis.errors import AnalysisError
from analysis.inference.models.mc_statistics import is_mc_statistics
from analysis.inference.models.renaming import Declaration, declarations_of, joined_settings, renamed_sample
from analysis.inference.models.spec import EXTENDED_VERSION, PYHF_VERSION, Spec, Workspace, read_spec, require_distinct
from analysis.inference.models.workspace import POI
from analysis.support.garbage_collector import without_collection


class CombinedWorkspace(dict[str, Any]):
    """A workspace like any other, which also says how it was joined.

    Attributes:
        joined: For each parameter that several analyses share, the names of those analyses.
        groups: The parameters of each group that any of them defines.
    """

    joined: dict[str, list[str]]
    groups: dict[str, list[str]]


@without_collection()
def combine_workspaces(*workspaces: Any) -> CombinedWorkspace:
    """Return the product of the likelihoods of several workspaces. They must not share any events.

    Parameters of one name become one, and so do the signal strengths, whatever they are called. The channel SR of the
    analysis `a` is called a_SR. If all workspaces are plain pyhf, so is the result.

    Args:
        workspaces: A mapping from the names of the analyses to their workspaces. Or else the workspaces one by one or
            as a list, and then their names are a1, a2 and so on.
    """
    named = _named(workspaces)
    specs = {analysis: _checked(analysis, workspace) for analysis, workspace in named.items()}
    strength = _name_of_strength(list(specs.values()))

    channels: list[dict[str, Any]] = []
    observations = []
    declarations: dict[str, dict[str, Declaration]] = {}
    groups: dict[str, list[str]] = {}
    listed_pois = []
    for analysis, workspace in named.items():
        spec = specs[analysis]
        names = _new_names(analysis, spec, strength)
        for channel in workspace["channels"]:
            samples = [renamed_sample(sample, names) for sample in channel["samples"]]
            channels.append({"name": channel_name(analysis, channel["name"]), "samples": samples})
        for read_channel in spec.channels:
            counts = read_channel.counts.tolist()
            observations.append({"name": channel_name(analysis, read_channel.name), "data": counts})
        for name, declaration in _declarations(analysis, spec).items():
            declarations.setdefault(names.get(name, name), {})[analysis] = declaration
        for group, members in spec.groups.items():
            groups.setdefault(group, []).extend(names.get(name, name) for name in members)
        if not spec.poi_is_strength:
            listed_pois += [name for name in spec.pois if name in spec.kinds]
    require_distinct([channel["name"] for channel in channels], "the channels of the combination")
    strengths = [strength] if any(map(_has_one_strength, specs.values())) else []
    pois = list(dict.fromkeys(listed_pois + strengths))
    if not pois:
        raise AnalysisError("none of the workspaces has a signal")

    settings = []
    for name, by_analysis in declarations.items():
        entry = joined_settings(name, list(by_analysis.values()))
        if listed_pois and name in strengths and name not in listed_pois:
            entry = entry | {"inits": [1.0]}  # in a list of parameters of interest, this is the prediction
        if entry:
            settings.append({"name": name, **entry})
    groups = {group: list(dict.fromkeys(members)) for group, members in groups.items()}
    is_extended = any(spec.is_extended for spec in specs.values())

    combined = CombinedWorkspace(
        channels=channels,
        observations=observations,
        measurements=_measurements(pois, bool(listed_pois), settings, groups, is_extended),
        version=EXTENDED_VERSION if is_extended else PYHF_VERSION,
    )
    combined.joined = {name: list(by_analysis) for name, by_analysis in declarations.items() if len(by_analysis) > 1}
    combined.groups = groups
    return combined


def channel_name(analysis: str, channel: str) -> str:
    """Return what a channel of one analysis is called in a combination."""
    return f"{analysis}_{channel}"


def _named(arguments: Sequence[Any]) -> Mapping[str, Workspace]:
    """Return the arguments of `combine_workspaces` as workspaces by the names of their analyses."""
    if len(arguments) == 1 and isinstance(arguments[0], list | tuple):
        arguments = arguments[0]
    if len(arguments) == 1 and isinstance(arguments[0], Mapping) and "version" not in arguments[0]:
        named = arguments[0]
    else:
        named = {f"a{number}": workspace for number, workspace in enumerate(arguments, start=1)}
    if not named:
        raise AnalysisError("there is no workspace to combine")
    return named


def _checked(analysis: str, workspace: Workspace) -> Spec:
    try:
        return read_spec(workspace, needs_poi=False)  # it may be a control region
    except AnalysisError as error:
        raise AnalysisError(f"in {analysis!r}: {error}") from error


def _declarations(analysis: str, spec: Spec) -> dict[str, Declaration]:
    try:
        return declarations_of(spec, f"in {analysis!r}")
    except AnalysisError as error:
        raise AnalysisError(f"in {analysis!r}: {error}") from error


def _has_one_strength(spec: Spec) -> bool:
    """Return whether its one parameter of interest is a signal strength. Couplings and the like keep their names."""
    return spec.poi_is_strength and spec.poi in spec.kinds


def _name_of_strength(specs: Sequence[Spec]) -> str:
    """Return the name that all analyses give their signal strength, or `mu` if they differ."""
    names = {spec.poi for spec in specs if _has_one_strength(spec)}
    return names.pop() if len(names) == 1 else POI


def _new_names(analysis: str, spec: Spec, strength: str) -> dict[str, str]:
    """Return the names that some of an analysis's parameters have in the combination, by their old ones."""
    names = {}
    for name, kind in spec.kinds.items():
        if is_mc_statistics(name, kind):
            names[name] = f"{name}_{analysis}"
    if _has_one_strength(spec):
        names[spec.poi] = strength
    new_names = [names.get(name, name) for name in spec.kinds]
    require_distinct(new_names, f"the parameters of {analysis!r}, whose signal strength becomes {strength!r}")
    return names


def _measurements(
    pois: list[str], lists_pois: bool, settings: list[dict[str, Any]], groups: dict[str, list[str]], is_extended: bool
) -> list[dict[str, Any]]:
    """Return the measurements. Only a search for one signal strength does not list its parameters of interest."""
    config: dict[str, Any] = {"poi": pois[0], "parameters": settings}
    if is_extended:
        config["groups"] = groups
        if lists_pois:
            config["pois"] = pois
    measurements = [{"name": "combination", "config": config}]
    if lists_pois and not is_extended:  # pyhf has one parameter of interest for each measurement
        measurements += [{"name": poi, "config": config | {"poi": poi}} for poi in pois]
    return measurements
