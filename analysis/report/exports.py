"""The yields and the cutflow as CSV and as LaTeX."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence

from analysis.events.bookkeeping.summary import DatasetSummary
from analysis.plots.labels import is_tex
from analysis.records.totals import RegionTotals, YieldSummary
from analysis.report import latex
from analysis.report.rounding import number, with_error
from analysis.report.subject import Subject
from analysis.report.yield_tables import YieldRow, yield_tables

SELECTED = "selected"
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def data_cell(region: RegionTotals) -> str:
    """Return the number of collisions in a region as text, or "blind"."""
    return "blind" if region.data is None else f"{region.data:,.0f}"


def cuts_of(datasets: Iterable[DatasetSummary]) -> list[str]:
    """Return the cuts of all datasets, in an order that agrees with each one's."""
    cuts: list[str] = []
    for dataset in datasets:
        position = 0
        for row in dataset.cutflow:
            if row.cut not in cuts:
                cuts.insert(position, row.cut)
            position = cuts.index(row.cut) + 1
    return cuts


def export_tables(
    config: Subject, summary: YieldSummary, datasets: Mapping[str, DatasetSummary], has_data: bool
) -> dict[str, str]:
    """Return the text of each file by its name.

    Args:
        datasets: The cutflows that may be shown.
        has_data: Whether there are collision data.
    """
    return export_yields(config, summary, has_data) | {
        "cutflow.csv": _csv(_cutflow_lines(datasets)),
        "cutflow.tex": _cutflow_in_tex(datasets),
    }


def export_yields(config: Subject, summary: YieldSummary, has_data: bool) -> dict[str, str]:
    """Return the text of the files of the yields, by their names."""
    return {
        "yields.csv": _csv(_yield_lines(config, summary)),
        "yields.tex": "\n".join(_yields_in_tex(config, summary, has_data)),
    }


def _yield_lines(config: Subject, summary: YieldSummary) -> Iterator[Sequence[object]]:
    yield "region", "region_kind", "stage", "process", "process_kind", "yield", "error"
    for table in yield_tables(config, summary):
        for column, region in enumerate(summary.regions):
            for row in table.rows:
                estimate = row.estimates[column]
                yield region.name, region.kind, table.when, row.name, row.kind, estimate.value, estimate.error
    for region in summary.regions:
        if region.data is not None:
            yield region.name, region.kind, "observed", "Data", "data", region.data, None


def _yields_in_tex(config: Subject, summary: YieldSummary, has_data: bool) -> Iterator[str]:
    header = [region.name for region in summary.regions]
    for table in yield_tables(config, summary):
        rows = []
        for row in table.rows:
            cells = [with_error(estimate.value, estimate.error) for estimate in row.estimates]
            rows.append(latex.Row(row.kind, _name_in_tex(config, row), cells))
        if has_data:
            cells = [data_cell(region) for region in summary.regions]
            rows.append(latex.Row("data", "Data", cells))
        yield latex.tables(table.title, header, rows)


def _name_in_tex(config: Subject, row: YieldRow) -> str:
    label = None if row.kind == "sum" else config.processes[row.name].label
    if label and is_tex(config.plots, label):
        return label
    return latex.escaped(label or row.name)


def _cutflow_lines(datasets: Mapping[str, DatasetSummary]) -> Iterator[Sequence[object]]:
    yield "dataset", "cut", "events", "yield"
    for name, dataset in datasets.items():
        for row in dataset.cutflow:
            yield name, row.cut, row.events, row.yield_
        yield name, SELECTED, dataset.events, dataset.yield_


def _cutflow_in_tex(datasets: Mapping[str, DatasetSummary]) -> str:
    columns = []
    for dataset in datasets.values():
        columns.append({row.cut: number(row.yield_, 4) for row in dataset.cutflow})

    rows = []
    for cut in cuts_of(datasets.values()):
        cells = [column.get(cut, "--") for column in columns]
        rows.append(latex.Row("cut", latex.escaped(cut), cells))
    selected = [number(dataset.yield_, 4) for dataset in datasets.values()]
    rows.append(latex.Row("sum", SELECTED, selected))
    title = "Yields after each cut, before corrections; the selected events have their whole weight"
    return latex.tables(title, list(datasets), rows)


def _csv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    for row in rows:
        writer.writerow(map(_csv_cell, row))
    return text.getvalue()


def _csv_cell(cell: object) -> object:
    """A name that a spreadsheet would take for a formula gets a leading apostrophe."""
    if isinstance(cell, str) and cell.startswith(FORMULA_STARTS):
        return f"'{cell}"
    return cell
