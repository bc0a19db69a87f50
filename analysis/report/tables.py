"""The tables of the bias test and the scan, as the terminal shows them."""

import math
from collections.abc import Sequence

from analysis.records.scan import MEDIAN, Bias, BiasRecord, Point, ScanRecord
from analysis.report.binnings import spurious_signal

Row = list[str | int | float]
Table = tuple[list[str], list[Row]]
"""A header and rows."""


def bias_table(bias: BiasRecord) -> Table:
    """Return the bias test with a row for each k."""
    header = ["k", "train", "test", "test / train", "spurious Z", "verdict"]
    rows: list[Row] = []
    for test in bias.tests:
        ratio = f"{test.ratio:.3f} +- {test.ratio_error:.3f}"
        rows.append([test.k, test.train[MEDIAN], test.test[MEDIAN], ratio, _spurious(test), test.verdict])
    return header, rows


def scan_table(points: Sequence[Point], scan: ScanRecord, recommend: bool, quantity: str = "limit") -> Table:
    """Return a table of some points of the scan, after the standard binning.

    With `recommend`, the last row is the recommended binning. `quantity` is "limit" or "interval".
    """
    header = ["method", "k", "bins", f"expected {quantity}", "held-out gain", "spurious Z", "bias test", ""]
    rows = [_scan_row(scan.standard, "standard")]
    for point in points:
        comes_last = recommend and point == scan.recommended
        if point != scan.standard and not comes_last:
            rows.append(_scan_row(point, ""))
    if recommend:
        rows.append(_scan_row(scan.recommended, "recommended"))
    return header, rows


def _scan_row(point: Point, note: str) -> Row:
    median = point.expected[MEDIAN]
    limit = median if math.isfinite(median) else "unbounded"
    gain = f"{point.gain:+.1%} +- {point.gain_error:.1%}"
    return [point.method, point.k, point.n_bins, limit, gain, _spurious(point), point.verdict, note]


def saturation_table(scan: ScanRecord, quantity: str = "limit") -> Table:
    """Return a table of each method at the k where it saturates."""
    saturated = [point for point in scan.points if scan.saturation[point.method] == point.k]
    return scan_table(saturated, scan, scan.recommended.may_be_recommended, quantity)


def _spurious(test: Point | Bias) -> str:
    return spurious_signal(test).replace("±", "+-")
