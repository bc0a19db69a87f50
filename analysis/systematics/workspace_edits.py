"""The edits of `nuisances` on finished workspaces, whoever has made them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from analysis.config.base import Mistake
from analysis.config.workspace_edits import PlacedEdit, WorkspaceEdit, checked_edit
from analysis.errors import AnalysisError, suggestion
from analysis.inference.models.edits import matching
from analysis.inference.models.mc_statistics import SIGNAL_MC_ERROR
from analysis.inference.models.renaming import (
    Declaration,
    Modifier,
    Sample,
    declarations_of,
    joined_settings,
    parameters_of,
    renamed_modifier,
)
from analysis.inference.models.spec import EXTENDED_VERSION, PER_BIN, Workspace, entry, process_of, read_spec
from analysis.records.combination import ChannelOrigin
from analysis.systematics.modifier_edits import RATES, TEMPLATES, changes_size, merged, resized

_YEAR = re.compile(r"(?<!\d)20[0-4]\d(?!\d)")


def origins_in_file(workspace: Workspace, analysis: str = "") -> dict[str, ChannelOrigin]:
    """Return what the names of someone else's channels tell. The era is the year in a name, if it holds just one."""
    origins = {}
    for channel in entry(workspace, "channels", list, "the workspace"):
        name = entry(channel, "name", str, "a channel")
        years = set(_YEAR.findall(name))
        origins[name] = ChannelOrigin(analysis, name, region=name, era=years.pop() if len(years) == 1 else "")
    return origins


def edit_nuisances(workspace: Workspace, nuisances: Mapping[str, Mapping[str, Any]]) -> Workspace:
    """Return a workspace after some edits of its parameters. The original stays as it is.

    Args:
        workspace: Ours, pyhf's or that of a datacard.
        nuisances: As the section of that name, such as `{"jes_*": {"split": "channel"}}`.
    """
    edits = []
    for pattern, content in nuisances.items():
        where = f"nuisances.{pattern}"
        try:
            edits.append(PlacedEdit(pattern, checked_edit(content), where))
        except Mistake as mistake:
            raise AnalysisError(f"{'.'.join([where, *map(str, mistake.key)])}: {mistake}") from None
    editor = Editor(workspace)
    apply_edits([editor], edits)
    return editor.workspace()


def apply_edits(editors: Sequence["Editor"], edits: Sequence[PlacedEdit]) -> None:
    """Apply the edits in their order to all workspaces. One that matches nothing is a typing mistake."""
    for pattern, edit, where in edits:
        try:
            _check_scopes(editors, edit)
            n_samples = sum(editor.apply(pattern, edit) for editor in editors)
            if not n_samples:
                names = [name for editor in editors for name in editor.editable()]
                raise AnalysisError(f"no uncertainty or free factor matches this{suggestion(pattern, names)}")
        except AnalysisError as error:
            raise AnalysisError(f"{where}: {error}") from error


def _check_scopes(editors: Sequence["Editor"], edit: WorkspaceEdit) -> None:
    known: dict[str, set[str]] = {"analyses": set(), "eras": set(), "channels": set(), "processes": set()}
    for editor in editors:
        for channel, samples in editor.samples.items():
            for sample in samples:
                for scope, names in _names_in_scopes(editor.origins[channel], sample).items():
                    known[scope].update(names)
    for scope, names_of_scope in known.items():
        for pattern in getattr(edit, scope) or ():
            if not matching(pattern, names_of_scope):
                raise AnalysisError(f"{pattern!r} is none of the {scope}{suggestion(pattern, names_of_scope)}")


def _names_in_scopes(origin: ChannelOrigin, sample: Sample) -> dict[str, list[str]]:
    """Return the names under which an edit can address a sample, by the key of the edit that lists them."""
    return {
        "analyses": [origin.analysis],
        "eras": [origin.era],
        "channels": [origin.name, origin.region, origin.region_in_fit],
        "processes": [process_of(sample["name"])],
    }


def _covers(edit: WorkspaceEdit, origin: ChannelOrigin, sample: Sample) -> bool:
    for scope, names in _names_in_scopes(origin, sample).items():
        patterns = getattr(edit, scope)
        if patterns and not any(matching(pattern, names) for pattern in patterns):
            return False
    return True


def _new_name(name: str, edit: WorkspaceEdit, origin: ChannelOrigin, sample: Sample) -> str:
    if "era" in edit.split and not origin.era:
        raise AnalysisError(f"the era of {origin.name!r} is not known; use 'rename' with 'channels' instead")
    labels = {
        "analysis": origin.analysis,
        "era": origin.era,
        "channel": origin.region_in_fit,
        "process": process_of(sample["name"]),
    }
    suffixes = [label for key, label in labels.items() if key in edit.split and label]
    return "_".join([edit.rename or name, *suffixes])


class Editor:
    """One workspace while it is edited.

    Attributes:
        origins: Of its channels, by their names.
        samples: Those of each channel, as the edits so far have left them.
        declarations: The range and the constraint of each parameter, by its present name.
        groups: The parameters of each group.
    """

    def __init__(self, workspace: Workspace, origins: Mapping[str, ChannelOrigin] | None = None) -> None:
        self._original = workspace
        self._spec = read_spec(workspace, needs_poi=False)
        self.origins = origins or origins_in_file(workspace)
        self.samples = {channel["name"]: list(channel["samples"]) for channel in workspace["channels"]}
        self.declarations = {}
        for name, declaration in declarations_of(self._spec, "").items():
            self.declarations[name] = declaration._replace(where=f"as {name!r}")
        self.groups = {group: list(members) for group, members in self._spec.groups.items()}

    def editable(self) -> list[str]:
        """Return the names of all parameters but those of interest and the MC statistics."""
        names = []
        for name, declaration in self.declarations.items():
            if name not in self._spec.pois and declaration.kind not in PER_BIN and not name.startswith(SIGNAL_MC_ERROR):
                names.append(name)
        return names

    def apply(self, pattern: str, edit: WorkspaceEdit) -> int:
        """Edit the parameters that match a pattern, and return the number of samples that have any of them."""
        matches = {name for name in self.editable() if name == pattern or fnmatchcase(name, pattern)}
        old_names: dict[str, set[str]] = {}  # by the new ones
        n_samples = 0
        for channel, samples in self.samples.items():
            origin = self.origins[channel]
            for position, sample in enumerate(samples):
                present = matches.intersection(_parameters_in([sample]))
                if present and _covers(edit, origin, sample):
                    names = {name: _new_name(name, edit, origin, sample) for name in present}
                    samples[position] = self._edited(sample, names, edit)
                    n_samples += 1
                    for old, new in names.items():
                        old_names.setdefault(new, set()).add(old)
        self._declare(old_names, edit)
        return n_samples

    def _edited(self, sample: Sample, names: Mapping[str, str], edit: WorkspaceEdit) -> Sample:
        """Return a sample after an edit of some parameters, whose new names are given by the old ones."""
        nominal = np.array(sample["data"], float)
        modifiers = []
        for modifier in sample["modifiers"]:
            edited: Modifier | None = modifier
            if not names.keys().isdisjoint(parameters_of(modifier)):
                edited = self._edited_modifier(modifier, nominal, names, edit)
            if edited:
                modifiers.append(edited)
        return sample | {"modifiers": merged(modifiers, nominal)}

    def _edited_modifier(
        self, modifier: Modifier, nominal: np.ndarray, names: Mapping[str, str], edit: WorkspaceEdit
    ) -> Modifier | None:
        if modifier["type"] in (*RATES, *TEMPLATES):
            if edit.drop:
                return None
            renamed = renamed_modifier(modifier, names)
            return resized(renamed, nominal, edit) if changes_size(edit) else renamed

        parameters = [name for name in parameters_of(modifier) if name in names]
        if edit.drop:
            return self._dropped(modifier, parameters)
        for name in parameters:
            declaration = self.declarations[name]
            if declaration.values and declaration.values.information and (edit.scale != 1 or edit.shape_only):
                cause = "occurs in a formula" if modifier["type"] == "expression" else f"is {declaration.constraint}"
                raise AnalysisError(f"{name!r} {cause}, which takes only 'split', 'rename', 'drop' and 'group'")
        return renamed_modifier(modifier, names)

    def _dropped(self, modifier: Modifier, parameters: Sequence[str]) -> Modifier | None:
        """Return what is left of a factor without these parameters: nothing if it is 1, and else a constant."""
        held_names = {}
        for name in parameters:
            values = self.declarations[name].values
            assert values is not None  # the parameters of single bins are never edited
            value = float(values.centre if values.information else values.start)
            if value == 1 and modifier["type"] != "expression":
                return None
            held_names[name] = f"{name}_dropped"
            settings = {"inits": [value], "bounds": [[value, value]], "fixed": True}
            held = values._replace(start=np.array(value), lower=np.array(value), upper=np.array(value))
            self.declarations[held_names[name]] = Declaration(f"as {name!r}", "normfactor", settings, held)
        kind = "expression" if modifier["type"] == "expression" else "normfactor"
        return renamed_modifier(modifier, held_names) | {"type": kind}

    def _declare(self, old_names: Mapping[str, set[str]], edit: WorkspaceEdit) -> None:
        """Give each new name the constraint and the groups of the old ones, and forget the names that are gone."""
        for new, olds in old_names.items():
            sources = [self.declarations[name] for name in (new, *sorted(olds)) if name in self.declarations]
            settings = joined_settings(new, sources)
            self.declarations[new] = sources[0]._replace(settings=settings)
            for members in self.groups.values():
                if new not in members and not olds.isdisjoint(members):
                    members.append(new)
            if edit.group and new not in self.groups.setdefault(edit.group, []):
                self.groups[edit.group].append(new)

        in_use = set()
        for samples in self.samples.values():
            in_use.update(_parameters_in(samples))
        self.declarations = {name: declaration for name, declaration in self.declarations.items() if name in in_use}
        for group, members in self.groups.items():
            self.groups[group] = [name for name in members if name in in_use]

    def workspace(self) -> Workspace:
        """Return the workspace as the edits have left it."""
        settings = []
        for name, declaration in self.declarations.items():
            if declaration.settings:
                settings.append({"name": name, **declaration.settings})
        lumis = {name for name, declaration in self.declarations.items() if declaration.kind == "lumi"}
        is_extended = self._spec.is_extended or bool(lumis - {"lumi"})  # pyhf allows a lumi modifier no other name

        measurements = []
        for measurement in self._original["measurements"]:
            measurements.append(measurement | {"config": measurement["config"] | {"parameters": settings}})
        if is_extended:
            measurements[0]["config"]["groups"] = self.groups
        return self._original | {
            "channels": [{"name": name, "samples": samples} for name, samples in self.samples.items()],
            "measurements": measurements,
            "version": EXTENDED_VERSION if is_extended else self._original["version"],
        }


def _parameters_in(samples: Iterable[Sample]) -> set[str]:
    names: set[str] = set()
    for sample in samples:
        for modifier in sample["modifiers"]:
            names.update(parameters_of(modifier))
    return names
