"""Which control plots a report shows, and in which order: the worst first."""

import math
from collections.abc import Collection
from typing import NamedTuple

from analysis.records.distributions import Distribution, DistributionsRecord, RegionDistributions
from analysis.support.text import counted

SMALL = 0.01  # a p-value that deserves a look


class Tested(NamedTuple):
    """A control plot with its p-value, which is from after the fit if there is one."""

    region: RegionDistributions
    variable: Distribution
    p_value: float


def worth_drawing(region: RegionDistributions, listed: Collection[str]) -> list[Distribution]:
    """Return the variables of a region that have events. A constant is left out, unless the user has `listed` it."""
    variables = []
    for variable in region.variables:
        if variable.has_events and (variable.name in listed or not variable.is_constant):
            variables.append(variable)
    return variables


def constants(region: RegionDistributions, listed: Collection[str]) -> list[str]:
    """Return the names of the variables that `worth_drawing` leaves out although they have events."""
    drawn = {variable.name for variable in worth_drawing(region, listed)}
    return [variable.name for variable in region.variables if variable.has_events and variable.name not in drawn]


def worst_first(variables: Collection[Distribution], fitted: bool) -> list[Distribution]:
    """Return the plots by rising p-value before or after the fit. Those without one come last."""

    def rank(variable: Distribution) -> float:
        p_value = variable.prediction(fitted).p_value
        return math.inf if p_value is None else p_value

    return sorted(variables, key=rank)


def tested_plots(distributions: DistributionsRecord, listed: Collection[str]) -> list[Tested]:
    """Return the drawn plots of all regions that have a p-value, the worst first."""
    tested = []
    for region in distributions.regions:
        for variable in worth_drawing(region, listed):
            p_value = variable.prediction(fitted=True).p_value
            if p_value is not None:
                tested.append(Tested(region, variable, p_value))
    return sorted(tested, key=lambda plot: plot.p_value)


def agreement_sentence(tested: Collection[Tested]) -> str:
    """Return how many of some plots disagree with the data, beside how many would by chance."""
    n_small = sum(plot.p_value < SMALL for plot in tested)
    when = " after the fit" if any(plot.variable.after for plot in tested) else ""
    found = f"{n_small:,} have" if n_small > 1 else ("none has", "one has")[n_small]
    return (
        f"Of {counted(len(tested), 'control plot')}, {found} a p-value below {SMALL}{when}; "
        f"chance alone would give up to {SMALL * len(tested):.2g} on average."
    )
