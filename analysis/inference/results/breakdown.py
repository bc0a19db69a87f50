"""What the error of the signal strength is made of."""

import itertools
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
from analysis.support.progress import Progress
from analysis.support.threads import on_one_thread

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


@on_one_thread()
def uncertainty_breakdown(workspace: Workspace, groups: Mapping[str, Sequence[str]] | None = None) -> Breakdown:
    """Return the error of the signal strength by source.

    Args:
        workspace: A pyhf workspace.
        groups: The parameters of each group, by name or by a pattern such as `JET_*`. The constrained parameters that
            are in no group form one more. Without any, the groups are those of the workspace, as of a datacard.
    """
    model = with_signed_mu(read_model(workspace))
    groups = groups or read_spec(workspace).groups
    members = {name: _members(model, name, patterns) for name, patterns in groups.items()}
    best = best_point(model)
    mu = float(best.values[model.poi])
    bindings = bindings_at(best)

    # These are masks of the parameters, or of the bins' own factors.
    constrained = model.parameters.width > 0
    constrained_bins = model.bin_factors.width > 0
    no_bins = np.zeros_like(constrained_bins)
    simulation = constrained & (model.per_bin | np.strings.startswith(model.names, SIGNAL_MC_ERROR))
    ungrouped = constrained & ~np.any([simulation, *members.values()], axis=0)
    if ungrouped.any():
        members[UNGROUPED] = ungrouped | members.get(UNGROUPED, False)

    progress = Progress()
    intervals = 3 + len(members)
    done = itertools.count(1)

    def widths_holding(parameters: NDArray, bin_factors: NDArray) -> NDArray:
        """Return the distances to both ends of the interval, with the marked parameters and factors held."""
        profile = Profile(holding(model, best, parameters, bin_factors), model.data, best.values)
        fit = profile.at(mu)
        below = half_width(profile, fit, -1)
        above = half_width(profile, fit, +1)
        bindings.extend(bindings_of([profile.nearest(mu - below), profile.nearest(mu + above)]))
        progress(next(done) / intervals, "of the breakdown")
        return np.array([below, above])

    total = widths_holding(np.zeros_like(constrained), no_bins)
    statistical = widths_holding(constrained, constrained_bins)

    def lost(name: str, remaining: NDArray) -> ErrorPart:
        """Return the part that the total has more than `remaining`, in quadrature."""
        down, up = np.sqrt(np.maximum(total**2 - remaining**2, 0.0)).tolist()
        return ErrorPart(name, down, up)

    parts = [lost(name, widths_holding(held, no_bins)) for name, held in members.items()]
    return Breakdown(
        mu=mu,
        total=ErrorPart("total", *total.tolist()),
        data_statistics=ErrorPart("data statistics", *statistical.tolist()),
        systematics=lost("all systematics", statistical),
        mc_statistics=lost("MC statistics", widths_holding(simulation, constrained_bins)),
        groups=sorted(parts, key=lambda part: part.down + part.up, reverse=True),
        warnings=range_warnings(bindings),
    )


def _members(model: FitModel, group: str, patterns: Sequence[str]) -> NDArray:
    """Return a mask of the nuisance parameters that a group's patterns name, or raise if one names none."""
    if isinstance(patterns, str):
        patterns = [patterns]
    members = np.zeros(len(model.names), dtype=bool)
    for pattern in patterns:
        matches = np.array([name == pattern or fnmatchcase(name, pattern) for name in model.names])
        matches[model.poi] = False
        if not matches.any():
            raise AnalysisError(
                f"group {group!r}: no nuisance parameter is {pattern!r}{suggestion(pattern, model.names)}"
            )
        members |= matches
    return members
