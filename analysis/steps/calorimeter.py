"""Clustering of calorimeter hits."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from analysis.calorimeter import measure_clusters, simulate_showers
from analysis.calorimeter.hits import Hits
from analysis.calorimeter.reading import read_hits
from analysis.calorimeter.study import cluster_hits, pileup_study
from analysis.config import Analysis
from analysis.config.calorimeter import ALGORITHMS
from analysis.records.base import FORMAT_VERSION
from analysis.records.calorimeter import PileupRecord

Tables = dict[str, pa.Table]


def cluster_file(config: Analysis, path: str, algorithm: str, threads: int) -> Tables:
    """Return the tables "hits" and "clusters" of one file.

    Args:
        config: The `calorimeter` section.
        path: The file of hits.
        algorithm: "dbscan" or "cone".
        threads: How many threads may be used.
    """
    hits = read_hits(path, config.calorimeter.columns, config.calorimeter.tree)
    return _cluster(config, hits, algorithm, threads)


def cluster_showers(config: Analysis, events: range, pileup: int, algorithm: str, threads: int) -> Tables:
    """Return the tables "hits" and "clusters" of simulated showers.

    Args:
        config: The `calorimeter` section.
        events: The numbers of the events to simulate.
        pileup: The number of collisions in each.
        algorithm: "dbscan" or "cone".
        threads: How many threads may be used.
    """
    showers = config.calorimeter.simulation
    hits = simulate_showers(events, pileup, showers.energy, showers.seed)
    return _cluster(config, hits, algorithm, threads)


def _cluster(config: Analysis, hits: Hits, algorithm: str, threads: int) -> Tables:
    """Return the table "hits", with the cluster of each hit, and the table "clusters", with the shape of each."""
    labels = cluster_hits(hits, algorithm, config.calorimeter, threads)
    clusters = measure_clusters(hits, labels)
    metadata = {"format_version": str(FORMAT_VERSION)}
    return {
        "hits": pa.table(vars(hits) | {"cluster": labels}, metadata=metadata),
        "clusters": pa.table(vars(clusters), metadata=metadata),
    }


def study_pileup(
    config: Analysis, threads: int, progress: Callable[[float], None]
) -> tuple[PileupRecord, dict[str, bytes]]:
    """Return the shapes of photons against pile-up, and the files of their figures by name.

    Args:
        config: The `calorimeter` section.
        threads: How many threads may be used.
        progress: Called with the fraction done.
    """
    from analysis.plots.calorimeter import event_display, shape_distributions, shapes_against_pileup
    from analysis.plots.style import render

    section = config.calorimeter
    points = pileup_study(section, threads, progress)

    showers = section.simulation
    highest_pileup = max(showers.pileup)
    event = simulate_showers(1, highest_pileup, showers.energy, showers.seed)  # for the event display
    labels = {algorithm: cluster_hits(event, algorithm, section) for algorithm in ALGORITHMS}
    figures = {
        "pileup": shapes_against_pileup(points),
        "distributions": shape_distributions(points),
        "event": event_display(event, labels, f"pile-up {highest_pileup}"),
    }
    files = {}
    for name, figure in figures.items():
        for suffix, content in render(figure).items():
            files[f"{name}.{suffix}"] = content

    settings: dict[str, Any] = {"min_hit_energy": section.min_hit_energy}
    for name in (*ALGORITHMS, "simulation"):
        settings[name] = getattr(section, name).model_dump()
    return PileupRecord(settings, points), files
