"""The parameters of interest as a table."""

from collections.abc import Sequence

from analysis.records.measurement import MeasurementRecord
from analysis.report.rounding import decimals_for
from analysis.report.tables import Row, Table


def interval_text(pieces: Sequence[Sequence[float]]) -> str:
    """Return text such as "[-1.20, -0.85] and [0.11, 0.52]", rounded to the second digit of half the shortest piece."""
    decimals = decimals_for(min(high - low for low, high in pieces) / 2)
    return " and ".join(f"[{low:z.{decimals}f}, {high:z.{decimals}f}]" for low, high in pieces)


def measurement_table(measurement: MeasurementRecord) -> Table:
    """Return a row for each parameter, with the others profiled, and its 95% interval with the others fixed."""
    header = ["parameter", "best fit", "68%", "95%", "from"]
    if measurement.others_fixed:
        header.append("95%, others fixed")
    rows = []
    for name, parameter in measurement.parameters.items():
        low, high = parameter.best_piece
        value = f"{parameter.value:z.{decimals_for((high - low) / 2)}f}"
        method = "toys" if parameter.calculator == "toys" else "formulae"
        row: Row = [name, value, interval_text(parameter.interval_68), interval_text(parameter.interval_95), method]
        if measurement.others_fixed:
            row.append(interval_text(measurement.others_fixed[name].interval_95))
        rows.append(row)
    return header, rows
