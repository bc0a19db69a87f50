"""How the cluster of a simulated photon changes with pile-up, for each algorithm."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from analysis.calorimeter.clustering import cone, dbscan
from analysis.calorimeter.forest import NOISE
from analysis.calorimeter.grid import Integers
from analysis.calorimeter.hits import Hits, measure_clusters
from analysis.calorimeter.showers import simulate_showers
from analysis.config.calorimeter import ALGORITHMS, Calorimeter

AXIS_RADIUS = 1.5  # cm: the photon's cell and the eight around it
EVENTS_AT_ONCE = 100


@dataclass(frozen=True)
class Distribution:
    """One value for each photon that was found. The summaries are None for fewer than two."""

    values: list[float]
    mean: float | None
    error: float | None  # of the mean
    spread: float | None  # standard deviation

    @classmethod
    def of(cls, values: list[float]) -> "Distribution":
        if len(values) < 2:
            return cls(values, None, None, None)
        spread = statistics.stdev(values)
        return cls(values, statistics.fmean(values), spread / math.sqrt(len(values)), spread)


@dataclass(frozen=True)
class PileupPoint:
    algorithm: str
    pileup: int
    efficiency: float
    width: Distribution  # cm
    length: Distribution  # layers
    response: Distribution  # the cluster's energy over the photon's


def cluster_hits(hits: Hits, algorithm: str, settings: Calorimeter, threads: int = 1) -> Integers:
    """Each hit's cluster in its event. Hits that do not exceed `min_hit_energy` take no part, and are noise."""
    used = hits.energy > settings.min_hit_energy
    hits, labels = hits[used], np.full(len(used), NOISE)
    if algorithm == "cone":
        radius, seed_energy = settings.cone.radius, settings.cone.seed_energy
        labels[used] = cone(hits.points, hits.energy, radius, seed_energy, event=hits.event, threads=threads)
    else:
        radius, threshold = settings.dbscan.radius, settings.dbscan.threshold
        weights = None if settings.dbscan.min_points else hits.energy
        labels[used] = dbscan(hits.points, radius, threshold, weights, event=hits.event, threads=threads)
    return labels


def photon_labels(hits: Hits, labels: Integers) -> Integers:
    """0 for the hits of each event's photon cluster, the one with the most energy near the axis; else noise.

    Matching by the cluster's centre would lose the photon just when pile-up has made its cluster large.
    """
    on_axis = np.flatnonzero((np.hypot(hits.x, hits.y) <= AXIS_RADIUS) & (labels != NOISE))
    events, index = np.unique(hits.event, return_inverse=True)
    energy = np.zeros((len(events), labels.max(initial=0) + 1))
    np.add.at(energy, (index[on_axis], labels[on_axis]), hits.energy[on_axis])
    return np.where((labels == energy.argmax(axis=1)[index]) & (energy.max(axis=1)[index] > 0), 0, NOISE)


def pileup_study(
    settings: Calorimeter, threads: int = 1, progress: Callable[[float], None] = lambda fraction: None
) -> list[PileupPoint]:
    """Both algorithms see the same events, and every level of pile-up the same photons."""
    showers, points = settings.simulation, []
    levels = sorted(set(showers.pileup))
    for level, pileup in enumerate(levels):
        found: dict[str, list[np.ndarray]] = {algorithm: [] for algorithm in ALGORITHMS}
        for start in range(0, showers.events, EVENTS_AT_ONCE):
            events = range(start, min(start + EVENTS_AT_ONCE, showers.events))
            hits = simulate_showers(events, pileup, showers.energy, showers.seed)
            for algorithm, parts in found.items():
                photons = measure_clusters(hits, photon_labels(hits, cluster_hits(hits, algorithm, settings, threads)))
                parts.append(np.array([photons.width, photons.length, photons.energy / showers.energy]))
            progress((level + events.stop / showers.events) / len(levels))
        for algorithm, parts in found.items():
            width, length, response = map(Distribution.of, np.hstack(parts).tolist())
            points.append(PileupPoint(algorithm, pileup, len(width.values) / showers.events, width, length, response))
    return points
