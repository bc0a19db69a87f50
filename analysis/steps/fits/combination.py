"""One workspace from files, and perhaps from the analysis itself, after the edits of their parameters."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from analysis import inference
from analysis.config.regions import INCLUSIVE
from analysis.config.workspace_edits import PlacedEdit
from analysis.errors import AnalysisError
from analysis.inference.models.combination import channel_name
from analysis.inference.models.reader import read_model
from analysis.inference.models.spec import Workspace, read_spec
from analysis.records.combination import ChannelOrigin, CombinationRecord
from analysis.records.yields import BinnedYields
from analysis.steps.fits.control_fit import with_fitted_background
from analysis.systematics.workspace_edits import Editor, apply_edits, origins_in_file


class Member(NamedTuple):
    """One analysis of a combination. Only that of the configuration has `histograms`."""

    file: str
    workspace: Workspace
    histograms: BinnedYields | None = None


def origins_of(workspace: Workspace, histograms: BinnedYields | None, analysis: str = "") -> dict[str, ChannelOrigin]:
    """Return the region and the era of each channel of one analysis, by the channel's name."""
    if histograms is None:
        return origins_in_file(workspace, analysis)
    origins = {}
    for channel in workspace["channels"]:
        name = channel["name"]
        described = histograms.channels[name]
        category = described.category or ""
        era = "" if name == INCLUSIVE else name.removesuffix(category).removesuffix("_")  # the name is ERA_CATEGORY
        is_control = described.kind == "control"
        origins[name] = ChannelOrigin(analysis, name, category or INCLUSIVE, era, is_ours=True, is_control=is_control)
    return origins


def combine_analyses(members: Mapping[str, Member], edits: Sequence[PlacedEdit]) -> tuple[Workspace, CombinationRecord]:
    """Return the workspace of one or more analyses, and the record of how it was put together.

    If the analysis of the configuration is blind, so is the whole: none of the files' data reach the workspace.

    Args:
        members: The analyses by their names. A single one keeps the names of its channels and parameters.
        edits: They act before the analyses are joined, so they decide which parameters have one name.
    """
    is_alone = len(members) == 1
    editors = {}
    for name, member in members.items():
        try:
            origins = origins_of(member.workspace, member.histograms, "" if is_alone else name)
            editors[name] = Editor(member.workspace, origins)
        except AnalysisError as error:
            raise AnalysisError(f"{member.file}: {error}") from error
    apply_edits(list(editors.values()), edits)

    files = {name: member.file for name, member in members.items()}
    try:
        workspace, record = _joined(editors, files)
        for member in members.values():
            if member.histograms and member.histograms.blind:
                workspace = _blinded(workspace, record, member.histograms.from_control_fit)
        read_model(workspace)  # so that no task finds a fault in a file that the user never wrote
    except AnalysisError as error:
        raise AnalysisError(f"{', '.join(files.values())}: {error}") from error
    return workspace, record


def _joined(editors: Mapping[str, Editor], files: dict[str, str]) -> tuple[Workspace, CombinationRecord]:
    groups: dict[str, list[str]] = {}
    channels = {}
    for editor in editors.values():
        for group, names in editor.groups.items():
            groups[group] = list(dict.fromkeys(groups.get(group, []) + names))
        for name, origin in editor.origins.items():
            channels[channel_name(origin.analysis, name) if origin.analysis else name] = origin

    workspaces = {name: editor.workspace() for name, editor in editors.items()}
    if len(workspaces) == 1:
        (workspace,) = workspaces.values()
        joined = {}
    else:
        workspace = combined = inference.combine_workspaces(workspaces)
        joined = combined.joined
        groups |= {group: groups.get(group, []) + names for group, names in combined.groups.items()}

    known = read_spec(workspace).kinds
    groups = {group: [name for name in dict.fromkeys(names) if name in known] for group, names in groups.items()}
    groups = {group: names for group, names in groups.items() if names}
    return workspace, CombinationRecord(files, channels, joined, groups)


def _blinded(workspace: Workspace, record: CombinationRecord, from_control_fit: bool) -> Workspace:
    """Return the workspace with the background as data in all channels, except in our control regions if they count."""
    control = []
    if from_control_fit:
        control = [name for name, origin in record.channels.items() if origin.is_control]
    return with_fitted_background(workspace, control)
