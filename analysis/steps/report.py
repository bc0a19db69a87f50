"""The figures, and the page that holds them."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from analysis.config import Analysis
from analysis.config.inputs import has_data
from analysis.plots.style import render, style_of
from analysis.records import Record
from analysis.records.report import FigureEntry, ReportSummary
from analysis.report import figures
from analysis.report.exports import export_tables
from analysis.report.hepdata import submission
from analysis.report.page import Origin, Picture, Results, render_page
from analysis.report.tables import scan_table
from analysis.support.text import safe_name


def draw_figures(
    config: Analysis, group: str, results: Mapping[str, Record]
) -> Iterator[tuple[FigureEntry, dict[str, bytes]]]:
    """The figures of one group, each with its files by name.

    Args:
        config: The analysis.
        group: One of `analysis.report.GROUPS`.
        results: The records that this group takes.
    """
    for drawing in getattr(figures, group)(style_of(config), **results):
        stem = safe_name(drawing.name)
        files = {f"{stem}.{suffix}": content for suffix, content in render(drawing.figure).items()}
        yield FigureEntry(drawing.section, stem, drawing.caption), files


def write_page(
    config: Analysis,
    records: Mapping[str, Record],
    entries: Sequence[FigureEntry],
    read: Callable[[str], bytes],
    origin: Origin,
) -> tuple[dict[str, str | bytes], ReportSummary]:
    """The page and the tables beside it by their files' names, and what the terminal says.

    Args:
        config: The analysis.
        records: The fields of `Results`.
        entries: All figures.
        read: Gives the file of a figure by its name.
        origin: What reproduces the report.
    """
    results = Results(**records)  # type: ignore[arg-type]
    pictures = [Picture(**vars(entry), png=read(f"{entry.file_stem}.png")) for entry in entries]
    result = results.best_fit if config.plots.measurement else results.limit
    files: dict[str, str | bytes] = {
        **export_tables(config, results.totals, results.shown_datasets(config), has_data(config.all_datasets)),
        "hepdata.zip": submission(config, result, results.hypotheses, results.totals),
        "report.html": render_page(config, results, pictures, origin),
    }
    return files, _summary(config, results, origin)


def _summary(config: Analysis, results: Results, origin: Origin) -> ReportSummary:
    sentences = [*results.range_warnings(config), *results.sentences(config), *results.other_warnings(config)]
    if not (study := results.study):
        return ReportSummary(sentences, None, None)
    command = origin.command_for(study.alternative) if study.alternative else None
    return ReportSummary(
        sentences + study.sentences(), scan_table([study.asked], study.scan, study.recommends), command
    )
