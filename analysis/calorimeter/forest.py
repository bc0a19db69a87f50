"""Clusters as trees of a disjoint-set forest, whose nodes are points or cells."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from analysis.calorimeter.grid import Indices

NOISE = -1


@njit(cache=True, nogil=True, inline="always")
def find_root(parent: Indices, cell: int) -> int:
    while parent[cell] != cell:
        parent[cell] = parent[parent[cell]]
        cell = parent[cell]
    return cell


@njit(cache=True, nogil=True)
def number_clusters(parent: Indices, node_of: Indices, is_core: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Each node's cluster, numbered in the order of their first core hits. No parent may come after its child."""
    for node in range(len(parent)):
        parent[node] = parent[parent[node]]
    number, clusters = np.full(len(parent), NOISE, np.int32), 0
    for hit in range(len(node_of)):
        root = parent[node_of[hit]]
        if is_core[hit] & (number[root] == NOISE):
            number[root] = clusters
            clusters += 1
    return number[parent]
