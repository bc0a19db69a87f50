"""The expressions under `plots.variables`, kept apart from the plan so that changing them reruns no selection."""

from analysis.config.model import Analysis
from analysis.events.portable import Portable
from analysis.events.variations import lookups_of


class PlotVariables(Portable):
    """The expression of each listed plot, and the look-ups that they call."""

    expressions: dict[str, str]


def plot_variables(config: Analysis, era: str) -> PlotVariables:
    """Return the plots' variables in one era, which may have look-ups of its own. Without eras, `era` is empty."""
    expressions = {name: variable.expression or name for name, variable in config.plots.variables.items()}
    return PlotVariables(expressions=expressions).with_lookups(lookups_of(config, era))
