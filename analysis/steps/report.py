"""The figures, and the page that holds them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from analysis.config import Analysis
from analysis.config.inputs import has_data
from analysis.plots.style import Style, render, style_of
from analysis.records import Record
from analysis.records.report import FigureEntry, ReportSummary
from analysis.report import figures
from analysis.report.binnings import bias_sentences
from analysis.report.exports import export_tables, export_yields
from analysis.report.hepdata import submission
from analysis.report.hepdata_format import DataTable
from analysis.report.hepdata_measurement import measurement_tables
from analysis.report.measurement import measurement_in_tex
from analysis.report.page import Origin, Picture, render_page, render_workspace_page
from analysis.report.results import Results, WorkspaceResults
from analysis.report.subject import WorkspaceSubject, processes_of
from analysis.report.tables import scan_table
from analysis.support.text import safe_name


def draw_figures(
    config: Analysis | None, group: str, results: Mapping[str, Record], of_workspace: bool = False
) -> Iterator[tuple[FigureEntry, dict[str, bytes]]]:
    """Yield the figures of one group, each with the content of its files by their names.

    Args:
        config: The analysis; None if the report is on files alone.
        group: The name of a function of `analysis.report.figures`.
        results: The records that this function takes, by the names of its parameters.
        of_workspace: Whether the results are those of a workspace or a combination.
    """
    if config and not of_workspace:
        style = style_of(config)
    else:
        style = _style_of_workspace(config, is_measurement="measured" in results)
    draw_group = getattr(figures, group)
    for drawing in draw_group(style, **results):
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
    main_result = results.best_fit if config.plots.measurement and not results.measured else results.limit
    files: dict[str, str | bytes] = {}
    files.update(export_tables(config, results.totals, results.shown_datasets(config), has_data(config.all_datasets)))
    files["hepdata.zip"] = submission(config, main_result, results.hypotheses, results.totals, _for_hepdata(results))
    files.update(_in_tex(results))
    files["report.html"] = render_page(config, results, _pictures(entries, read), origin)
    return files, _summary(config, results, origin)


def write_workspace_page(
    config: Analysis | None,
    name: str,
    results: WorkspaceResults,
    entries: Sequence[FigureEntry],
    read: Callable[[str], bytes],
    command: Sequence[str],
) -> tuple[dict[str, str | bytes], ReportSummary]:
    """Return what `write_page` does, for a workspace or a combination that has this `name`."""
    style = _style_of_workspace(config, is_measurement=bool(results.measured))
    subject = WorkspaceSubject(name, processes_of(results.workspace_yields, style.processes), style.plots)
    totals = results.workspace_yields.summary
    files: dict[str, str | bytes] = {}
    files.update(export_yields(subject, totals, has_data=True))
    files["hepdata.zip"] = submission(subject, results.limit, None, totals, _for_hepdata(results))
    files.update(_in_tex(results))
    files["report.html"] = render_workspace_page(subject, results, _pictures(entries, read), command)
    return files, ReportSummary(results.warnings() + results.sentences(), table=None, recommended=None)


def _for_hepdata(results: Results | WorkspaceResults) -> list[DataTable]:
    if not results.measured:
        return []
    return measurement_tables(results.measured, results.expected_measurement, results.cross_sections)


def _in_tex(results: Results | WorkspaceResults) -> dict[str, str]:
    if not results.measured:
        return {}
    text = measurement_in_tex(results.measured, results.expected_measurement, results.cross_sections)
    return {"measurement.tex": text}


def _style_of_workspace(config: Analysis | None, is_measurement: bool) -> Style:
    """Return the labels of our analysis in a combination, without its luminosity and energy."""
    style = style_of(config) if config else Style()
    plots = style.plots.model_copy(update={"energy": None, "measurement": is_measurement})
    return replace(style, plots=plots, luminosities={}, names=None)


def _pictures(entries: Sequence[FigureEntry], read: Callable[[str], bytes]) -> list[Picture]:
    pictures = []
    for entry in entries:
        png = read(f"{entry.file_stem}.png")
        pictures.append(Picture(entry.section, entry.file_stem, entry.caption, png))
    return pictures


def _summary(config: Analysis, results: Results, origin: Origin) -> ReportSummary:
    sentences = results.range_warnings(config)
    sentences += results.sentences(config)
    sentences += results.other_warnings(config)
    study = results.study
    if not study:
        if results.own_bias:
            sentences.append(bias_sentences(results.own_bias, results.quantity))
            sentences.append("To compare other binnings with this one, add --scan.")
        return ReportSummary(sentences, table=None, recommended=None)

    table = scan_table([study.asked], study.scan, study.recommends, study.quantity)
    command = origin.command_for(study.alternative) if study.alternative else None
    return ReportSummary(sentences + study.sentences(), table, command, study.quantity)
