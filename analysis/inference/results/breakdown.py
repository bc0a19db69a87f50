"""What the error of the signal strength is made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError, suggestion
from analysis.inference.engine.model import FitModel
from analysis.inference.engine.profile import Profile, bindings_of, with_signed_mu
from analysis.inference.engine.ranges import bindings_at, range_warnings
from analysis.inference.models.mc_statistics import SIGNAL_MC_ERROR
from analysis.inference.models.reader import read_model
from analysis.inference.models.spec import Workspace, read_spec
from analysis.inference.results.covariance import best_point
from analysis.inference.results.impacts import holding
from analysis.inference.results.measurement import half_width

UNGROUPED = "other systematics"


@dataclass(frozen=True)
class ErrorPart:
    """A part of the distance to each end of the 68% interval."""

    name: str
    down: float
    up: float


@dataclass(frozen=True)
class Breakdown:
    """A source's part is what the total loses, in quadrature, when its parameters are held at their best values.

    Args:
        mu: The best signal strength.
        total: Its whole error.
        data_statistics: What is left with every constrained parameter held. Free normalisations still float.
        systematics: All constrained parameters, the simulation's statistics included.
        mc_statistics: The constrained factors of single bins, and the signal's own MC error.
        groups: Largest first. Correlated groups do not add up to `systematics`.
        warnings: What a reader must know, first of all whether a parameter's range binds.
    """

    mu: float
    total: ErrorPart
    data_statistics: ErrorPart
    systematics: ErrorPart
    mc_statistics: ErrorPart
    groups: list[ErrorPart]
    warnings: list[str] = field(default_factory=list)


def uncertainty_breakdown(workspace: Workspace, groups: Mapping[str, Sequence[str]] | None = None) -> Breakdown:
    """The error of the signal strength by source.

    Args:
        workspace: A pyhf workspace.
        groups: The parameters of each group, by name or by a pattern such as `JET_*`. The constrained parameters that
            are in no group form one more. Without any, the groups are those of the workspace, as of a datacard.
    """
    model = with_signed_mu(read_model(workspace))
    groups = groups or read_spec(workspace).groups
    members = {name: _members(model, name, patterns) for name, patterns in groups.items()}
    best, constrained, constrained_bins = best_point(model), model.parameters.width > 0, model.bin_factors.width > 0
    no_bins = np.zeros_like(constrained_bins)
    simulation = constrained & (model.per_bin | (np.array(model.names) == SIGNAL_MC_ERROR))
    if (rest := constrained & ~np.any([simulation, *members.values()], axis=0)).any():
        members[UNGROUPED] = rest | members.get(UNGROUPED, False)

    mu, bindings = float(best.values[model.poi]), bindings_at(best)

    def widths(parameters: NDArray, bin_factors: NDArray) -> NDArray:
        profile = Profile(holding(model, best, parameters, bin_factors), model.data, best.values)
        fit = profile.at(mu)
        below, above = half_width(profile, fit, -1), half_width(profile, fit, +1)
        bindings.extend(bindings_of([profile.nearest(mu - below), profile.nearest(mu + above)]))
        return np.array([below, above])

    total, statistical = widths(np.zeros_like(constrained), no_bins), widths(constrained, constrained_bins)

    def lost(name: str, remaining: NDArray) -> ErrorPart:
        return ErrorPart(name, *np.sqrt(np.maximum(total**2 - remaining**2, 0.0)).tolist())

    parts = [lost(name, widths(held, no_bins)) for name, held in members.items()]
    return Breakdown(
        mu,
        ErrorPart("total", *total.tolist()),
        ErrorPart("data statistics", *statistical.tolist()),
        lost("all systematics", statistical),
        lost("MC statistics", widths(simulation, constrained_bins)),
        sorted(parts, key=lambda part: -part.down - part.up),
        range_warnings(bindings),
    )


def _members(model: FitModel, group: str, patterns: Sequence[str]) -> NDArray:
    members = np.zeros(len(model.names), dtype=bool)
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        matches = model.with_mu(
            np.array([name == pattern or fnmatchcase(name, pattern) for name in model.names]), False
        )
        if not matches.any():
            raise AnalysisError(
                f"group {group!r}: no nuisance parameter is {pattern!r}{suggestion(pattern, model.names)}"
            )
        members |= matches
    return members
