"""Several signal strengths as a table."""

from analysis.records.strengths import StrengthsRecord
from analysis.report.tables import Table


def strength_table(fit: StrengthsRecord) -> Table:
    """A row for each strength: its interval with the others profiled, and its correlation with each.

    Args:
        fit: The result of FitStrengths.
    """
    header = ["strength", "best fit", "68% from", "to", *(f"correlation with {each.name}" for each in fit.strengths)]
    return header, [
        [each.name, each.value, each.low, each.high, *(f"{value:+.2f}" for value in correlations)]
        for each, correlations in zip(fit.strengths, fit.correlation, strict=True)
    ]
