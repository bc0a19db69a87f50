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
        """A row of (x, y) for each hit. This projects all layers onto one plane."""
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
    """Return the energy, position and shape of each cluster.

    Args:
        hits: Their energies must be positive.
        labels: Each hit's cluster within its event, as from `dbscan` or `cone`; negative for noise.
    """
    labels = np.asarray(labels)
    are_whole_numbers = labels.size == 0 or labels.dtype.kind in "iu"
    if labels.shape != hits.energy.shape or not are_whole_numbers:
        raise AnalysisError(f"labels must be one whole number for each of the {len(hits.energy)} hits")
    clustered = np.flatnonzero(labels >= 0)
    order, edges = group_by_event(hits.event[clustered])
    hits = hits[clustered[order]]
    labels = labels[clustered[order]].astype(np.int64)

    # Each label of each event, from 0 to the event's highest, gets a slot. The slots are counted through all events.
    event_starts = edges[:-1]
    slots_of_event = np.maximum.reduceat(labels, event_starts) + 1
    first_slot = np.cumsum(slots_of_event) - slots_of_event
    slot_of_hit = labels + np.repeat(first_slot, np.diff(edges))
    event_of_slot = np.repeat(hits.event[event_starts], slots_of_event)
    label_of_slot = np.arange(slots_of_event.sum()) - np.repeat(first_slot, slots_of_event)

    # The result has a row for each slot with hits. A cut on the hits may have left a label without any.
    has_hits = np.bincount(slot_of_hit) > 0
    row_of_slot = has_hits.cumsum() - 1
    row_of_hit = row_of_slot[slot_of_hit]
    energy = np.bincount(row_of_hit, hits.energy)

    def mean(values: np.ndarray) -> Floats:
        return np.bincount(row_of_hit, hits.energy * values) / energy

    x, y, depth = mean(hits.x), mean(hits.y), mean(hits.layer)
    dx = hits.x - x[row_of_hit]
    dy = hits.y - y[row_of_hit]
    d_layer = hits.layer - depth[row_of_hit]
    return Clusters(
        event=event_of_slot[has_hits],
        cluster=label_of_slot[has_hits],
        hits=np.bincount(row_of_hit),
        energy=energy.astype(np.float64),
        x=x,
        y=y,
        width=np.sqrt(mean(dx**2 + dy**2)),
        depth=depth,
        length=np.sqrt(mean(d_layer**2)),
    )
