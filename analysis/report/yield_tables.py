"""The tables of yields, from which the page, the CSV and LaTeX files and the submission to HEPData are written."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from analysis.records.totals import Estimate, Totals, YieldSummary
from analysis.report.subject import Subject


class YieldRow(NamedTuple):
    """A process or a sum of processes, with an estimate for each region."""

    kind: Literal["background", "signal", "sum"]
    name: str
    estimates: list[Estimate]


class YieldTable(NamedTuple):
    """The yields before or after the fit."""

    when: Literal["before", "after"]
    title: str
    rows: list[YieldRow]


def yield_tables(config: Subject, summary: YieldSummary) -> list[YieldTable]:
    """Return the table before the fit, and the one after it if any data were fitted."""
    before = [region.before for region in summary.regions]
    rows = _rows(config, before, with_total=config.plots.measurement)
    signal = "with the signal as predicted" if config.plots.measurement else "with the signal at μ = 1"
    tables = [YieldTable("before", f"Yields before the fit, {signal}", rows)]
    if not summary.fit:
        return tables

    mu = summary.fit.mu
    if mu is None:
        title = f"Yields after the background-only fit to the control regions, {signal}"
    elif summary.fit.parameters:
        title = "Yields after the fit"
    else:
        title = f"Yields after the fit, with the signal at μ = {round(mu, 4):.3g}"
    after = [region.after for region in summary.regions if region.after]
    rows = _rows(config, after, with_total=config.plots.measurement or mu is not None)
    tables.append(YieldTable("after", title, rows))
    return tables


def _rows(config: Subject, regions: Sequence[Totals], with_total: bool) -> list[YieldRow]:
    """Return the backgrounds, their sum, and the signals.

    `with_total` adds the sum of all, which means something only in a measurement or once μ is fitted.
    """
    backgrounds = []
    signals = []
    for name, process in config.processes.items():
        estimates = [region.processes[name] for region in regions]
        if process.signal:
            signals.append(YieldRow("signal", name, estimates))
        else:
            backgrounds.append(YieldRow("background", name, estimates))

    all_backgrounds = YieldRow("sum", "Total background", [region.background for region in regions])
    rows = [*backgrounds, all_backgrounds, *signals]
    if with_total:
        rows.append(YieldRow("sum", "Signal and background", [region.total for region in regions]))
    return rows
