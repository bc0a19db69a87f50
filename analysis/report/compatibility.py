"""The parts of an analysis side by side, as tables and in words."""

from collections.abc import Mapping, Sequence

from analysis.records.workspace_results import CompatibilityRecord
from analysis.report.hypotheses import BANDS
from analysis.report.tables import Row, Table
from analysis.support.text import counted


def strengths_of_parts(result: CompatibilityRecord) -> Table:
    """Return a row for the signal strength of each part, and one for that of all."""
    rows: list[Row] = []
    for part in [*result.parts, result.common]:
        rows.append([part.name, len(part.channels), round(part.mu, 6), part.low, part.high])
    return ["part", "channels", "mu", "68% from", "to"], rows


def limits_of_parts(result: CompatibilityRecord) -> Table:
    """Return a row for the limit from each part alone, and one for that from all."""
    rows: list[Row] = []
    for limit in result.limits:
        observed = "blind" if limit.observed is None else limit.observed
        rows.append([limit.name, observed, *limit.expected, limit.calculator])
    return ["part", "observed", *BANDS, "calculator"], rows


def compatibility_sentence(result: CompatibilityRecord) -> str:
    """Return a sentence on how well the parts agree on one signal strength."""
    if not result.degrees_of_freedom:
        return "Only one part has any signal, so there is nothing to compare."
    if result.p_value is None:
        return "While blind, the strengths are those of Asimov data with mu = 1, and there is no p-value."
    degrees = counted(result.degrees_of_freedom, "degree")
    return (
        f"The p-value of one signal strength for all {len(result.parts)} parts is {result.p_value:.2g} "
        f"(chi-squared {result.statistic:.2f} for {degrees} of freedom)."
    )


def joined_table(joined: Mapping[str, Sequence[str]]) -> Table:
    """Return a row for each set of analyses that share any parameters, with the names of those."""
    shared_by: dict[str, list[str]] = {}
    for parameter, analyses in joined.items():
        shared_by.setdefault(", ".join(analyses), []).append(parameter)
    rows: list[Row] = [[analyses, ", ".join(parameters)] for analyses, parameters in shared_by.items()]
    return ["analyses", "parameters"], rows
