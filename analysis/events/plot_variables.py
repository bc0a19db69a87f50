"""The expressions under `plots.variables`, kept apart from the plan so that changing them reruns no selection."""

from analysis.config.model import Analysis
from analysis.events.portable import Portable
from analysis.events.variations import lookups_of


class PlotVariables(Portable):
    """The expression of each listed plot, and the look-ups that they call."""

    expressions: dict[str, str]


def plot_variables(config: Analysis, era: str, expressions: dict[str, str] | None = None) -> PlotVariables:
    """Return some `expressions`, by default the listed ones, with the look-ups of one era. Without eras, that is ""."""
    if expressions is None:
        expressions = {name: variable.expression or name for name, variable in config.plots.variables.items()}
    return PlotVariables(expressions=expressions).with_lookups(lookups_of(config, era))
