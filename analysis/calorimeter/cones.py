"""The seeded cone algorithm."""

import numpy as np
from numba import njit

from analysis.calorimeter.forest import NOISE
from analysis.calorimeter.grid import ROUNDING_MARGIN, Floats, Integers, sort_into_cells


@njit(cache=True, nogil=True)
def label_by_cones(x: Floats, y: Floats, energy: Floats, radius: float, seed_energy: float) -> Integers:
    """In order of falling energy, each seed that is still free takes all free hits within the radius."""
    order, cell_of, start, keys, stride = sort_into_cells(
        x, y, radius * (1 + ROUNDING_MARGIN), np.arange(len(x), dtype=np.uint32)
    )
    seeds = np.flatnonzero(energy >= seed_energy)
    labels, clusters = np.full(len(x), NOISE), 0
    for seed in seeds[np.argsort(-energy[seeds], kind="mergesort")]:
        if labels[seed] != NOISE:
            continue
        for row in range(-1, 2):
            centre = keys[cell_of[seed]] + row * stride
            for hit in order[start[np.searchsorted(keys, centre - 1)] : start[np.searchsorted(keys, centre + 2)]]:
                if labels[hit] == NOISE and (x[seed] - x[hit]) ** 2 + (y[seed] - y[hit]) ** 2 <= radius**2:
                    labels[hit] = clusters
        clusters += 1
    return labels
