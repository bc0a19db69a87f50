"""How the cluster of a simulated photon changes with pile-up, for each algorithm."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from analysis.calorimeter.clustering import cone, dbscan
from analysis.calorimeter.forest import NOISE
from analysis.calorimeter.grid import Integers
from analysis.calorimeter.hits import Clusters, Hits, measure_clusters
from analysis.calorimeter.showers import simulate_showers
from analysis.config.calorimeter import ALGORITHMS, Calorimeter, Showers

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
        """Return the values with their summaries."""
        if len(values) < 2:
            return cls(values, None, None, None)
        spread = statistics.stdev(values)
        return cls(values, statistics.fmean(values), spread / math.sqrt(len(values)), spread)


@dataclass(frozen=True)
class PileupPoint:
    """The photons' clusters from one algorithm at one level of pile-up."""

    algorithm: str
    pileup: int
    efficiency: float  # the share of the photons that have a cluster
    width: Distribution  # cm
    length: Distribution  # layers
    response: Distribution  # the cluster's energy over the photon's


def cluster_hits(hits: Hits, algorithm: str, settings: Calorimeter, threads: int = 1) -> Integers:
    """Return each hit's cluster in its event. Hits that do not exceed `min_hit_energy` take no part, and are noise."""
    labels = np.full(len(hits.energy), NOISE)
    is_used = hits.energy > settings.min_hit_energy
    used = hits[is_used]
    if algorithm == "cone":
        radius, seed_energy = settings.cone.radius, settings.cone.seed_energy
        labels[is_used] = cone(used.points, used.energy, radius, seed_energy, event=used.event, threads=threads)
    else:
        radius, threshold = settings.dbscan.radius, settings.dbscan.threshold
        weights = None if settings.dbscan.min_points else used.energy
        labels[is_used] = dbscan(used.points, radius, threshold, weights, event=used.event, threads=threads)
    return labels


def photon_labels(hits: Hits, labels: Integers) -> Integers:
    """Return 0 for the hits of each event's photon cluster, and NOISE for all others.

    The photon's is the cluster with the most energy near the axis. Matching by the cluster's centre would lose the
    photon just when pile-up has made its cluster large.
    """
    events, event_of_hit = np.unique(hits.event, return_inverse=True)
    is_near_axis = np.hypot(hits.x, hits.y) <= AXIS_RADIUS
    counted = np.flatnonzero(is_near_axis & (labels != NOISE))
    axis_energy = np.zeros((len(events), labels.max(initial=0) + 1))  # by event and cluster
    np.add.at(axis_energy, (event_of_hit[counted], labels[counted]), hits.energy[counted])

    photon_cluster = axis_energy.argmax(axis=1)
    has_photon = axis_energy.max(axis=1) > 0
    is_photon = has_photon[event_of_hit] & (labels == photon_cluster[event_of_hit])
    return np.where(is_photon, 0, NOISE)


def pileup_study(
    settings: Calorimeter, threads: int = 1, progress: Callable[[float], None] = lambda fraction: None
) -> list[PileupPoint]:
    """Return a point for each level of pile-up and each algorithm.

    Both algorithms see the same events, and every level of pile-up the same photons. `progress` is called with the
    fraction done.
    """
    showers = settings.simulation
    levels = sorted(set(showers.pileup))
    points = []
    for levels_done, pileup in enumerate(levels):
        photons: dict[str, list[Clusters]] = {algorithm: [] for algorithm in ALGORITHMS}
        for start in range(0, showers.events, EVENTS_AT_ONCE):
            events = range(start, min(start + EVENTS_AT_ONCE, showers.events))
            hits = simulate_showers(events, pileup, showers.energy, showers.seed)
            for algorithm in ALGORITHMS:
                labels = cluster_hits(hits, algorithm, settings, threads)
                photons[algorithm].append(measure_clusters(hits, photon_labels(hits, labels)))
            progress((levels_done + events.stop / showers.events) / len(levels))
        for algorithm in ALGORITHMS:
            points.append(_summarise(algorithm, pileup, photons[algorithm], showers))
    return points


def _summarise(algorithm: str, pileup: int, photons: list[Clusters], showers: Showers) -> PileupPoint:
    """Return one point of the study, from the photons' clusters in each group of events."""
    width = np.concatenate([clusters.width for clusters in photons])
    length = np.concatenate([clusters.length for clusters in photons])
    energy = np.concatenate([clusters.energy for clusters in photons])
    return PileupPoint(
        algorithm=algorithm,
        pileup=pileup,
        efficiency=len(energy) / showers.events,
        width=Distribution.of(width.tolist()),
        length=Distribution.of(length.tolist()),
        response=Distribution.of((energy / showers.energy).tolist()),
    )
