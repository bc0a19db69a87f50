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
from analysis.report.page import Origin, Picture, render_page
from analysis.report.results import Results
from analysis.report.tables import scan_table
from analysis.support.text import safe_name


def draw_figures(
    config: Analysis, group: str, results: Mapping[str, Record]
) -> Iterator[tuple[FigureEntry, dict[str, bytes]]]:
    """Yield the figures of one group, each with the content of its files by their names.

    Args:
        group: The name of a function of `analysis.report.figures`.
        results: The records that this function takes, by the names of its parameters.
    """
    draw_group = getattr(figures, group)
    for drawing in draw_group(style_of(config), **results):
        stem = safe_name(drawing.name)
        files = {}
        for suffix, content in render(drawing.figure).items():
            files[f"{stem}.{suffix}"] = content
        yield FigureEntry(drawing.section, stem, drawing.caption), files


def write_page(
    config: Analysis,
    results: Results,
    entries: Sequence[FigureEntry],
    read: Callable[[str], bytes],
    origin: Origin,
) -> tuple[dict[str, str | bytes], ReportSummary]:
    """Return the page and the tables beside it by their files' names, and what the terminal says.

    Args:
        entries: All figures.
        read: Gives the file of a figure by its name.
        origin: What reproduces the report.
    """
    pictures = []
    for entry in entries:
        png = read(f"{entry.file_stem}.png")
        pictures.append(Picture(entry.section, entry.file_stem, entry.caption, png))

    main_result = results.best_fit if config.plots.measurement else results.limit
    files: dict[str, str | bytes] = {}
    files.update(export_tables(config, results.totals, results.shown_datasets(config), has_data(config.all_datasets)))
    files["hepdata.zip"] = submission(config, main_result, results.hypotheses, results.totals)
    files["report.html"] = render_page(config, results, pictures, origin)
    return files, _summary(config, results, origin)


def _summary(config: Analysis, results: Results, origin: Origin) -> ReportSummary:
    sentences = results.range_warnings(config)
    sentences += results.sentences(config)
    sentences += results.other_warnings(config)
    study = results.study
    if not study:
        return ReportSummary(sentences, table=None, recommended=None)

    table = scan_table([study.asked], study.scan, study.recommends)
    command = origin.command_for(study.alternative) if study.alternative else None
    return ReportSummary(sentences + study.sentences(), table, command)
