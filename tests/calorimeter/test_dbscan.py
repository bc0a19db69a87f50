import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import DBSCAN

from analysis.calorimeter import core_points, dbscan, simulate_showers
from analysis.calorimeter.dense import label_by_cells
from analysis.calorimeter.sparse import label_by_pairs
from analysis.errors import AnalysisError


def assert_equals_scikit_learn(points, radius, min_points, weights=None):
    """The public functions, and each of the two kernels whichever they chose."""
    points = np.array(points, float)
    # The brute-force search expands the square of the distance, and so rounds differently at the radius.
    reference = DBSCAN(radius, min_samples=min_points, algorithm="kd_tree").fit(points, sample_weight=weights)
    arguments = *points.T.copy(), np.ones(len(points)) if weights is None else weights, float(radius), float(min_points)
    public = dbscan(points, radius, min_points, weights), core_points(points, radius, min_points, weights)
    for labels, core in filter(None, (public, label_by_cells(*arguments), label_by_pairs(*arguments))):
        np.testing.assert_array_equal(np.flatnonzero(core), reference.core_sample_indices_)
        np.testing.assert_array_equal(labels, reference.labels_)


def ring(size, radius):
    angle = np.linspace(0, 2 * np.pi, size, endpoint=False)
    return radius * np.column_stack([np.cos(angle), np.sin(angle)])


@pytest.mark.parametrize(("radius", "min_points"), [(1, 2), (3, 5), (5, 10), (12, 60), (40, 400)])
def test_public_hits(shared_data, radius, min_points):
    hits = np.loadtxt(shared_data / "public" / "hits" / "toyDetector_10000.csv", delimiter=",", skiprows=1)
    assert_equals_scikit_learn(hits[:, :2], radius, min_points)


def test_showers_weighted_by_energy():
    hits = simulate_showers(1, 200)
    assert_equals_scikit_learn(hits.points, 1.5, 1, hits.energy)


@settings(max_examples=200)
@given(
    st.lists(st.tuples(st.integers(-8, 8), st.integers(-8, 8)), min_size=1, max_size=120),
    st.sampled_from([1, 2, 5, np.sqrt(2), np.sqrt(5)]),
    st.sampled_from([1, 0.1, 0.3, 1e-7]),
    st.sampled_from([0, 0.7, -1e6]),
    st.integers(1, 8),
)
def test_lattices_with_duplicates_and_points_at_the_radius(cells, radius, pitch, offset, min_points):
    assert_equals_scikit_learn(np.array(cells) * pitch + offset, radius * pitch, min_points)


@settings(max_examples=150)
@given(st.integers(0, 2**32), st.integers(1, 600), st.floats(0.01, 2), st.integers(1, 40), st.booleans())
def test_blobs_of_any_density(seed, size, spread, min_points, weighted):
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, 6, (10, 2))[rng.integers(10, size=size)] + rng.normal(0, spread, (size, 2))
    weights = np.append(1, rng.integers(0, 12, size - 1) / 4) if weighted else None  # scikit-learn refuses all zero
    assert_equals_scikit_learn(points, 1, min_points, weights)


@settings(max_examples=100)
@given(st.lists(st.tuples(*[st.floats(-1e150, 1e150) | st.floats(-3, 3)] * 2), min_size=1), st.integers(1, 4))
def test_coordinates_of_any_size(points, min_points):
    assert_equals_scikit_learn(points, 1, min_points)


@pytest.mark.parametrize("min_points", [1, 3, 5, 150])
@pytest.mark.parametrize(
    "points",
    [[[2, 3]], np.ones((200, 2)), ring(200, 1), ring(200, 30), np.vstack([ring(200, 1), [[0, 0]]])],
    ids=["one hit", "one spot", "small ring", "large ring", "ring and centre"],
)
def test_special_layouts(points, min_points):
    assert_equals_scikit_learn(points, 1, min_points)


def test_no_hits():
    for points in ([], np.empty((0, 2))):
        assert dbscan(points).shape == core_points(points).shape == dbscan(points, event=[]).shape == (0,)


def two_lines(size, gap):
    along = np.random.default_rng(0).uniform(0, 0.4, (2 * size, 1))
    return along * [1, 1] + np.repeat([[0, 0], [gap, -gap]], size, axis=0) / np.sqrt(2)


@pytest.mark.parametrize("gap", [0.9999, 0.999999, 1.000001, 1.01])
def test_crowds_that_barely_touch(gap):
    assert_equals_scikit_learn(two_lines(400, gap), 1, 5)


def test_one_pair_joins_two_crowds():
    points = two_lines(3000, 1.001)
    assert dbscan(points).max() == 1
    points[-1] = points[1234] + np.array([0.999, -0.999]) / np.sqrt(2)
    assert dbscan(points).max() == 0


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_memory_stays_linear_when_all_hits_are_neighbours():
    script = """
import re, numpy as np
from analysis.calorimeter import dbscan
peak = lambda: 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
points = np.random.default_rng(0).uniform(0, 1, (1_000_000, 2))
dbscan(points[:1000])
before = peak()
assert not dbscan(points).any()
print((peak() - before) / len(points))
"""
    assert float(subprocess.check_output([sys.executable, "-c", script])) < 150


@pytest.mark.parametrize("threads", [1, 3])
def test_events_are_clustered_apart_in_any_order(threads):
    rng = np.random.default_rng(0)
    points, event = rng.uniform(0, 10, (3000, 2)), rng.choice([7, -1, 2**40, *range(100, 120)], 3000)
    labels = dbscan(points, event=event, threads=threads)
    for each in np.unique(event):
        np.testing.assert_array_equal(labels[event == each], DBSCAN(1).fit_predict(points[event == each]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"points": [[0, 0], [np.nan, 1]]}, "points must be finite, but row 1"),
        ({"points": [[0, -np.inf], [0, 1]]}, "points must be finite, but row 0"),
        ({"points": [[0, 0, 0]]}, r"shape \(hits, 2\)"),
        ({"points": [["a", "b"]]}, "array of numbers"),
        ({"radius": 0}, "radius"),
        ({"radius": np.nan}, "radius"),
        ({"min_points": 0}, "min_points"),
        ({"weights": [1]}, "each of the 2 points"),
        ({"weights": [1, -1]}, "negative, but row 1"),
        ({"weights": [1, np.nan]}, "weights must be finite"),
        ({"event": [1, np.nan]}, "event"),
        ({"threads": 0}, "threads"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(AnalysisError, match=message):
        dbscan(**{"points": [[0, 0], [1, 1]]} | arguments)
