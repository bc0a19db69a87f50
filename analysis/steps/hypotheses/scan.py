"""From the results for each hypothesis to the range that they exclude, and to the global significance."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from analysis.config.hypotheses import CrossSection, Hypotheses, as_number
from analysis.inference.models.spec import Workspace
from analysis.records import Stored
from analysis.records.fit import LimitRecord, SignificanceRecord
from analysis.records.hypotheses import Excluded, HypothesisLimit, HypothesisScan, LargestExcess, Plane, ScanAxis
from analysis.records.scan import MEDIAN
from analysis.records.selection import CutflowRecord
from analysis.records.yields import BinnedYields
from analysis.steps.hypotheses.excluded_areas import doubtful_points, excluded_outlines, triangles_between
from analysis.steps.hypotheses.excluded_ranges import covered_ranges
from analysis.steps.hypotheses.look_elsewhere import global_significance
from analysis.steps.hypotheses.overlaps import apparent_strengths, bin_weights, overlap_matrix


@dataclass(frozen=True)
class Fitted:
    """The results for one hypothesis. There is no `significance` while blind."""

    limit: Stored[LimitRecord]
    workspace: Stored[Workspace]
    histograms: Stored[BinnedYields]
    significance: Stored[SignificanceRecord] | None = None


def gather_limits(
    scan: Hypotheses,
    signals: Sequence[str],
    fitted: Mapping[str, Fitted],
    cross_sections: Mapping[str, CrossSection | None],
    cutflow: CutflowRecord,
) -> HypothesisScan:
    """Return the table of a scan, with what it excludes and how significant its largest excess is.

    Args:
        scan: The `hypotheses` section.
        signals: The names of the signal processes.
        fitted: The results, by hypothesis.
        cross_sections: As the configuration gives them, by hypothesis.
        cutflow: Has the mean weight of each dataset.
    """
    axes = [ScanAxis(*axis) for axis in scan.axes]
    is_plane = len(axes) == 2
    subject = ScanAxis("point", "") if is_plane else axes[0]  # what the names of the points stand for
    names = list(fitted)
    if is_plane:
        names.sort(key=lambda name: scan.points[name].at or ())
    elif all(as_number(name) is not None for name in names):
        names.sort(key=float)
    limits = {name: fitted[name].limit.load() for name in names}
    overlaps = _overlaps(fitted, limits, signals)
    overlaps_with_next = [*np.diagonal(overlaps, offset=1).tolist(), None]  # the last point has no next one

    points = []
    warnings = _warnings(subject.name, limits)
    for name, overlap in zip(names, overlaps_with_next, strict=True):
        limit = limits[name]
        significance = fitted[name].significance
        in_pb = _in_pb(cross_sections[name], cutflow)
        if cross_sections[name] and in_pb is None:
            warnings.append(
                f"The limits are not in pb: for {subject.name} {name}, the files do not give a positive mean of the "
                "'weight' over all generated events, as after a skim. Give that point its 'cross_section'."
            )
        point = HypothesisLimit(
            name,
            value=None if is_plane else as_number(name),
            cross_section=in_pb,
            expected=list(limit.expected),
            observed=limit.observed,
            n_bins=limit.n_bins,
            overlap_with_next=None if is_plane else overlap,
            local_significance=significance.load().observed if significance else None,
            at=scan.points[name].at,
        )
        points.append(point)

    expected = [point.expected[MEDIAN] for point in points]
    observed = [point.observed for point in points if point.observed is not None]
    return HypothesisScan(
        subject.name,
        subject.unit,
        limits[names[0]].confidence_level,
        points,
        expected=_excluded(points, expected),
        observed=_excluded(points, observed) if observed else None,
        warnings=warnings,
        largest_excess=_largest_excess(points, overlaps),
        plane=_plane(axes, points, overlaps) if is_plane else None,
    )


def _in_pb(cross_section: CrossSection | None, cutflow: CutflowRecord) -> float | None:
    """Return the cross section that mu = 1 stands for, once each dataset has its `weight`; None if it is unknown."""
    if cross_section is None:
        return None
    total = cross_section.unweighted
    for dataset, part in cross_section.weighted.items():
        mean_weight = cutflow.sources[dataset].mean_weight
        if mean_weight is None:
            return None
        total += part * mean_weight
    return total if total > 0 else None


def _overlaps(fitted: Mapping[str, Fitted], limits: Mapping[str, LimitRecord], signals: Sequence[str]) -> NDArray:
    """Return the overlap of each pair of hypotheses, in the order of `limits`."""
    strengths = []
    for name, limit in limits.items():
        # A limit is about two standard deviations. Where the median is unbounded, any other one is near enough.
        candidates = (limit.expected[MEDIAN], *limit.expected, limit.observed or 1.0)
        one_sigma = next(filter(math.isfinite, candidates)) / 2
        weights = bin_weights(fitted[name].workspace.load(), one_sigma)
        histograms = fitted[name].histograms.load()
        strengths.append(apparent_strengths(weights, histograms, signals, list(limits), name))
    return overlap_matrix(np.array(strengths))


def _warnings(parameter: str, limits: Mapping[str, LimitRecord]) -> list[str]:
    """Return each warning of the limits once, with the hypotheses that it is about."""
    subjects: dict[str, list[str]] = {}
    for name, limit in limits.items():
        for warning in limit.warnings:
            subjects.setdefault(warning, []).append(name)
    return [f"For {parameter} {', '.join(names)}: {warning}" for warning, names in subjects.items()]


def _excluded(points: Sequence[HypothesisLimit], limits: Sequence[float]) -> Excluded:
    """Return the points that the limits exclude and, if all points are numbers, the ranges and the gaps in them."""
    names = [point.name for point, limit in zip(points, limits, strict=True) if limit < 1]
    values = [point.value for point in points if point.value is not None]
    if len(values) < len(points):
        return Excluded(names, ranges=[])
    overlaps = [point.overlap_with_next or 0.0 for point in points[:-1]]
    ranges = covered_ranges(values, limits, overlaps)
    gaps = []  # where two excluded points are too unlike to say anything of the signals between them
    for (_, end), (start, _) in pairwise(ranges):
        has_allowed_point = any(end < value < start for value in values)
        if not has_allowed_point:
            gaps.append((end, start))
    return Excluded(names, ranges, gaps)


def _plane(axes: Sequence[ScanAxis], points: Sequence[HypothesisLimit], overlaps: NDArray) -> Plane:
    """Return the expected and the observed contours of a scan of two parameters."""
    places = [point.at for point in points if point.at]
    triangles = triangles_between(places, overlaps)
    bands = np.transpose([point.expected for point in points]).tolist()
    observed = [point.observed for point in points if point.observed is not None]
    doubtful = doubtful_points(observed or bands[MEDIAN], triangles)
    return Plane(
        x=axes[0],
        y=axes[1],
        expected=[excluded_outlines(places, limits, triangles) for limits in bands],
        observed=excluded_outlines(places, observed, triangles) if observed else None,
        too_far_apart=[points[index].name for index in doubtful],
    )


def _largest_excess(points: Sequence[HypothesisLimit], overlaps: NDArray) -> LargestExcess | None:
    """Return the largest excess with its global significance; None while blind, or if there is no excess."""
    largest = max(points, key=lambda point: point.local_significance or 0.0)
    if not largest.local_significance:
        return None
    significance, p_value = global_significance(largest.local_significance, overlaps)
    return LargestExcess(largest.name, largest.local_significance, significance, p_value)
