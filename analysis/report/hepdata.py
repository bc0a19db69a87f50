"""The limits and the yields as a submission to HEPData."""

import io
import math
import zipfile
from collections.abc import Sequence
from typing import NamedTuple

from ruamel.yaml import YAML

from analysis.records.fit import BestFitRecord, LimitRecord
from analysis.records.hypotheses import HypothesisLimit, HypothesisScan, Place, Plane
from analysis.records.scan import MEDIAN
from analysis.records.totals import RegionTotals, YieldSummary
from analysis.report.hepdata_format import MISSING, Content, DataTable, column_of, with_total_error
from analysis.report.hypotheses import excess_sentence, exclusion_sentences
from analysis.report.subject import Subject
from analysis.report.yield_tables import YieldTable, yield_tables

EXPECTED_CONTOURS = (
    "expected_minus_2_sigma",
    "expected_minus_1_sigma",
    "expected",
    "expected_plus_1_sigma",
    "expected_plus_2_sigma",
)


class _ScaledLimit(NamedTuple):
    """Limits on mu, and the factor that turns them into what the table shows."""

    scale: float
    limit: LimitRecord | HypothesisLimit


def submission(
    config: Subject,
    result: LimitRecord | BestFitRecord | None,
    scan: HypothesisScan | None,
    summary: YieldSummary,
    leading: Sequence[DataTable] = (),
) -> bytes:
    """Return a zip archive to upload. While blind it has no observed result, and data only where they are all shown.

    Args:
        result: The limit of a search, or the signal strength of a measurement.
        scan: The limits on all hypotheses, if there are several.
        leading: Tables that come first, which are those of the parameters of interest.
    """
    tables = list(leading)
    if result:
        tables.append(_result_table(config, result))
    if scan:
        tables += _scan_tables(scan)
    for yields in yield_tables(config, summary):
        tables.append(_yield_table(yields, summary.regions))

    keywords = []
    if config.plots.energy:
        keywords.append({"name": "cmenergies", "values": [1000 * config.plots.energy]})  # in GeV
    index: list[Content] = [{"comment": config.name}]
    files = {"submission.yaml": index}
    for table in tables:
        file_name = f"{table.name}.yaml"
        index.append(
            {"name": table.name, "description": table.description, "keywords": list(keywords), "data_file": file_name}
        )
        files[file_name] = [{"independent_variables": table.axes, "dependent_variables": table.columns}]
    return _zipped(files)


def _zipped(files: dict[str, list[Content]]) -> bytes:
    """Return an archive of YAML files, each given as a list of its documents."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, documents in files.items():
            yaml = YAML()
            yaml.version = (1, 1)  # HEPData's, in which a bare `no` or `1e-05` would change its type
            text = io.StringIO()
            yaml.dump_all(documents, text)
            zipped.writestr(zipfile.ZipInfo(name), text.getvalue())  # without a date, so that it is reproducible
    return archive.getvalue()


def _result_table(config: Subject, result: LimitRecord | BestFitRecord) -> DataTable:
    signals = [name for name, process in config.processes.items() if process.signal]
    axis = column_of("Signal", [", ".join(signals)])
    if isinstance(result, BestFitRecord):
        return DataTable(
            "signal_strength", "The signal's rate over its prediction.", [axis], [_strength_column(result)]
        )
    description = f"{100 * result.confidence_level:g}% CL upper limit on the signal strength."
    columns = _limit_columns("Signal strength", "", [_ScaledLimit(1.0, result)])
    return DataTable("limit", description, [axis], columns)


def _yield_table(yields: YieldTable, regions: Sequence[RegionTotals]) -> DataTable:
    """Return a table with a row for each region, and a column for each process."""
    columns = []
    for row in yields.rows:
        column = column_of(row.name, [])
        for estimate in row.estimates:
            cell: Content = {"value": estimate.value}
            if estimate.error:
                cell["errors"] = [{"symerror": estimate.error, "label": "total"}]
            column["values"].append(cell)
        columns.append(column)
    if any(region.data is not None for region in regions):
        counts = [MISSING if region.data is None else region.data for region in regions]
        columns.append(column_of("Data", counts))
    axis = column_of("Region", [region.name for region in regions])
    return DataTable(f"yields_{yields.when}_fit", f"{yields.title}.", [axis], columns)


def _scan_tables(scan: HypothesisScan) -> list[DataTable]:
    """Return the limits on all hypotheses, the contours of two parameters and, once unblinded, the significances."""
    if scan.plane:
        axes = _plane_axes(scan.plane, [point.at for point in scan.points if point.at])
    else:
        places = [point.value if scan.is_numeric else point.name for point in scan.points]
        axes = [column_of(scan.parameter, places, scan.unit)]
    quantity = "Cross section" if scan.in_pb else "Signal strength"
    units = "pb" if scan.in_pb else ""
    limits = [_ScaledLimit(scan.scale(point), point) for point in scan.points]
    title = f"{100 * scan.confidence_level:g}% CL upper limits against {_names_of(axes)}."
    description = " ".join([title, *exclusion_sentences(scan)])

    tables = [DataTable("limits_by_hypothesis", description, axes, _limit_columns(quantity, units, limits))]
    if scan.plane:
        tables += _contour_tables(scan.plane, scan.confidence_level)
    if scan.has_significances:
        tables.append(_significance_table(scan, axes))
    return tables


def _names_of(axes: Sequence[Content]) -> str:
    return " and ".join(axis["header"]["name"] for axis in axes)


def _plane_axes(plane: Plane, places: Sequence[Place]) -> list[Content]:
    x = column_of(plane.x.name, [x for x, _ in places], plane.x.unit)
    y = column_of(plane.y.name, [y for _, y in places], plane.y.unit)
    return [x, y]


def _contour_tables(plane: Plane, level: float) -> list[DataTable]:
    """Return a table for each closed line of each contour. A contour that excludes nothing has none."""
    contours = {"observed": plane.observed or []} | dict(zip(EXPECTED_CONTOURS, plane.expected, strict=True))
    tables = []
    for kind, outlines in contours.items():
        for number, outline in enumerate(outlines, start=1):
            x, y = _plane_axes(plane, outline)
            description = (
                f"Line {number} of {len(outlines)} of the {100 * level:g}% CL exclusion contour: "
                f"{kind.replace('_', ' ')}. The excluded area lies on its left."
            )
            tables.append(DataTable(f"contour_{kind}_{number}", description, [x], [y]))
    return tables


def _significance_table(scan: HypothesisScan, axes: list[Content]) -> DataTable:
    excess = scan.largest_excess
    local_values = []
    global_values: list[float | str] = []
    for point in scan.points:
        local_values.append(point.local_significance)
        if excess and excess.name == point.name:
            global_values.append(excess.global_significance)
        else:
            global_values.append(MISSING)
    columns = [column_of("Local significance", local_values), column_of("Global significance", global_values)]
    description = f"Observed significances against {_names_of(axes)}, in standard deviations. {excess_sentence(scan)}"
    return DataTable("significances_by_hypothesis", description, axes, columns)


def _strength_column(fit: BestFitRecord) -> Content:
    kind = "expected" if fit.blind else "observed"
    column = column_of(f"Signal strength, {kind}", [])
    column["values"].append(with_total_error(fit.mu, fit.low, fit.high))
    return column


def _limit_columns(quantity: str, units: str, rows: Sequence[_ScaledLimit]) -> list[Content]:
    """Return the column of the expected limits, and that of the observed ones if every row has one."""
    expected = column_of(f"{quantity}, expected limit", [], units)
    expected["qualifiers"] = [{"name": "Limit", "value": "Expected"}]
    observed_values = []
    for scale, limit in rows:
        expected["values"].append(_expected_limit(scale, limit.expected))
        if limit.observed is not None:
            observed_values.append(scale * limit.observed)
    if len(observed_values) < len(rows):
        return [expected]

    observed = column_of(f"{quantity}, observed limit", observed_values, units)
    observed["qualifiers"] = [{"name": "Limit", "value": "Observed"}]
    return [expected, observed]


def _expected_limit(scale: float, bands: Sequence[float]) -> Content:
    """Return the median with its bands. HEPData writes the open side of an error as an empty text."""
    median = bands[MEDIAN]
    if math.isinf(median):
        return {"value": MISSING}
    errors = []
    for sigma in (1, 2):
        low = bands[MEDIAN - sigma]
        high = bands[MEDIAN + sigma]
        minus = scale * (low - median)
        plus = "" if math.isinf(high) else scale * (high - median)
        errors.append({"asymerror": {"minus": minus, "plus": plus}, "label": f"{sigma} s.d."})
    return {"value": scale * median, "errors": errors}
