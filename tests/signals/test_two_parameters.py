"""A scan of hypotheses over two parameters."""

import itertools
import zipfile

import numpy as np
import pandas as pd
import pytest
import yaml
from matplotlib.path import Path
from scipy.stats import norm

from analysis.config import load_config
from analysis.errors import AnalysisError
from analysis.records.hypotheses import HypothesisScan
from analysis.steps.hypotheses.excluded_areas import doubtful_points, excluded_outlines, triangles_between
from analysis.steps.hypotheses.excluded_ranges import covered_ranges
from tests.tasks.law_runner import Law, named_file


def area(outlines):
    """By the shoelace formula, in which a hole counts as negative."""
    return (
        sum(x * next_y - next_x * y for line in outlines for (x, y), (next_x, next_y) in itertools.pairwise(line)) / 2
    )


def inside(outlines, places):
    return np.sum([Path(line).contains_points(places) for line in outlines] or [np.zeros(len(places))], axis=0) % 2 == 1


def grid(xs, ys):
    return [(float(x), float(y)) for x, y in itertools.product(xs, ys)]


def outlines_of(places, limits, overlaps=None):
    overlaps = np.ones((len(places),) * 2) if overlaps is None else overlaps
    return excluded_outlines(places, list(limits), triangles_between(places, overlaps))


def overlap_of_peaks(first, second, width):
    distances = np.linalg.norm(np.array(first)[:, None] - np.array(second), axis=2)
    return np.exp(-((distances / width) ** 2) / 4)


def test_a_ring_has_its_area_and_its_hole():
    places = grid(np.linspace(1, 9, 33), np.linspace(100, 900, 33))
    radii = np.hypot(*((np.array(places) - [5, 500]) / [1, 100]).T)
    outlines = outlines_of(places, np.exp((radii - 1.5) * (radii - 3.5)))
    assert sorted(area([line]) / 100 for line in outlines) == pytest.approx([-np.pi * 1.5**2, np.pi * 3.5**2], rel=0.01)


def test_a_parameter_that_changes_nothing_leaves_the_ranges_of_the_other():
    masses, limits = [100, 200, 300, 400, 500], [0.1, 0.3, 0.5, 0.6, 3.0]
    places = grid(masses, [1, 2])
    along = np.array(places)[:, :1]
    outlines = outlines_of(places, np.repeat(limits, 2), overlap_of_peaks(along, along, 55))
    ranges = covered_ranges(masses, limits, [np.exp(-((100 / 55) ** 2) / 4)] * 4)
    assert area(outlines) == pytest.approx(sum(high - low for low, high in ranges))
    assert 100 < area(outlines) < 200


@pytest.mark.parametrize("seed", range(5))
def test_a_peak_anywhere_within_the_contour_would_have_been_seen(seed):
    rng = np.random.default_rng(seed)
    places = [tuple(place) for place in rng.uniform(1, 9, (60, 2)).tolist()]
    slope = rng.normal(0, 0.3, 2)

    def limit_at(where):
        return 0.6 * np.exp((np.array(where) - 5) @ slope)

    outlines = outlines_of(places, limit_at(places), overlap_of_peaks(places, places, 1.0))
    signals = rng.uniform(0, 10, (3000, 2))
    claimed = signals[inside(outlines, signals)]
    assert len(claimed) / 30 == pytest.approx(area(outlines), abs=3) and len(claimed) > 100
    # The fit of the nearest point sees the share of a signal that is their overlap.
    assert (limit_at(claimed) / overlap_of_peaks(claimed, places, 1.0).max(axis=1) < 1).all()


def test_nothing_is_excluded_between_unlike_points_across_zero_or_beside_an_unbounded_limit():
    places = grid([1, 2], [-1, 1, 2])
    limits = [0.01] * 6
    assert area(outlines_of(places, limits)) == pytest.approx(1)
    assert area(outlines_of(places, [0.01, 0.01, np.inf, 0.01, 0.01, np.inf])) == 0
    assert outlines_of(places, limits, np.eye(6)) == []
    assert doubtful_points(limits, triangles_between(places, np.eye(6))) == list(range(6))


def configuration(places, **scan):
    datasets = {"B": {"files": "B.parquet", "weight": 1}, "data": {"files": "data.parquet", "data": True}}
    points = {}
    for mass, coupling in places:
        name = f"m{mass:g}_g{coupling:g}"
        datasets[name] = {"process": "X", "files": f"{name}.parquet", "unskimmed": True}
        datasets[name]["cross_section"] = 0.03 * coupling**2 * (200 / mass) ** 4
        points[name] = {"datasets": name, "at": [mass, coupling]}
    config = {
        "luminosity": 10,
        "event_id": [],
        "selection": {"features": ["mass"]},
        "classifier": "none",
        "processes": {"X": {"signal": True}, "B": {"norm_uncertainty": 0.1}},
        "regions": {"inclusive": {"variable": "mass", "edges": list(range(100, 301, 20))}},
        "datasets": datasets,
        "hypotheses": {"parameter": ["m", "g"], "unit": ["GeV", ""], "points": points} | scan,
        "plots": {"control_plots": False},
    }
    return yaml.safe_dump(config, sort_keys=False)


@pytest.mark.parametrize(
    ("places", "scan", "message"),
    [
        ([(1, 0.1), (2, 0.2), (3, 0.3)], {}, "they lie on one line"),
        ([(1, 1)], {}, "they lie on one line"),
        ([(1, 1), (2, 1), (1, 2)], {"parameter": "m", "unit": ""}, "at: this is for a scan of two"),
        ([(1, 1), (2, 1), (1, 2)], {"parameter": ["m", "g", "h"]}, "parameter: give one name"),
        ([(1, 1), (2, 1), (1, 2)], {"unit": ["GeV"]}, "unit: give one unit"),
        ([(1, 1)], {"points": {"a": "m1_g1"}}, "a: say where it lies"),
    ],
)
def test_mistakes_are_named(tmp_path, places, scan, message):
    (path := tmp_path / "analysis.yaml").write_text(configuration(places, **scan))
    with pytest.raises(AnalysisError, match=message):
        load_config(path)


@pytest.mark.slow
def test_the_contour_reaches_the_figure_the_report_and_hepdata(tmp_path):
    rng = np.random.default_rng(0)
    places = grid([180, 200, 220], [0.5, 2])
    for mass, coupling in places:
        signal = pd.DataFrame({"mass": rng.normal(mass, 20, 2000), "genWeight": 1.0})
        signal.to_parquet(tmp_path / f"m{mass:g}_g{coupling:g}.parquet")
    background = pd.DataFrame({"mass": np.linspace(100, 300, 20_000, endpoint=False)})
    background.to_parquet(tmp_path / "B.parquet")
    pd.concat([background, signal[["mass"]][:200]]).to_parquet(tmp_path / "data.parquet")
    law = Law(tmp_path)
    law.write(configuration(places))
    quick = ["--calculator", "asymptotic", "--workers", 1, "--unblind"]

    figure = named_file(law.run("PlotHypotheses", *quick), ".png")
    page = named_file(law.run("Report", *quick), "report.html")
    assert figure.read_bytes() == page.with_name("hypotheses.png").read_bytes()
    scan = HypothesisScan.load(next(law.output.glob("ScanHypotheses/*/hypotheses.json")))
    areas = [area(outlines) for outlines in scan.plane.expected]
    assert areas == sorted(set(areas), reverse=True) and 0 < area(scan.plane.observed) < areas[2]
    assert "3 of the 6 points in m and g" in page.read_text()
    # Points that differ only in rate are one trial.
    assert 1 < scan.largest_excess.global_p_value / norm.sf(scan.largest_excess.local_significance) < 3

    with zipfile.ZipFile(page.with_name("hepdata.zip")) as archive:
        table = yaml.safe_load(archive.read("contour_observed_1.yaml"))
    columns = [column["values"] for column in table["independent_variables"] + table["dependent_variables"]]
    assert [(x["value"], y["value"]) for x, y in zip(*columns, strict=True)] == scan.plane.observed[0]
