"""The table of projections."""

import math

from analysis.records.projections import Projection, ProjectionsRecord, Scenario


def projection_table(record: ProjectionsRecord) -> tuple[list[str], list[list[object]]]:
    """Return a header and a row for each scenario, with its results and how they differ from today's."""
    today = _results(record.projections[0])
    header = ["Scenario"]
    for name in today:
        header += [name, "change"]

    rows = []
    for projection in record.projections:
        row: list[object] = [describe(projection.scenario, record.luminosity)]
        for name, value in _results(projection).items():
            row += [value, f"{value / today[name] - 1:+z.1%}"]
        rows.append(row)
    return header, rows


def _results(projection: Projection) -> dict[str, float]:
    if projection.limit is not None:
        return {"limit": projection.limit}
    return {f"error of {name}": error for name, error in projection.errors.items()}


def describe(scenario: Scenario, luminosity: float) -> str:
    """Return text such as "4 x the simulation of TT", given the luminosity of the analysis as it is."""
    changes = []
    if scenario.luminosity != 1:
        absolute = f" ({scenario.luminosity * luminosity:.4g}/fb)" if luminosity else ""
        changes.append(f"{scenario.luminosity:.3g} x the luminosity{absolute}")
    if not scenario.systematics:
        changes.append("no systematics")
    if scenario.simulation != 1:
        amount = "unlimited" if math.isinf(scenario.simulation) else f"{scenario.simulation:.3g} x the"
        of_process = f" of {scenario.process}" if scenario.process else ""
        changes.append(f"{amount} simulation{of_process}")
    return ", ".join(changes) or "as it is"
