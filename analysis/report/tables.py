"""The tables of the bias test and the scan, as the terminal shows them."""

import math
from collections.abc import Sequence

from analysis.records.scan import MEDIAN, Bias, BiasRecord, Point, ScanRecord
from analysis.report.binnings import spurious_signal

Table = tuple[list[str], list[list[str | int | float]]]
"""A header and rows."""


def bias_table(bias: BiasRecord) -> Table:
    """A row for each k.

    Args:
        bias: The bias test.
    """
    return ["k", "train", "test", "test / train", "spurious Z", "verdict"], [
        [
            each.k,
            each.train[MEDIAN],
            each.test[MEDIAN],
            f"{each.ratio:.3f} +- {each.ratio_error:.3f}",
            _spurious(each),
            each.verdict,
        ]
        for each in bias.tests
    ]


def scan_table(points: Sequence[Point], scan: ScanRecord, recommend: bool) -> Table:
    """Some points, between the standard binning and the recommended one.

    Args:
        points: Those to show.
        scan: The whole scan.
        recommend: False leaves the recommendation out.
    """
    last = [(scan.recommended, "recommended")] if recommend else []
    others = [(each, "") for each in points if each != scan.standard and not (recommend and each == scan.recommended)]
    return ["method", "k", "bins", "expected limit", "held-out gain", "spurious Z", "bias test", ""], [
        [
            p.method,
            p.k,
            p.n_bins,
            p.expected[MEDIAN] if math.isfinite(p.expected[MEDIAN]) else "unbounded",
            f"{p.gain:+.1%} +- {p.gain_error:.1%}",
            _spurious(p),
            p.verdict,
            note,
        ]
        for p, note in [(scan.standard, "standard"), *others, *last]
    ]


def saturation_table(scan: ScanRecord) -> Table:
    """Each method at the k where it saturates.

    Args:
        scan: The whole scan.
    """
    saturated = [point for point in scan.points if scan.saturation[point.method] == point.k]
    return scan_table(saturated, scan, scan.recommended.may_be_recommended)


def _spurious(test: Point | Bias) -> str:
    return spurious_signal(test).replace("±", "+-")
