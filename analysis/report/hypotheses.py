"""A scan of hypotheses as a table and in words."""

from analysis.records.hypotheses import Excluded, HypothesisScan
from analysis.report.tables import Row, Table

BANDS = ["-2 sigma", "-1 sigma", "median", "+1 sigma", "+2 sigma"]
LISTED_POINTS = 8


def title(scan: HypothesisScan) -> str:
    """Return a title that says what the numbers of `limit_table` are."""
    quantity = "the cross section in pb" if scan.in_pb else "mu"
    return f"{100 * scan.confidence_level:g}% CL upper limits on {quantity}"


def limit_table(scan: HypothesisScan) -> Table:
    """Return the limits with a row for each hypothesis."""
    header = [scan.axis_label]
    if scan.plane:
        header += [scan.plane.x.label, scan.plane.y.label]
    header += ["theory", "observed", *BANDS]
    if scan.has_significances:
        header.append("local Z")
    rows = []
    for point in scan.points:
        scale = scan.scale(point)
        row: Row = [point.name]
        row += [f"{value:.12g}" for value in point.at or ()]
        row.append(scale)
        row.append("blind" if point.observed is None else scale * point.observed)
        row += [scale * limit for limit in point.expected]
        if scan.has_significances:
            row.append(f"{point.local_significance:.2f}")
        rows.append(row)
    return header, rows


def sentences(scan: HypothesisScan) -> list[str]:
    """Return sentences on what is excluded, what is expected to be, and how significant the largest excess is."""
    said = exclusion_sentences(scan)
    if scan.has_significances:
        said.append(excess_sentence(scan))
    return said


def exclusion_sentences(scan: HypothesisScan) -> list[str]:
    """Return sentences on what is excluded, what is expected to be, and where the points are too far apart to tell."""
    level = f"{100 * scan.confidence_level:g}% CL"
    said = []
    if scan.observed:
        said.append(f"Excluded at {level}: {_in_words(scan, scan.observed)}.")
    said.append(f"Expected to be excluded at {level}: {_in_words(scan, scan.expected)}.")

    excluded = scan.observed or scan.expected
    gaps = [f"from {_value(scan, low)} to {_value(scan, high)}" for low, high in excluded.gaps]
    if gaps:
        said.append(f"The points are too far apart to exclude a signal between them {', and '.join(gaps)}.")
    if scan.plane and scan.plane.too_far_apart:
        names = ", ".join(scan.plane.too_far_apart[:LISTED_POINTS])
        if len(scan.plane.too_far_apart) > LISTED_POINTS:
            names += f" and {len(scan.plane.too_far_apart) - LISTED_POINTS} more"
        said.append(f"The points are too far apart to exclude every signal between {names}.")
    return said


def excess_sentence(scan: HypothesisScan) -> str:
    """Return a sentence with the local and the global significance of the largest excess of an unblinded scan."""
    excess = scan.largest_excess
    if excess is None:
        return "No hypothesis shows an excess."
    where = f"{scan.parameter} {excess.name} {scan.unit}".strip()
    return (
        f"The largest excess, at {where}, has a local significance of {excess.local_significance:.2f} sigma, and a "
        f"global one of {excess.global_significance:.2f} sigma (p = {excess.global_p_value:.2g}) over all hypotheses."
    )


def _in_words(scan: HypothesisScan, excluded: Excluded) -> str:
    """Return text such as "mass from 200 GeV to 450 GeV"."""
    if not excluded.points:
        return "none of the hypotheses"
    if scan.plane:
        return f"{len(excluded.points)} of the {len(scan.points)} points in {scan.plane.x.name} and {scan.plane.y.name}"
    if all(low == high for low, high in excluded.ranges):
        return f"{scan.parameter} {', '.join(excluded.points)} {scan.unit}".strip()
    notes = {scan.points[0].value: " (where the scan starts)", scan.points[-1].value: " (where the scan ends)"}
    pieces = []
    for low, high in excluded.ranges:
        start = _value(scan, low)
        end = _value(scan, high)
        if start == end:
            pieces.append(f"at {start}")
        else:
            pieces.append(f"from {start}{notes.get(low, '')} to {end}{notes.get(high, '')}")
    return f"{scan.parameter} {', and '.join(pieces)}"


def _value(scan: HypothesisScan, value: float) -> str:
    """Return a value with its unit. A point's is exact; any other is an interpolation, good to four digits at most."""
    if all(point.value != value for point in scan.points):
        value = float(f"{value:.4g}")
    return f"{value:.12g} {scan.unit}".strip()
