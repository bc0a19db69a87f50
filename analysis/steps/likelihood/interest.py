"""The parameters of interest of an analysis, as a workspace is built from them."""

from typing import NamedTuple

from analysis.config import Analysis
from analysis.inference.engine.formulas import quoted
from analysis.inference.models.templates import Parameter


class Scaling(NamedTuple):
    """Some parameters of interest, and by process the formula of them that scales it."""

    parameters: list[Parameter]
    scales: dict[str, str]


def declared_scaling(config: Analysis) -> Scaling:
    """Return the section `parameters` and the processes' scales. Both are empty in a plain search."""
    parameters = [Parameter(name, entry.value, entry.range) for name, entry in config.parameters.items()]
    scales = {name: process.scale for name, process in config.processes.items() if process.scale}
    return Scaling(parameters, scales)


def measured_scaling(config: Analysis) -> Scaling:
    """Return the `declared_scaling`, or the one for which `strengths` is short."""
    if not config.strengths:
        return declared_scaling(config)
    scales: dict[str, str] = {}
    for name, processes in config.strengths.items():
        scales |= dict.fromkeys(processes, quoted(name))
    return Scaling([Parameter(name) for name in config.strengths], scales)
