"""Other names for the parameters of a sample, and one entry of the measurement for parameters that become one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from analysis.errors import AnalysisError
from analysis.inference.engine.formulas import parse_formula, rename_parameters
from analysis.inference.engine.model import Parameters
from analysis.inference.models.parameters import scalar_parameters
from analysis.inference.models.spec import Spec

Sample = dict[str, Any]
Modifier = dict[str, Any]
Settings = dict[str, Any]
"""These three are parts of a workspace's JSON. `Settings` are a parameter's entry in the measurement."""

STRENGTH_RANGE = (0.0, 10.0)  # pyhf's, for a signal strength without bounds
SAME = 1e-9  # two constraints that differ by less than this fraction are one


def parameters_of(modifier: Modifier) -> Sequence[str]:
    """Return the names of the parameters of a modifier. The name of an expression or an autoMCStats is only a label."""
    if modifier["type"] == "expression":
        return parse_formula(modifier["data"]["formula"]).parameters
    if modifier["type"] == "autoMCStats":
        return ()
    return (modifier["name"],)


def renamed_modifier(modifier: Modifier, names: Mapping[str, str]) -> Modifier:
    """Return a modifier with other names for its parameters. `names` gives the new one by the old, where it changes."""
    if names.keys().isdisjoint(parameters_of(modifier)):
        return modifier
    if modifier["type"] == "expression":
        return modifier | {"data": {"formula": rename_parameters(modifier["data"]["formula"], names)}}
    return modifier | {"name": names[modifier["name"]]}


def renamed_sample(sample: Sample, names: Mapping[str, str]) -> Sample:
    """Return a sample with other names for some of its parameters."""
    return sample | {"modifiers": [renamed_modifier(modifier, names) for modifier in sample["modifiers"]]}


class Declaration(NamedTuple):
    """What one workspace says of a parameter.

    Attributes:
        where: Words that tell it from the others in a message.
        kind: As in `Spec.kinds`.
        settings: Its entry in the measurement, without the name.
        values: Its range and constraint, with all defaults; None for the parameters of single bins.
    """

    where: str
    kind: str
    settings: Settings
    values: Parameters | None

    @property
    def is_free(self) -> bool:
        """Whether it is one number that the fit may move, with no constraint."""
        return self.values is not None and bool(self.values.floating and not self.values.information)

    @property
    def constraint(self) -> str:
        """What confines the parameter, in words."""
        values = self.values
        if values is None:
            return f"a {self.kind} with the settings {self.settings}"
        if not values.floating:
            return f"held at {values.start:g}"
        if values.events:
            return f"a factor that is measured by {values.events * values.centre:g} events"
        if self.kind == "normsys":
            return f"a rate or a shape at {values.centre:g} ± 1" if values.precision else "a flat rate or shape"
        if not values.precision:
            return "free"
        below, above = values.precision**-0.5 * (1 + values.skew * np.array([-1, 1]))
        noun = "a lumi modifier" if self.kind == "lumi" else "a factor"
        error = f"-{below:g} +{above:g}" if values.skew else f"± {above:g}"
        return f"{noun} of {values.centre:g} {error}"


def declarations_of(spec: Spec, where: str) -> dict[str, Declaration]:
    """Return what a workspace says of each of its parameters, by name."""
    names, table = scalar_parameters(spec)
    values = {name: Parameters(*column) for name, column in zip(names, table.T, strict=True)}
    declarations = {}
    for name, kind in spec.kinds.items():
        settings = {key: value for key, value in spec.settings.get(name, {}).items() if key != "name"}
        if (
            name == spec.poi and spec.poi_is_strength
        ):  # our fits ignore the range of a signal strength, but those of pyhf do not
            ((lower, upper),) = settings.get("bounds", [STRENGTH_RANGE])
            values[name] = values[name]._replace(lower=np.array(lower), upper=np.array(upper))
        declarations[name] = Declaration(where, kind, settings, values.get(name))
    return declarations


def joined_settings(name: str, declarations: Sequence[Declaration]) -> Settings:
    """Return the settings of the one parameter that several become, or raise if their constraints differ.

    It starts where the first does, and its range spans all of theirs.
    """
    first, *others = declarations
    for other in others:
        if not _have_one_constraint(first, other):
            raise AnalysisError(
                f"{name!r} cannot be one parameter: it is {first.constraint} {first.where}, but {other.constraint} "
                f"{other.where}; give them different names with an edit of `nuisances`"
            )
    ranges = set()
    for declaration in declarations:
        if declaration.values is not None and declaration.values.floating:
            ranges.add((float(declaration.values.lower), float(declaration.values.upper)))
    if len(ranges) < 2:
        return first.settings
    lowers, uppers = zip(*ranges, strict=True)
    return first.settings | {"bounds": [[min(lowers), max(uppers)]]}


def _have_one_constraint(first: Declaration, second: Declaration) -> bool:
    if first.kind != second.kind:
        return False
    if first.values is None or second.values is None:
        return first.settings == second.settings
    if first.is_free and second.is_free:
        return True
    return np.allclose(_defining_numbers(first.values), _defining_numbers(second.values), rtol=SAME, atol=0)


def _defining_numbers(values: Parameters) -> list[Any]:
    """Return whether a parameter floats, where it is held or measured, and the shape of its constraint."""
    place = values.centre if values.floating else values.start
    return [values.floating, place, values.precision, values.events, values.skew]
