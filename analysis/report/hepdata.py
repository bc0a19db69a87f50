"""The limits and the yields as a submission to HEPData."""

import io
import math
import zipfile
from collections.abc import Sequence
from typing import Any

from ruamel.yaml import YAML

from analysis.config import Analysis
from analysis.records.fit import BestFitRecord, LimitRecord
from analysis.records.hypotheses import HypothesisScan
from analysis.records.totals import YieldSummary
from analysis.report.exports import stages
from analysis.report.hypotheses import excess_sentence, exclusion_sentences

Content = dict[str, Any]


def submission(
    config: Analysis, result: LimitRecord | BestFitRecord, scan: HypothesisScan | None, summary: YieldSummary
) -> bytes:
    """A zip archive to upload. While blind it has no observed result, and data only where they are all shown.

    Args:
        config: The analysis.
        result: The limit of a search, or the signal strength of a measurement.
        scan: The limits on all hypotheses, if there are several.
        summary: The yields.
    """
    signal = _column("Signal", ", ".join(name for name, process in config.processes.items() if process.signal))
    if isinstance(result, BestFitRecord):
        tables = {"signal_strength": ("The signal's rate over its prediction.", _strength(signal, result))}
    else:
        content = _limits(signal, "Signal strength", "", [(1.0, result)])
        tables = {"limit": (f"{100 * result.confidence_level:g}% CL upper limit on the signal strength.", content)}
    if scan:
        tables |= _scan_tables(scan)
    for name, (title, columns) in zip(("yields_before_fit", "yields_after_fit"), stages(config, summary), strict=False):
        variables = [
            {
                "header": {"name": row[1]},
                "values": [
                    {"value": each[row].value}
                    | ({"errors": [{"symerror": each[row].error, "label": "total"}]} if each[row].error else {})
                    for each in columns
                ],
            }
            for row in columns[0]
        ]
        if any(each.data is not None for each in summary.regions):
            variables.append(_column("Data", *("-" if each.data is None else each.data for each in summary.regions)))
        regions = _column("Region", *(each.name for each in summary.regions))
        tables[name] = f"{title}.", {"independent_variables": [regions], "dependent_variables": variables}

    keywords = [{"name": "cmenergies", "values": [1000 * config.plots.energy]}] if config.plots.energy else []
    index = [
        {"name": name, "description": text, "keywords": list(keywords), "data_file": f"{name}.yaml"}
        for name, (text, _) in tables.items()
    ]
    files = {"submission.yaml": [{"comment": config.name}, *index]} | {
        f"{name}.yaml": [each] for name, (_, each) in tables.items()
    }
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, documents in files.items():
            text, yaml = io.StringIO(), YAML()
            yaml.version = (1, 1)  # HEPData's, in which a bare `no` or `1e-05` would change its type
            yaml.dump_all(documents, text)
            zipped.writestr(zipfile.ZipInfo(name), text.getvalue())  # without a date, so that it is reproducible
    return archive.getvalue()


def _scan_tables(scan: HypothesisScan) -> dict[str, tuple[str, Content]]:
    """The description and the content of each table, by its name."""
    places = [point.value if scan.is_numeric else point.name for point in scan.points]
    axis = _column(scan.parameter, *places, units=scan.unit)
    quantity, units = ("Cross section", "pb") if scan.in_pb else ("Signal strength", "")
    limits = _limits(axis, quantity, units, [(scan.scale(point), point) for point in scan.points])
    title = f"{100 * scan.confidence_level:g}% CL upper limits against {scan.parameter}."
    tables = {"limits_by_hypothesis": (" ".join([title, *exclusion_sentences(scan)]), limits)}
    if not scan.has_significances:
        return tables

    excess = scan.largest_excess
    local_values, global_values = [], []
    for point in scan.points:
        local_values.append(point.local_significance)
        global_values.append(excess.global_significance if excess and excess.name == point.name else "-")
    variables = [_column("Local significance", *local_values), _column("Global significance", *global_values)]
    description = f"Observed significances against {scan.parameter}, in standard deviations. {excess_sentence(scan)}"
    content = {"independent_variables": [axis], "dependent_variables": variables}
    return tables | {"significances_by_hypothesis": (description, content)}


def _column(name: str, *values: Any, units: str = "") -> Content:
    return {
        "header": {"name": name} | ({"units": units} if units else {}),
        "values": [{"value": each} for each in values],
    }


def _strength(axis: Content, fit: BestFitRecord) -> Content:
    column = _column(f"Signal strength, {'expected' if fit.blind else 'observed'}", fit.mu)
    error = {"asymerror": {"minus": fit.low - fit.mu, "plus": fit.high - fit.mu}, "label": "total"}
    column["values"][0]["errors"] = [error]
    return {"independent_variables": [axis], "dependent_variables": [column]}


def _limits(axis: Content, quantity: str, units: str, rows: Sequence[tuple[float, Any]]) -> Content:
    """Each row is a factor, and something with `expected` and `observed` limits on mu."""
    expected = _column(f"{quantity}, expected limit", units=units)
    expected["values"] = [_expected_limit(scale, limit.expected) for scale, limit in rows]
    variables = [expected | {"qualifiers": [{"name": "Limit", "value": "Expected"}]}]
    if all(each.observed is not None for _, each in rows):
        observed = _column(f"{quantity}, observed limit", *(scale * each.observed for scale, each in rows), units=units)
        variables.append(observed | {"qualifiers": [{"name": "Limit", "value": "Observed"}]})
    return {"independent_variables": [axis], "dependent_variables": variables}


def _expected_limit(scale: float, bands: Sequence[float]) -> Content:
    """The median with its bands. HEPData writes a missing value as "-", and the open side of an error as ""."""
    median = bands[2]
    if math.isinf(median):
        return {"value": "-"}
    errors = []
    for sigma in (1, 2):
        low, high = bands[2 - sigma], bands[2 + sigma]
        minus = scale * (low - median)
        plus = "" if math.isinf(high) else scale * (high - median)
        errors.append({"asymerror": {"minus": minus, "plus": plus}, "label": f"{sigma} s.d."})
    return {"value": scale * median, "errors": errors}
