"""The seeded cone algorithm."""

import numpy as np
from numba import njit

from analysis.calorimeter.forest import NOISE
from analysis.calorimeter.grid import ROUNDING_MARGIN, Floats, Integers, sort_into_cells


@njit(cache=True, nogil=True)
def label_by_cones(x: Floats, y: Floats, energy: Floats, radius: float, seed_energy: float) -> Integers:
    """Return each hit's cone, or NOISE.

    In order of falling energy, each seed that is still free takes all free hits within the radius.
    """
    cells = sort_into_cells(x, y, radius * (1 + ROUNDING_MARGIN), np.arange(len(x), dtype=np.uint32))
    seeds = np.flatnonzero(energy >= seed_energy)
    seeds = seeds[np.argsort(-energy[seeds], kind="mergesort")]
    labels = np.full(len(x), NOISE)
    n_cones = 0
    for seed in seeds:
        if labels[seed] != NOISE:
            continue
        # A cell is as wide as the radius, so the cone lies within three cells in each of three rows.
        seed_key = cells.keys[cells.cell_of_hit[seed]]
        for row in range(-1, 2):
            middle_key = seed_key + row * cells.stride
            first_cell = np.searchsorted(cells.keys, middle_key - 1)
            stop_cell = np.searchsorted(cells.keys, middle_key + 2)
            for hit in cells.hits[cells.start[first_cell] : cells.start[stop_cell]]:
                if labels[hit] != NOISE:
                    continue
                if (x[seed] - x[hit]) ** 2 + (y[seed] - y[hit]) ** 2 <= radius**2:
                    labels[hit] = n_cones
        n_cones += 1
    return labels
