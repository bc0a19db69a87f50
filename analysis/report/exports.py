"""The yields and the cutflow as CSV and as LaTeX."""

import csv
import io
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence

from analysis.config import Analysis
from analysis.events.bookkeeping.summary import DatasetSummary
from analysis.records.totals import Estimate, RegionTotals, Totals, YieldSummary
from analysis.report.rounding import number, with_error

SELECTED = "selected"
TEX_COLUMNS = 4
_SYMBOLS = {"±": r"\pm", "→": r"\to", "≥": r"\geq", "≤": r"\leq", "ℓ": r"\ell", "′": "'", "⁺": "^+", "⁻": "^-"}  # noqa: RUF001
_TEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"${sign}$" for sign in "<>|"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after a line break they would be its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "\n": " ",
    **{sign: f"${tex}$" for sign, tex in _SYMBOLS.items()},
}
_GREEK_CAPITALS = ("Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Upsilon", "Phi", "Psi", "Omega")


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
    yields: list[Sequence[object]] = [("region", "region_kind", "stage", "process", "process_kind", "yield", "error")]
    tables: list[str] = []
    regions = [_tex(each.name) for each in summary.regions]
    for stage, (title, columns) in zip(("before", "after"), stages(config, summary), strict=False):
        for region, rows in zip(summary.regions, columns, strict=True):
            yields += [
                (region.name, region.kind, stage, name, kind, each.value, each.error)
                for (kind, name), each in rows.items()
            ]
        lines = [
            (
                kind,
                _process_in_tex(config, kind, name),
                [_tex(with_error(each[kind, name].value, each[kind, name].error)) for each in columns],
            )
            for kind, name in columns[0]
        ]
        lines += [("data", "Data", [data_cell(each) for each in summary.regions])] if has_data else []
        tables += _tex_tables(title, regions, lines)
    yields += [
        (each.name, each.kind, "observed", "Data", "data", each.data, None)
        for each in summary.regions
        if each.data is not None
    ]

    cutflow: list[Sequence[object]] = [("dataset", "cut", "events", "yield")]
    for name, dataset in datasets.items():
        cutflow += [(name, row.cut, row.events, row.yield_) for row in dataset.cutflow]
        cutflow.append((name, SELECTED, dataset.events, dataset.yield_))
    left = [{row.cut: number(row.yield_, 4) for row in each.cutflow} for each in datasets.values()]
    lines = [("cut", _tex(cut), [each.get(cut, "--") for each in left]) for cut in cuts_of(datasets.values())]
    lines.append(("sum", SELECTED, [number(each.yield_, 4) for each in datasets.values()]))
    title = "Yields after each cut, before corrections; the selected events have their whole weight"
    return {
        "yields.csv": _csv(yields),
        "yields.tex": "\n".join(tables),
        "cutflow.csv": _csv(cutflow),
        "cutflow.tex": "\n".join(_tex_tables(title, [_tex(name) for name in datasets], lines)),
    }


def _csv(rows: Iterable[Sequence[object]]) -> str:
    """A name that a spreadsheet would take for a formula gets a leading apostrophe."""
    text = io.StringIO()
    for row in rows:
        csv.writer(text).writerow(
            f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell for cell in row
        )
    return text.getvalue()


def _tex_tables(title: str, header: Sequence[str], lines: Sequence[tuple[str, str, list[str]]]) -> Iterator[str]:
    """As many as the columns need. A rule divides lines of different kinds. They need no LaTeX package."""
    for start in range(0, len(header), TEX_COLUMNS):
        part, kind = slice(start, start + TEX_COLUMNS), ""
        text = [r"\begin{table}[htbp]", r"\centering", rf"\caption{{{_tex(title)}.}}"]
        text += [
            rf"\begin{{tabular}}{{l{'r' * len(header[part])}}}",
            r"\hline",
            " & ".join(["", *header[part]]) + r" \\",
        ]
        for own_kind, name, cells in lines:
            text += [r"\hline"] if own_kind != kind else []
            text.append(" & ".join([name, *cells[part]]) + r" \\")
            kind = own_kind
        yield "\n".join([*text, r"\hline", r"\end{tabular}", r"\end{table}", ""])


def _process_in_tex(config: Analysis, kind: str, name: str) -> str:
    label = None if kind == "sum" else config.processes[name].label
    return label if label and config.plots.tex and "$" in label else _tex(label or name)


def _tex(text: str) -> str:
    return "".join(_TEX.get(sign) or _greek(sign) or sign for sign in text)


def _greek(sign: str) -> str | None:
    match unicodedata.name(sign, "").lower().replace("lamda", "lambda").split():
        case ["greek", "small", "letter", letter] if letter != "omicron":
            return f"$\\{letter}$"
        case ["greek", "capital", "letter", letter] if letter.capitalize() in _GREEK_CAPITALS:
            return f"$\\{letter.capitalize()}$"
    return None
