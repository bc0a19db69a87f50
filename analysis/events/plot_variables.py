"""The expressions under `plots.variables`, kept apart from the plan so that changing them reruns no selection."""

from analysis.config.model import Analysis
from analysis.events.portable import Portable
from analysis.events.variations import lookups_of


class PlotVariables(Portable):
    """The expression of each listed plot, and the look-ups that they call."""

    expressions: dict[str, str]


def plot_variables(config: Analysis, era: str) -> PlotVariables:
    """Those of one era, which may have look-ups of its own.

    Args:
        config: The analysis.
        era: The era's name; empty if there are no eras.
    """
    expressions = {name: each.expression or name for name, each in config.plots.variables.items()}
    return PlotVariables(expressions=expressions).with_lookups(lookups_of(config, era))
