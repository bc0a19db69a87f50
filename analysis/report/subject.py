"""What a report is about, as far as its tables and figures need to know."""

from collections.abc import Mapping
from typing import NamedTuple

from analysis.config import Analysis
from analysis.config.plots import Plots
from analysis.config.statistics import Process
from analysis.records.workspace_results import WorkspaceYieldsRecord


class WorkspaceSubject(NamedTuple):
    """Stands for the configuration in the report on a workspace, and has the same fields."""

    name: str
    processes: dict[str, Process]
    plots: Plots


Subject = Analysis | WorkspaceSubject


def processes_of(yields: WorkspaceYieldsRecord, configured: Mapping[str, Process]) -> dict[str, Process]:
    """Return the processes of a workspace, with the labels and the colours of those that are `configured`."""
    processes = {}
    for name in yields.signals + yields.backgrounds:
        known = configured.get(name, Process.model_construct())
        processes[name] = known.model_copy(update={"signal": name in yields.signals})
    return processes
