"""Clusters as trees of a disjoint-set forest, whose nodes are points or cells.

`parent[node]` is the next node towards the root of its tree, and a root is its own parent. Two clusters are joined by
making the lower root the parent of the higher one, so no parent comes after its child.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from analysis.calorimeter.grid import Indices

NOISE = -1


@njit(cache=True, nogil=True, inline="always")
def find_root(parent: Indices, node: int) -> int:
    """Return the root of a node's tree, and halve the way to it for the next search."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@njit(cache=True, nogil=True)
def number_clusters(parent: Indices, node_of_hit: Indices, hit_is_core: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Return each node's cluster, or NOISE if its tree has no core hit.

    The clusters are numbered in the order of their first core hits, as scikit-learn's are.
    """
    # Parents come first, so one pass makes every node's parent its root.
    for node in range(len(parent)):
        parent[node] = parent[parent[node]]
    cluster_of_root = np.full(len(parent), NOISE, np.int32)
    n_clusters = 0
    for hit in range(len(node_of_hit)):
        root = parent[node_of_hit[hit]]
        if hit_is_core[hit] & (cluster_of_root[root] == NOISE):
            cluster_of_root[root] = n_clusters
            n_clusters += 1
    return cluster_of_root[parent]
