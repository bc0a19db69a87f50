"""A scan of hypotheses as a table and in words."""

from analysis.records.hypotheses import Excluded, HypothesisScan
from analysis.report.tables import Table

BANDS = ["-2 sigma", "-1 sigma", "median", "+1 sigma", "+2 sigma"]


def title(scan: HypothesisScan) -> str:
    """What the numbers of `limit_table` are.

    Args:
        scan: The result of ScanHypotheses.
    """
    return f"{100 * scan.confidence_level:g}% CL upper limits on {'the cross section in pb' if scan.in_pb else 'mu'}"


def limit_table(scan: HypothesisScan) -> Table:
    """A row for each hypothesis.

    Args:
        scan: The result of ScanHypotheses.
    """
    return [scan.axis_label, "theory", "observed", *BANDS], [
        [
            point.name,
            scale,
            "blind" if point.observed is None else scale * point.observed,
            *(scale * limit for limit in point.expected),
        ]
        for point in scan.points
        for scale in [scan.scale(point)]
    ]


def sentences(scan: HypothesisScan) -> list[str]:
    """What is excluded, and what is expected to be.

    Args:
        scan: The result of ScanHypotheses.
    """
    level = f"{100 * scan.confidence_level:g}% CL"
    expected = f"Expected to be excluded at {level}: {_in_words(scan, scan.expected)}."
    return [f"Excluded at {level}: {_in_words(scan, scan.observed)}.", expected] if scan.observed else [expected]


def _in_words(scan: HypothesisScan, excluded: Excluded) -> str:
    if not excluded.points:
        return "none of the hypotheses"
    if not excluded.ranges or len(scan.points) == 1:
        return f"{scan.parameter} {', '.join(excluded.points)} {scan.unit}".strip()
    first, last = scan.points[0].value, scan.points[-1].value

    def end(value: float) -> str:
        note = " (where the scan starts)" if value == first else " (where the scan ends)" if value == last else ""
        return f"{float(f'{value:.4g}'):g} {scan.unit}".strip() + note

    return f"{scan.parameter} " + ", and ".join(f"from {end(low)} to {end(high)}" for low, high in excluded.ranges)
