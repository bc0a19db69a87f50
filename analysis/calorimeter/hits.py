"""Calorimeter hits, and the shapes of their clusters."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from analysis.calorimeter.clustering import group_by_event
from analysis.calorimeter.grid import Floats, Integers
from analysis.errors import AnalysisError


@dataclass(frozen=True)
class Hits:
    """Columns with one entry a hit. Indexing takes some of the hits."""

    event: np.ndarray
    x: Floats
    y: Floats
    layer: np.ndarray
    energy: Floats

    def __getitem__(self, index: np.ndarray | slice) -> "Hits":
        return Hits(**{name: column[index] for name, column in vars(self).items()})

    @property
    def points(self) -> Floats:
        """All layers projected onto one plane; hits behind one another stay separate points."""
        return np.column_stack([self.x, self.y])


@dataclass(frozen=True)
class Clusters:
    """One entry a cluster, by event and then by label. Means and spreads are weighted by energy."""

    event: np.ndarray
    cluster: Integers
    hits: Integers
    energy: Floats
    x: Floats
    y: Floats
    width: Floats  # root mean square distance from (x, y)
    depth: Floats  # mean layer
    length: Floats  # standard deviation of the layer


def measure_clusters(hits: Hits, labels: ArrayLike) -> Clusters:
    """The energy, position and shape of each cluster.

    Args:
        hits: Of positive energy.
        labels: Each hit's cluster within its event, as from `dbscan` or `cone`; negative for noise.
    """
    if (labels := np.asarray(labels)).shape != hits.energy.shape or (labels.size and labels.dtype.kind not in "iu"):
        raise AnalysisError(f"labels must be one whole number for each of the {len(hits.energy)} hits")
    member = np.flatnonzero(labels >= 0)
    order, edges = group_by_event(hits.event[member])
    hits, labels = hits[member[order]], labels[member[order]].astype(np.int64)
    counts = np.maximum.reduceat(labels, edges[:-1]) + 1
    first = np.cumsum(counts) - counts
    index = labels + np.repeat(first, np.diff(edges))
    is_found = np.bincount(index) > 0  # a cut on the hits may have left a label without any
    index = (is_found.cumsum() - 1)[index]
    energy = np.bincount(index, hits.energy)

    def mean(values: np.ndarray) -> Floats:
        return np.bincount(index, hits.energy * values) / energy

    x, y, depth = mean(hits.x), mean(hits.y), mean(hits.layer)
    return Clusters(
        event=np.repeat(hits.event[edges[:-1]], counts)[is_found],
        cluster=(np.arange(counts.sum()) - np.repeat(first, counts))[is_found],
        hits=np.bincount(index),
        energy=energy.astype(np.float64),
        x=x,
        y=y,
        width=np.sqrt(mean((hits.x - x[index]) ** 2 + (hits.y - y[index]) ** 2)),
        depth=depth,
        length=np.sqrt(mean((hits.layer - depth[index]) ** 2)),
    )
