"""HEPData's tables of the parameters of interest and of differential cross sections."""

import itertools
from collections.abc import Sequence

from analysis.inference import MeasuredParameter
from analysis.inference.results.contours import Contours
from analysis.plots.cross_sections import bin_label
from analysis.records.cross_sections import CrossSectionsRecord, Spectrum
from analysis.records.measurement import MeasurementRecord
from analysis.report.hepdata_format import MISSING, DataTable, column_of, with_total_error


def measurement_tables(
    measurement: MeasurementRecord, expected: MeasurementRecord | None, cross_sections: CrossSectionsRecord | None
) -> list[DataTable]:
    """Return the cross sections, and the values, intervals, correlations, scans and contours of the parameters."""
    kind = "observed" if measurement.is_observed else "expected"
    tables = []
    if cross_sections:
        for number, (process, spectrum) in enumerate(cross_sections.spectra.items(), start=1):
            tables.append(_spectrum_table(number, process, spectrum, kind))
        names = [truth_bin.process for truth_bin in cross_sections.bins]
        tables.append(_correlation_table("cross_section_correlations", "Bin", names, cross_sections.correlation, kind))

    tables += [_value_table(measurement, kind), _interval_table(measurement, kind)]
    if expected:
        tables.append(_interval_table(expected, "expected"))
    names = list(measurement.parameters)
    if len(names) > 1:
        tables.append(_correlation_table("correlations", "Parameter", names, measurement.correlation, kind))
    for number, (name, parameter) in enumerate(measurement.parameters.items(), start=1):
        tables.append(_scan_table(number, name, parameter, kind))
    for number, contours in enumerate(measurement.contours, start=1):
        tables.append(_pair_table(number, contours, kind))
    return tables


def _value_table(measurement: MeasurementRecord, kind: str) -> DataTable:
    values = column_of(f"Best fit, {kind}", [])
    predictions = []
    for parameter in measurement.parameters.values():
        values["values"].append(with_total_error(parameter.value, *parameter.best_piece))
        predictions.append(parameter.prediction)
    description = (
        "The parameters of interest, each with the others profiled. An error is that piece of the 68% interval which "
        f"holds the best fit; the table intervals_{kind} has all pieces."
    )
    axis = column_of("Parameter", list(measurement.parameters))
    return DataTable("parameters", description, [axis], [values, column_of("Prediction", predictions)])


def _interval_table(measurement: MeasurementRecord, kind: str) -> DataTable:
    rows = []
    for others, parameters in ("profiled", measurement.parameters), ("fixed", measurement.others_fixed):
        for name, parameter in parameters.items():
            for level, pieces in (68.3, parameter.interval_68), (95, parameter.interval_95):
                rows += [(name, others, level, low, high, parameter.calculator) for low, high in pieces]
    names, treatments, levels, lows, highs, calculators = zip(*rows, strict=True)
    axes = [column_of("Parameter", names), column_of("Other parameters", treatments), column_of("CL", levels, "%")]
    columns = [column_of("From", lows), column_of("To", highs), column_of("Calculator", calculators)]
    description = f"The {kind} intervals. One that is in several pieces has a row for each."
    return DataTable(f"intervals_{kind}", description, axes, columns)


def _correlation_table(
    name: str, subject: str, names: Sequence[str], matrix: Sequence[Sequence[float]], kind: str
) -> DataTable:
    firsts, seconds = zip(*itertools.product(names, repeat=2), strict=True)
    axes = [column_of(f"{subject} 1", firsts), column_of(f"{subject} 2", seconds)]
    correlations = column_of("Correlation", list(itertools.chain.from_iterable(matrix)))
    return DataTable(name, f"The {kind} correlations at the best fit, with all uncertainties.", axes, [correlations])


def _scan_table(number: int, name: str, parameter: MeasuredParameter, kind: str) -> DataTable:
    columns = [
        column_of("-2 ln(likelihood ratio)", parameter.scan_q),
        column_of("Threshold of 68.3% CL", parameter.threshold_68),
        column_of("Threshold of 95% CL", parameter.threshold_95),
    ]
    description = f"The {kind} likelihood of {name}, with all other parameters profiled."
    return DataTable(f"likelihood_{number}", description, [column_of(name, parameter.scan_values)], columns)


def _pair_table(number: int, contours: Contours, kind: str) -> DataTable:
    x, y = zip(*itertools.product(contours.x, contours.y), strict=True)
    q = [MISSING if value is None else value for value in itertools.chain.from_iterable(contours.q)]
    p_values = list(itertools.chain.from_iterable(contours.p_values))
    description = (
        f"The {kind} likelihood of {contours.first} and {contours.second}, with all other parameters profiled. "
        "The 68.3% region is where the p-value exceeds 0.317, and the 95% region 0.05."
    )
    axes = [column_of(contours.first, x), column_of(contours.second, y)]
    columns = [column_of("-2 ln(likelihood ratio)", q), column_of("p-value", p_values)]
    return DataTable(f"likelihood_of_pair_{number}", description, axes, columns)


def _spectrum_table(number: int, process: str, spectrum: Spectrum, kind: str) -> DataTable:
    axis = column_of(spectrum.label, [])
    values = column_of(f"Cross section, {kind}", [], "pb")
    for truth_bin in spectrum.bins:
        if truth_bin.low is None or truth_bin.high is None:
            axis["values"].append({"value": bin_label(truth_bin)})
        else:
            axis["values"].append({"low": truth_bin.low, "high": truth_bin.high})
        values["values"].append(with_total_error(truth_bin.value, *truth_bin.interval_68))
    predictions = column_of("Prediction", [truth_bin.prediction for truth_bin in spectrum.bins], "pb")
    description = f"The cross section of {process} in each bin of {spectrum.label}. It is not divided by the width."
    return DataTable(f"cross_sections_{number}", description, [axis], [values, predictions])
