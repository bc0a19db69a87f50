"""The name that an uncertainty or a free factor has in each process and channel, after all splits and edits."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from analysis.config import Analysis
from analysis.config.parameters import NuisanceEdit, Scoped
from analysis.systematics.base import Place
from analysis.systematics.reading import listed_systematics
from analysis.systematics.weight_lists import WeightList


class Parameter(NamedTuple):
    """A parameter of the fit, and how it came about.

    Attributes:
        name: Its name in the fit.
        origin: Its name before the section `nuisances` changed it.
        edits: The patterns of that section which matched it, in their order.
        is_dropped: Whether one of them leaves it out.
    """

    name: str
    origin: str
    edits: tuple[str, ...] = ()
    is_dropped: bool = False


def parameter_in(place: Place, name: str, entry: Scoped, edits: Mapping[str, NuisanceEdit]) -> Parameter:
    """Return the parameter that an entry of this name is in one place. Each edit sees the name that the last left."""
    origin = name = _split(name, entry, place)
    matched: list[str] = []
    for pattern, edit in edits.items():
        if fnmatchcase(name, pattern) and edit.covers(*place):
            matched.append(pattern)
            if edit.drop:
                return Parameter(name, origin, tuple(matched), is_dropped=True)
            name = _split(edit.rename or name, edit, place)
    return Parameter(name, origin, tuple(matched))


def _split(name: str, entry: Scoped, place: Place) -> str:
    labels = {"era": place.era, "channel": place.category, "process": place.process}
    suffixes = [label for key, label in labels.items() if key in entry.split and label]
    return "_".join([name, *suffixes])


def parameter_groups(config: Analysis, parameters: Iterable[str]) -> dict[str, list[str]]:
    """Return the parameters of each group, from the entries' `group` and the patterns of `fit.groups`."""
    entry_groups = _groups_of_entries(config)
    patterns = {group: list(patterns) for group, patterns in config.fit.groups.items()}
    for pattern, edit in config.nuisances.items():
        if edit.group and not edit.rename:
            patterns.setdefault(edit.group, []).extend([pattern, f"{pattern}_*"] if edit.split else [pattern])

    groups: dict[str, list[str]] = {}
    for parameter in parameters:
        # The parameters of one entry are named NAME_..., where the longest such name is the one that is meant.
        owners = [name for name in entry_groups if f"{parameter}_".startswith(f"{name}_")]
        found = [entry_groups[max(owners, key=len)]] if owners else []
        for group, group_patterns in patterns.items():
            if any(fnmatchcase(parameter, pattern) for pattern in group_patterns):
                found.append(group)
        for group in dict.fromkeys(filter(None, found)):
            groups.setdefault(group, []).append(parameter)
    return groups


def _groups_of_entries(config: Analysis) -> dict[str, str | None]:
    """Return the group of each free factor, uncertainty and renamed parameter; None for one without."""
    groups = {f"mu_{name}": entry.group for name, entry in config.normalisations.items()}
    for systematic in listed_systematics(config):
        has_components = isinstance(systematic, WeightList) and not systematic.bin_by_bin
        groups[systematic.name] = systematic.group or (systematic.name if has_components else None)
    for pattern, edit in config.nuisances.items():
        if edit.rename:
            inherited = [group for name, group in groups.items() if group and fnmatchcase(name, pattern)]
            groups[edit.rename] = edit.group or groups.get(edit.rename) or next(iter(inherited), None)
    return groups
