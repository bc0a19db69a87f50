"""Several signal strengths as a table."""

from analysis.records.strengths import StrengthsRecord
from analysis.report.tables import Row, Table


def strength_table(fit: StrengthsRecord) -> Table:
    """Return a row for each strength: its interval with the others profiled, and its correlation with each."""
    header = ["strength", "best fit", "68% from", "to"]
    header += [f"correlation with {strength.name}" for strength in fit.strengths]
    rows = []
    for strength, correlations in zip(fit.strengths, fit.correlation, strict=True):
        row: Row = [strength.name, strength.value, strength.low, strength.high]
        row += [f"{correlation:+.2f}" for correlation in correlations]
        rows.append(row)
    return header, rows
