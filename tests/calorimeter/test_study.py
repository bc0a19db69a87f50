import dataclasses
import json

import numpy as np
import pytest

from analysis.calorimeter import Hits, measure_clusters, simulate_showers
from analysis.calorimeter.study import cluster_hits, photon_labels, pileup_study
from analysis.config.calorimeter import Calorimeter
from analysis.errors import AnalysisError
from analysis.plots.calorimeter import shape_distributions, shapes_against_pileup


def hits_of(rows):
    event, x, y, layer, energy = np.array(rows, float).T
    return Hits(event.astype(int), x, y, layer, energy)


def test_cluster_shapes_by_hand():
    hits = hits_of(
        [(8, 0, 0, 1, 3), (2, 5, 6, 7, 2), (8, 4, 0, 9, 1), (8, 9, 9, 9, 9), (8, 1, 1, 2, 5), (5, 0, 0, 0, 1)]
    )
    clusters = measure_clusters(hits, np.array([1, 0, 1, -1, 0, -1]))
    expected = [(2, 0, 1, 2, 5, 6, 0, 7, 0), (8, 0, 1, 5, 1, 1, 0, 2, 0), (8, 1, 2, 4, 1, 0, 3**0.5, 3, 12**0.5)]
    np.testing.assert_allclose(np.column_stack(list(vars(clusters).values())), expected)

    with_gaps = measure_clusters(hits, [3, 2, 3, -1, 0, -1])
    assert with_gaps.cluster.tolist() == [2, 0, 3] and with_gaps.width.tolist() == clusters.width.tolist()
    with pytest.raises(AnalysisError, match="each of the 6 hits"):
        measure_clusters(hits, [0, 0])
    with pytest.raises(AnalysisError, match="need an event"):
        simulate_showers(0, pileup=0)


def test_showers_have_their_energy_resolution_and_moliere_radius():
    hits = simulate_showers(300, 0, energy=25)
    energy = np.bincount(hits.event, hits.energy)
    assert energy.mean() == pytest.approx(25, rel=0.02)
    assert energy.std() / 25 == pytest.approx(0.2 / np.sqrt(25), rel=0.12)
    assert hits.energy[np.hypot(hits.x, hits.y) < 2.7].sum() / energy.sum() == pytest.approx(0.9, abs=0.02)


def test_pileup_adds_its_energy_to_the_same_photons():
    alone, crowded = simulate_showers(40, 0), simulate_showers(40, 100)
    assert (crowded.energy.sum() - alone.energy.sum()) / 40 == pytest.approx(100 * 2e-4 * 3600 * 1.2, rel=0.1)
    after = dict(zip(zip(crowded.event, crowded.x, crowded.y, crowded.layer, strict=True), crowded.energy, strict=True))
    before = zip(alone.event, alone.x, alone.y, alone.layer, alone.energy, strict=True)
    assert all(after[tuple(cell)] >= energy for *cell, energy in before)


def test_an_event_does_not_depend_on_the_others():
    many = simulate_showers(5, 20)
    np.testing.assert_equal(vars(many[many.event >= 3]), vars(simulate_showers(range(3, 5), 20)))


def test_the_photon_is_the_cluster_with_most_energy_on_the_axis():
    hits = hits_of([(0, 0, 0, 1, 1), (0, 9, 0, 1, 50), (0, 1, 0, 1, 2), (0, 20, 0, 1, 1), (1, 9, 9, 1, 50)])
    assert photon_labels(hits, np.array([0, 0, 1, 1, 0])).tolist() == [-1, -1, 0, 0, -1]


def test_thresholds_count_hits_or_energy():
    hits = hits_of([(0, 0, 0, 1, 0.1), (0, 0, 0, 2, 0.3), (0, 0, 0, 3, -1), (0, 9, 0, 1, 5)])
    assert cluster_hits(hits, "dbscan", Calorimeter(dbscan={"min_points": 2})).tolist() == [0, 0, -1, -1]
    assert cluster_hits(hits, "dbscan", Calorimeter(dbscan={"min_energy": 2})).tolist() == [-1, -1, -1, 0]
    assert cluster_hits(hits, "cone", Calorimeter(min_hit_energy=0.1, cone={"seed_energy": 0})).tolist() == [
        -1,
        1,
        -1,
        0,
    ]


def test_the_defaults_start_level_and_widen_with_pileup():
    dbscan, cone, *crowded = pileup_study(Calorimeter(simulation={"events": 120, "pileup": [200, 0]}))
    assert dbscan.width.mean == pytest.approx(cone.width.mean, rel=0.01)
    assert dbscan.response.mean == pytest.approx(cone.response.mean, rel=0.01)
    for before, after in zip((dbscan, cone), crowded, strict=True):
        assert before.efficiency == after.efficiency == 1
        assert after.width.mean > before.width.mean + 5 * after.width.error


def test_a_study_that_finds_no_photon_says_so():
    points = pileup_study(Calorimeter(min_hit_energy=1e3, simulation={"events": 2, "pileup": 0}))
    assert [(point.efficiency, point.width.mean) for point in points] == [(0, None)] * 2
    assert json.dumps([dataclasses.asdict(point) for point in points], allow_nan=False)
    assert len(shapes_against_pileup(points).axes) == len(shape_distributions(points).axes) == 3
