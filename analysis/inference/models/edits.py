"""Changed copies of a workspace, which every result takes, and pyhf too. The original stays as it is."""

import math
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from analysis.errors import AnalysisError, suggestion
from analysis.inference.engine.formulas import quoted
from analysis.inference.engine.likelihood import asimov_data
from analysis.inference.engine.model import FitModel
from analysis.inference.engine.profile import Conditional, Profile, with_signed_mu
from analysis.inference.engine.yields import Yields
from analysis.inference.models.reader import read_model
from analysis.inference.models.spec import Workspace, predicted_values, read_spec

ROUNDING = 1e-9  # events


def with_asimov_data(
    workspace: Workspace, mu: float = 1.0, parameters: Mapping[str, float] | None = None, fitted: bool = False
) -> Workspace:
    """The workspace with the data that it expects, without any fluctuation.

    Args:
        workspace: A pyhf workspace.
        mu: The signal strength to inject.
        parameters: Values for other parameters, such as those of a fit; the rest are nominal. Their auxiliary
            measurements move with them.
        fitted: Take the rest from the background-only fit to the workspace's data instead. If the workspace lists
            its parameters of interest, that fit holds them at their predictions.
    """
    model, given = read_model(workspace), dict(parameters or {})
    if fitted:
        best = fit_of_backgrounds(workspace).values.tolist()
        given = {model.names[index]: best[index] for index in np.flatnonzero(~model.per_bin)} | given
    values, changes = model.parameters.nominal, {}
    for name, value in given.items():
        if (index := model.index_of(name)) != model.poi:
            values[index] = _within_bounds(model, index, value)
            if name not in predicted_values(workspace):  # their `inits` are the predictions, whatever the data
                changes[name] = {"inits": [value]} | ({"auxdata": [value]} if model.parameters.width[index] else {})
    if not math.isfinite(mu):
        raise AnalysisError(f"the signal strength to inject must be a number, not {mu}")
    values, gamma = model.with_mu(values, mu), model.bin_factors.nominal
    counts = asimov_data(model, values, gamma, lowest=-np.inf).counts
    if counts.min() < -ROUNDING:
        raise AnalysisError(f"with a signal strength of {mu:g}, {model.describe_bin(int(counts.argmin()))} is negative")
    observations = [{"name": name, "data": counts[bins].clip(0).tolist()} for name, bins in model.channels.items()]
    return with_settings(workspace, changes) | {"observations": observations}


def with_poi(workspace: Workspace, name: str) -> Workspace:
    """Return the workspace with another free parameter as the one that limits, impacts and breakdowns are about."""
    spec = read_spec(workspace)
    if name == spec.poi:
        return workspace
    free = [parameter for parameter, kind in spec.kinds.items() if kind == "normfactor"]
    if name not in free:
        raise AnalysisError(f"the parameter of interest must be free, and {name!r} is not{suggestion(name, free)}")
    first, *others = workspace["measurements"]
    changed = workspace | {"measurements": [first | {"config": first["config"] | {"poi": name}}, *others]}
    if not spec.poi_is_strength:
        return changed
    # The former signal strength stays as free as it was, whatever range the file gives it.
    lowest, _ = with_signed_mu(read_model(workspace)).mu_range
    return with_settings(changed, {spec.poi: {"inits": [1.0], "bounds": [[lowest, -lowest]]}})


def held_as_if_blind(workspace: Workspace) -> tuple[Workspace, float]:
    """Return what a fit of the backgrounds alone takes: a workspace, and the value at which to hold its `poi`.

    In a search that is mu = 0. Parameters of interest that a workspace lists are all held at their predictions.
    """
    others = predicted_values(workspace)
    poi = workspace["measurements"][0]["config"]["poi"]
    value = others.pop(poi, 0.0)
    return fix_parameters(workspace, others), value


def fit_of_backgrounds(workspace: Workspace) -> Conditional:
    """Return the fit to the workspace's data in which the parameters of interest are `held_as_if_blind`."""
    held, value = held_as_if_blind(workspace)
    model = read_model(held, needs_background=not predicted_values(workspace))
    return Profile(model, model.data).at(value)


def can_inject(workspace: Workspace, mu: float) -> bool:
    """Return whether every bin's total is positive or zero at this signal strength, with nominal parameters."""
    model = read_model(workspace)
    totals = Yields(model, model.with_mu(model.parameters.nominal, mu)).total(model.bin_factors.nominal)
    return bool(totals.min() >= -ROUNDING)


def fix_parameters(workspace: Workspace, values: Mapping[str, float]) -> Workspace:
    """The workspace with some parameters held.

    Args:
        workspace: A pyhf workspace.
        values: Where to hold each, by name or by a pattern such as "jes_*"; a later entry wins. The parameter of
            interest is held by a result's own `mu` instead.
    """
    if not values:
        return workspace
    model = read_model(workspace, needs_signal=False)
    nuisances = [model.names[index] for index in np.flatnonzero(~model.per_bin) if index != model.poi]
    changes = {}
    for pattern, value in values.items():
        for name in matching(pattern, nuisances) or [pattern]:
            index = model.index_of(name)  # refuses what matches nothing
            if index == model.poi:
                raise AnalysisError(f"{name!r} is the parameter of interest, which this result cannot hold fixed")
            changes[name] = {"inits": [_within_bounds(model, index, value)], "fixed": True}
    return with_settings(workspace, changes)


def mask_channels(workspace: Workspace, names: Sequence[str]) -> Workspace:
    """The workspace without some channels.

    Args:
        workspace: A pyhf workspace.
        names: The channels to leave out, by name or by a pattern such as "2016_*". If they hold all the signal,
            only fits with a fixed `mu` remain possible.
    """
    if not names:
        return workspace
    spec = read_spec(workspace)
    known = [channel.name for channel in spec.channels]
    masked = set()
    for pattern in names:
        if not (matches := matching(pattern, known)):
            raise AnalysisError(f"there is no channel {pattern!r} to mask{suggestion(pattern, known)}")
        masked.update(matches)
    kept = [channel for channel in spec.channels if channel.name not in masked]
    if not kept:
        raise AnalysisError("every channel is masked, which leaves nothing to fit")
    channels = [channel for channel in workspace["channels"] if channel["name"] not in masked]
    if not any(sample.is_scaled_by(spec.poi) for channel in kept for sample in channel.samples):
        # A workspace must still have its parameter of interest.
        modifiers: list[dict[str, Any]] = [{"name": spec.poi, "type": "normfactor", "data": None}]
        if spec.poi in spec.only_in_formulas:
            modifiers = [{"name": spec.poi, "type": "expression", "data": {"formula": quoted(spec.poi)}}]
        signal = {"name": "masked signal", "data": [0.0] * len(kept[0].counts), "modifiers": modifiers}
        channels[0] = channels[0] | {"samples": [*channels[0]["samples"], signal]}
    observations = [entry for entry in workspace["observations"] if entry["name"] not in masked]
    return workspace | {"channels": channels, "observations": observations}


def matching(pattern: str, names: Collection[str]) -> list[str]:
    """Return the name that equals a pattern, or if there is none, all that it matches with `*`, `?` and `[...]`."""
    if pattern in names:
        return [pattern]
    return [name for name in names if fnmatchcase(name, pattern)]


def _within_bounds(model: FitModel, index: int, value: float) -> float:
    lower, upper = model.parameters.lower[index], model.parameters.upper[index]
    if not lower <= value <= upper:
        raise AnalysisError(f"{model.names[index]!r} cannot be {value:g}: its range is {lower:g} to {upper:g}")
    return float(value)


def with_settings(workspace: Workspace, changes: dict[str, dict[str, Any]]) -> Workspace:
    """Return the workspace with these entries, by parameter, written over those of its measurement."""
    first, *others = workspace["measurements"]
    settings = {entry["name"]: entry for entry in first["config"]["parameters"]}
    settings |= {name: settings.get(name, {"name": name}) | change for name, change in changes.items()}
    config = first["config"] | {"parameters": list(settings.values())}
    return workspace | {"measurements": [first | {"config": config}, *others]}
