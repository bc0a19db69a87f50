"""The yields and the cutflow as CSV and as LaTeX."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence

from analysis.config import Analysis
from analysis.events.bookkeeping.summary import DatasetSummary
from analysis.plots.labels import is_tex
from analysis.records.totals import Estimate, RegionTotals, Totals, YieldSummary
from analysis.report import latex
from analysis.report.rounding import number, with_error

SELECTED = "selected"


def yield_rows(config: Analysis, totals: Totals, with_signal: bool) -> dict[tuple[str, str], Estimate]:
    """The rows of a table of yields, each by its kind and its name: backgrounds, their sum, and signals.

    Args:
        config: For the order of the processes.
        totals: Of one region.
        with_signal: Whether to add the sum of all, which means something in a measurement or once μ is fitted.
    """
    rows = {("background", name): totals.processes[name] for name, each in config.processes.items() if not each.signal}
    rows["sum", "Total background"] = totals.background
    rows |= {("signal", name): totals.processes[name] for name, each in config.processes.items() if each.signal}
    return rows | ({("sum", "Signal and background"): totals.total} if with_signal else {})


def stages(config: Analysis, summary: YieldSummary) -> Iterator[tuple[str, list[dict[tuple[str, str], Estimate]]]]:
    """The title of the table before the fit and of any after it, each with the `yield_rows` of every region.

    Args:
        config: The analysis.
        summary: The yields.
    """
    yield (
        "Yields before the fit, with the signal at μ = 1",
        [yield_rows(config, each.before, config.plots.measurement) for each in summary.regions],
    )
    if fit := summary.fit:
        title = "Yields after the background-only fit to the control regions, with the signal at μ = 1"
        if fit.mu is not None:
            title = f"Yields after the fit, with the signal at μ = {round(fit.mu, 4):.3g}"
        with_signal = config.plots.measurement or fit.mu is not None
        yield title, [yield_rows(config, each.after, with_signal) for each in summary.regions if each.after]


def data_cell(region: RegionTotals) -> str:
    """The number of collisions, where there are any.

    Args:
        region: Its yields.
    """
    return "blind" if region.data is None else f"{region.data:,.0f}"


def cuts_of(datasets: Iterable[DatasetSummary]) -> list[str]:
    """The cuts of all datasets, in an order that agrees with each one's.

    Args:
        datasets: From the cutflow.
    """
    cuts: list[str] = []
    for dataset in datasets:
        position = 0
        for name in (row.cut for row in dataset.cutflow):
            if name not in cuts:
                cuts.insert(position, name)
            position = cuts.index(name) + 1
    return cuts


def export_tables(
    config: Analysis, summary: YieldSummary, datasets: Mapping[str, DatasetSummary], has_data: bool
) -> dict[str, str]:
    """The files by name.

    Args:
        config: The analysis.
        summary: The yields.
        datasets: The cutflows that may be shown.
        has_data: Whether there are collision data.
    """
    return {
        "yields.csv": _csv(_yield_lines(config, summary)),
        "yields.tex": "\n".join(_yields_in_tex(config, summary, has_data)),
        "cutflow.csv": _csv(_cutflow_lines(datasets)),
        "cutflow.tex": _cutflow_in_tex(datasets),
    }


def _yield_lines(config: Analysis, summary: YieldSummary) -> Iterator[Sequence[object]]:
    yield "region", "region_kind", "stage", "process", "process_kind", "yield", "error"
    for stage, (_, columns) in zip(("before", "after"), stages(config, summary), strict=False):
        for region, rows in zip(summary.regions, columns, strict=True):
            for (kind, name), each in rows.items():
                yield region.name, region.kind, stage, name, kind, each.value, each.error
    for region in summary.regions:
        if region.data is not None:
            yield region.name, region.kind, "observed", "Data", "data", region.data, None


def _yields_in_tex(config: Analysis, summary: YieldSummary, has_data: bool) -> Iterator[str]:
    for title, columns in stages(config, summary):
        rows = []
        for kind, name in columns[0]:
            cells = [with_error(each[kind, name].value, each[kind, name].error) for each in columns]
            label = None if kind == "sum" else config.processes[name].label
            rows.append(
                latex.Row(kind, label if label and is_tex(config.plots, label) else latex.escaped(label or name), cells)
            )
        if has_data:
            rows.append(latex.Row("data", "Data", [data_cell(each) for each in summary.regions]))
        yield latex.tables(title, [each.name for each in summary.regions], rows)


def _cutflow_lines(datasets: Mapping[str, DatasetSummary]) -> Iterator[Sequence[object]]:
    yield "dataset", "cut", "events", "yield"
    for name, dataset in datasets.items():
        yield from ((name, row.cut, row.events, row.yield_) for row in dataset.cutflow)
        yield name, SELECTED, dataset.events, dataset.yield_


def _cutflow_in_tex(datasets: Mapping[str, DatasetSummary]) -> str:
    left = [{row.cut: number(row.yield_, 4) for row in each.cutflow} for each in datasets.values()]
    cuts = cuts_of(datasets.values())
    rows = [latex.Row("cut", latex.escaped(cut), [each.get(cut, "--") for each in left]) for cut in cuts]
    rows.append(latex.Row("sum", SELECTED, [number(each.yield_, 4) for each in datasets.values()]))
    title = "Yields after each cut, before corrections; the selected events have their whole weight"
    return latex.tables(title, list(datasets), rows)


def _csv(rows: Iterable[Sequence[object]]) -> str:
    """A name that a spreadsheet would take for a formula gets a leading apostrophe."""
    text = io.StringIO()
    for row in rows:
        csv.writer(text).writerow(
            f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell for cell in row
        )
    return text.getvalue()
