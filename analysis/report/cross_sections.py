"""Differential cross sections as a table and as figures."""

from typing import Any

from analysis.config import Analysis
from analysis.plots.cross_sections import bin_label, correlation_figure, response_figure, spectrum_figure
from analysis.plots.style import render, style_of
from analysis.records.cross_sections import CrossSectionsRecord


def cross_section_table(record: CrossSectionsRecord) -> tuple[list[str], list[list[Any]]]:
    """Return the header and the rows of a table with a row for each bin."""
    rows = []
    for process, spectrum in record.spectra.items():
        for truth_bin in spectrum.bins:
            rows.append([process, bin_label(truth_bin), truth_bin.prediction, truth_bin.value, *truth_bin.interval_68])
    return ["process", "bin", "predicted", "fitted", "68% from", "to"], rows


def cross_section_figures(config: Analysis, record: CrossSectionsRecord) -> dict[str, bytes]:
    """Return the files of all figures by name. Those of the spectra are numbered from 0, as in spectrum_0.pdf."""
    style = style_of(config)
    figures = {"correlations": correlation_figure(record, style)}
    for number, (process, spectrum) in enumerate(record.spectra.items()):
        figures[f"spectrum_{number}"] = spectrum_figure(process, spectrum, style, data=not record.blind)
        figures[f"response_{number}"] = response_figure(spectrum, style)

    files = {}
    for name, figure in figures.items():
        for suffix, content in render(figure).items():
            files[f"{name}.{suffix}"] = content
    return files
