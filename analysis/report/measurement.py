"""The parameters of interest in words and as tables."""

from collections.abc import Mapping

from analysis.inference import MeasuredParameter
from analysis.records.cross_sections import CrossSectionsRecord
from analysis.records.measurement import MeasurementRecord
from analysis.report import latex
from analysis.report.cross_sections import cross_section_table
from analysis.report.rounding import decimals_for, interval_text, number, with_interval
from analysis.report.tables import Row, Table
from analysis.report.words import listed
from analysis.support.text import counted

NAMED_PARAMETERS = 4  # in a sentence


def measurement_sentences(measurement: MeasurementRecord, cross_sections: CrossSectionsRecord | None) -> list[str]:
    """Return the result in words, the most important sentence first."""
    sentences = []
    parameters = measurement.parameters
    if cross_sections:
        sentences += _spectrum_sentences(cross_sections)
        of_bins = {truth_bin.parameter for truth_bin in cross_sections.bins}
        parameters = {name: parameter for name, parameter in parameters.items() if name not in of_bins}
    if parameters:
        sentences += _interval_sentences(parameters, measurement.is_observed)
    return sentences


def _interval_sentences(parameters: Mapping[str, MeasuredParameter], is_observed: bool) -> list[str]:
    intervals = []
    values = []
    for name, parameter in list(parameters.items())[:NAMED_PARAMETERS]:
        intervals.append(f"{name} in {interval_text(parameter.interval_95, joint='or')}")
        value = f"{name} = {with_interval(parameter.value, *parameter.best_piece)}"
        if len(parameter.interval_68) > 1:
            value += f" (one of {len(parameter.interval_68)} solutions)"
        values.append(value)

    verb = "put" if is_observed else "are expected to put"
    sentences = [f"At 95% CL, the data {verb} {listed(intervals)}."]
    sentences.append(f"At 68% CL, the {'best fit is' if is_observed else 'prediction would give'} {listed(values)}.")
    if len(parameters) > NAMED_PARAMETERS:
        sentences.append(f"The table has all {len(parameters)} parameters.")
    return sentences


def _spectrum_sentences(cross_sections: CrossSectionsRecord) -> list[str]:
    verb = "is expected to be measured" if cross_sections.blind else "is measured"
    sentences = []
    for process, spectrum in cross_sections.spectra.items():
        errors = []
        for truth_bin in spectrum.bins:
            low, high = truth_bin.interval_68
            errors.append((high - low) / 2 / truth_bin.prediction)
        smallest = number(100 * min(errors), 2)
        largest = number(100 * max(errors), 2)
        precision = f"{smallest}%" if smallest == largest else f"between {smallest}% and {largest}%"
        sentences.append(
            f"The cross section of {process} {verb} in {counted(len(errors), 'bin')} of {spectrum.label}, "
            f"to {precision} of its prediction."
        )
    return sentences


def measurement_table(measurement: MeasurementRecord, expected: MeasurementRecord | None = None) -> Table:
    """Return a row for each parameter with the others profiled, and 95% intervals with them fixed and `expected`."""
    header = ["parameter", "best fit", "68%", "95%", "from"]
    if measurement.others_fixed:
        header.append("95%, others fixed")
    if expected:
        header.append("95%, expected")
    rows = []
    for name, parameter in measurement.parameters.items():
        low, high = parameter.best_piece
        value = f"{parameter.value:z.{decimals_for((high - low) / 2)}f}"
        method = "toys" if parameter.calculator == "toys" else "formulae"
        row: Row = [name, value, interval_text(parameter.interval_68), interval_text(parameter.interval_95), method]
        if measurement.others_fixed:
            row.append(interval_text(measurement.others_fixed[name].interval_95))
        if expected:
            row.append(interval_text(expected.parameters[name].interval_95))
        rows.append(row)
    return header, rows


def correlation_table(measurement: MeasurementRecord) -> Table:
    """Return the correlations of the parameters at the best fit."""
    rows: list[Row] = []
    for name, correlations in zip(measurement.parameters, measurement.correlation, strict=True):
        rows.append([name, *(f"{correlation:z.2f}" for correlation in correlations)])
    return ["parameter", *measurement.parameters], rows


def measurement_in_tex(
    measurement: MeasurementRecord, expected: MeasurementRecord | None, cross_sections: CrossSectionsRecord | None
) -> str:
    """Return the tables of the intervals, the correlations and the cross sections as LaTeX."""
    kind = "Observed" if measurement.is_observed else "Expected"
    tables = {f"{kind} intervals of the parameters of interest": measurement_table(measurement, expected)}
    if len(measurement.parameters) > 1:
        tables[f"{kind} correlations at the best fit"] = correlation_table(measurement)
    if cross_sections:
        tables[f"{kind} cross sections in pb"] = cross_section_table(cross_sections)

    texts = []
    for title, (header, rows) in tables.items():
        tex_rows = []
        for name, *cells in rows:
            plain = [number(cell) if isinstance(cell, float) else str(cell) for cell in cells]
            tex_rows.append(latex.Row("parameter", latex.escaped(str(name)), plain))
        texts.append(latex.tables(title, header[1:], tex_rows))
    return "\n".join(texts)
