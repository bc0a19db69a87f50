"""What an entry of `nuisances` does to the rates and the templates in one sample of a finished workspace."""

import numpy as np
from numpy.typing import NDArray

from analysis.config.parameters import NuisanceEdit
from analysis.errors import AnalysisError
from analysis.inference.models.renaming import Modifier
from analysis.inference.models.variations import rate_factors
from analysis.systematics.sides import edited_factors, without_rate

RATES = ("normsys", "lnN")
TEMPLATES = ("histosys", "shape", "shapeN")


def changes_size(edit: NuisanceEdit) -> bool:
    """Return whether an edit changes what a parameter does, and not only its name."""
    return edit.scale != 1 or edit.symmetrise or edit.shape_only or edit.rate_only


def resized(modifier: Modifier, nominal: NDArray, edit: NuisanceEdit) -> Modifier | None:
    """Return a rate or a template of a sample with these `nominal` yields after an edit; None if nothing is left."""
    data = modifier["data"]
    if modifier["type"] in RATES:
        return _rate(modifier, data["lo"], data["hi"], edit)

    sides = np.array([data["lo_data"], data["hi_data"]], float)
    if edit.rate_only:
        down, up = rate_factors(nominal[None], sides[:, None]).ravel()
        if not nominal.any():
            return None
        if min(down, up) <= 0:
            raise AnalysisError(f"one side of {modifier['name']!r} leaves no yield, which is no log-normal rate")
        kind = "normsys" if modifier["type"] == "histosys" else "lnN"
        scale = data.get("scale", 1.0)
        return _rate(modifier | {"type": kind}, down**scale, up**scale, edit)

    changes = sides - nominal
    if edit.shape_only:
        changes = without_rate(changes[:, None], nominal[None])[:, 0]
    if edit.symmetrise:
        changes = (changes - changes[::-1]) / 2
    if modifier["type"] == "histosys":
        changes *= edit.scale
    else:  # Combine's templates have a scale of their own
        data = data | {"scale": data.get("scale", 1.0) * edit.scale}
    lo_data, hi_data = (nominal + changes).tolist()
    return modifier | {"data": data | {"lo_data": lo_data, "hi_data": hi_data}}


def _rate(modifier: Modifier, down: float, up: float, edit: NuisanceEdit) -> Modifier | None:
    if edit.shape_only:
        return None
    down, up = edited_factors(down, up, edit)
    return modifier | {"data": {"lo": float(down), "hi": float(up)}}


def merged(modifiers: list[Modifier], nominal: NDArray) -> list[Modifier]:
    """Return a sample's modifiers, with those of one name and type as one: rates multiply, and changes of shape add."""
    kept: list[Modifier] = []
    places: dict[tuple[str, str], int] = {}
    for modifier in modifiers:
        key = modifier["name"], modifier["type"]
        if key in places and modifier["type"] != "expression":
            kept[places[key]] = _both(kept[places[key]], modifier, nominal)
        else:
            places[key] = len(kept)
            kept.append(modifier)
    return kept


def _both(first: Modifier, second: Modifier, nominal: NDArray) -> Modifier:
    one = first["data"]
    other = second["data"]
    if first["type"] in RATES:
        return first | {"data": {side: one[side] * other[side] for side in ("lo", "hi")}}
    if first["type"] not in TEMPLATES:
        raise AnalysisError(f"{first['name']!r} would multiply one sample twice")
    if one.get("scale", 1.0) != other.get("scale", 1.0):
        raise AnalysisError(f"{first['name']!r} would join two shapes of one sample that have different scales")
    sides = {side: (np.add(one[side], other[side]) - nominal).tolist() for side in ("lo_data", "hi_data")}
    return first | {"data": one | sides}
