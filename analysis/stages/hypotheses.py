"""From the limit on each hypothesis to the range that they exclude."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby

from analysis.config.hypotheses import Hypotheses, as_number
from analysis.records.fit import LimitRecord
from analysis.records.hypotheses import Excluded, HypothesisLimit, HypothesisScan

MEDIAN = 2


def gather_limits(
    scan: Hypotheses, limits: Mapping[str, LimitRecord], cross_sections: Mapping[str, float | None]
) -> HypothesisScan:
    """The table of a scan, and what it excludes.

    Args:
        scan: The `hypotheses` section.
        limits: By hypothesis.
        cross_sections: In pb, by hypothesis.
    """
    points = [
        HypothesisLimit(name, as_number(name), cross_sections[name], list(each.expected), each.observed, each.n_bins)
        for name, each in limits.items()
    ]
    if all(point.value is not None for point in points):
        points.sort(key=lambda point: point.value or 0.0)
    observed = [point.observed for point in points if point.observed is not None]
    subjects: dict[str, list[str]] = {}
    for name, limit in limits.items():
        for warning in limit.warnings:
            subjects.setdefault(warning, []).append(name)
    return HypothesisScan(
        scan.parameter,
        scan.unit,
        next(iter(limits.values())).confidence_level,
        points,
        expected=_excluded(points, [point.expected[MEDIAN] for point in points]),
        observed=_excluded(points, observed) if observed else None,
        warnings=[f"For {scan.parameter} {', '.join(names)}: {warning}" for warning, names in subjects.items()],
    )


def _excluded(points: Sequence[HypothesisLimit], limits: Sequence[float]) -> Excluded:
    values = [point.value for point in points if point.value is not None]
    names = [point.name for point, limit in zip(points, limits, strict=True) if limit < 1]
    return Excluded(names, excluded_ranges(values, limits) if len(values) == len(points) else [])


def excluded_ranges(values: Sequence[float], limits: Sequence[float]) -> list[tuple[float, float]]:
    """Where the limit on mu is below 1, with its logarithm taken as linear between two points, and never beyond them.

    Args:
        values: The parameter at each point, rising.
        limits: The limit on mu at each.
    """

    def edge(inside: int, outside: int) -> float:
        if not 0 <= outside < len(values):
            return values[inside]
        share = math.log(limits[inside]) / math.log(limits[inside] / limits[outside])
        return values[inside] + share * (values[outside] - values[inside])

    runs = [list(run) for is_excluded, run in groupby(range(len(values)), lambda i: limits[i] < 1) if is_excluded]
    return [(edge(run[0], run[0] - 1), edge(run[-1], run[-1] + 1)) for run in runs]
