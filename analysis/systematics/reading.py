"""From the configuration to the objects of the registry's classes."""

import functools
import json
from collections.abc import Iterator
from typing import Any

from analysis.config import Analysis
from analysis.config.base import Key, Mistake
from analysis.config.loader import validated_section
from analysis.config.mentions import channels_of_regions_and_factors
from analysis.errors import AnalysisError, suggestion
from analysis.systematics.base import ShapeSystematic, Systematic
from analysis.systematics.rate import Rate
from analysis.systematics.registry import IMPLIED_KINDS, KINDS


def listed_systematics(config: Analysis) -> list[Systematic]:
    """Return the entries of `uncertainties`. A mistake in one raises an `AnalysisError` with its line."""
    systematics: list[Systematic] = []
    for name, content in config.uncertainties.items():
        try:
            systematics += _read_entry(name, json.dumps(content))
        except Mistake as mistake:
            raise AnalysisError(f"{config.where('uncertainties', name, *mistake.key)}: {mistake}") from None
    return systematics


def systematics_of(config: Analysis) -> list[Systematic]:
    """Return all systematic uncertainties of an analysis.

    Those of one name move together as one parameter, and the first of them says where it applies.
    """
    systematics: list[Systematic] = []
    for name, process in config.processes.items():
        if process.norm_uncertainty:
            systematics.append(Rate(name=f"norm_{name}", rate=process.norm_uncertainty, processes=[name]))
    systematics += listed_systematics(config)
    for kind in IMPLIED_KINDS:
        systematics += [kind(name=name) for name in dict.fromkeys(kind.names_in(config))]
    return systematics


def shape_systematics(config: Analysis) -> dict[str, ShapeSystematic]:
    """Return the uncertainties that have templates, by name."""
    shapes: dict[str, ShapeSystematic] = {}
    for systematic in systematics_of(config):
        if isinstance(systematic, ShapeSystematic):
            shapes.setdefault(systematic.name, systematic)
    return shapes


def named_channels(config: Analysis) -> Iterator[tuple[Key, str]]:
    """Yield each channel that a region, an uncertainty or a free factor names, with its key in the configuration."""
    yield from channels_of_regions_and_factors(config)
    for systematic in listed_systematics(config):
        for mention in systematic.mentions():
            if mention.scope == "channels":
                yield ("uncertainties", systematic.name, *mention.key), mention.name


@functools.cache  # every dataset asks for all entries, and a PDF set has a hundred expressions to parse
def _read_entry(name: str, text: str) -> list[Systematic]:
    """Return the uncertainties of one entry, which comes as JSON text so that the result can be cached."""
    content = json.loads(text)
    content = {key: value for key, value in content.items() if value is not None}
    kind = _kind_of(content)
    return validated_section(kind, content | {"name": name}).parts()


def _kind_of(content: dict[str, Any]) -> type[Systematic]:
    """Return the kind whose key an entry has. A key of another kind, or of none, is a mistake."""
    valid_keys = dict.fromkeys(key for kind in KINDS for key in kind.model_fields if key != "name")
    for key in content:
        if key not in valid_keys:
            hint = suggestion(key, valid_keys) or f"; the keys here are {', '.join(valid_keys)}"
            raise Mistake((key,), f"unknown key{hint}")

    kinds = [kind for kind in KINDS if kind.key in content]
    if len(kinds) != 1:
        raise Mistake((), f"give exactly one of {_listed(KINDS)}")
    for key in content:
        if key not in kinds[0].model_fields:
            owners = [kind for kind in KINDS if key in kind.model_fields]
            raise Mistake((key,), f"this is an option of {_listed(owners)}, and not of {kinds[0].key!r}")
    return kinds[0]


def _listed(kinds: list[type[Systematic]]) -> str:
    return ", ".join(repr(kind.key) for kind in kinds)
