"""Clustering of calorimeter hits."""

from collections.abc import Callable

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
    """The tables "hits" and "clusters" of one file.

    Args:
        config: The `calorimeter` section.
        path: The file of hits.
        algorithm: "dbscan" or "cone".
        threads: How many may be used.
    """
    return _cluster(config, read_hits(path, config.calorimeter.columns, config.calorimeter.tree), algorithm, threads)


def cluster_showers(config: Analysis, events: range, pileup: int, algorithm: str, threads: int) -> Tables:
    """The tables "hits" and "clusters" of simulated showers.

    Args:
        config: The `calorimeter` section.
        events: The numbers of the events to simulate.
        pileup: The number of collisions in each.
        algorithm: "dbscan" or "cone".
        threads: How many may be used.
    """
    showers = config.calorimeter.simulation
    return _cluster(config, simulate_showers(events, pileup, showers.energy, showers.seed), algorithm, threads)


def _cluster(config: Analysis, hits: Hits, algorithm: str, threads: int) -> Tables:
    labels = cluster_hits(hits, algorithm, config.calorimeter, threads)
    columns = {"hits": vars(hits) | {"cluster": labels}, "clusters": vars(measure_clusters(hits, labels))}
    return {name: pa.table(each, metadata={"format_version": str(FORMAT_VERSION)}) for name, each in columns.items()}


def study_pileup(
    config: Analysis, threads: int, progress: Callable[[float], None]
) -> tuple[PileupRecord, dict[str, bytes]]:
    """The shapes of photons against pile-up, and the files of their figures by name.

    Args:
        config: The `calorimeter` section.
        threads: How many may be used.
        progress: Called with the fraction done.
    """
    from analysis.plots.calorimeter import event_display, shape_distributions, shapes_against_pileup
    from analysis.plots.style import render

    section, showers = config.calorimeter, config.calorimeter.simulation
    points = pileup_study(section, threads, progress)
    event = simulate_showers(1, max(showers.pileup), showers.energy, showers.seed)
    labels = {algorithm: cluster_hits(event, algorithm, section) for algorithm in ALGORITHMS}
    figures = {
        "pileup": shapes_against_pileup(points),
        "distributions": shape_distributions(points),
        "event": event_display(event, labels, f"pile-up {max(showers.pileup)}"),
    }
    files = {f"{name}.{suffix}": content for name, each in figures.items() for suffix, content in render(each).items()}
    sections = {name: getattr(section, name).model_dump() for name in (*ALGORITHMS, "simulation")}
    return PileupRecord({"min_hit_energy": section.min_hit_energy, **sections}, points), files
