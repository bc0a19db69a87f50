"""A toy layered calorimeter: one photon an event, on top of soft showers from pile-up. Units are cm and GeV.

A shower is a Poisson number of energy spots. Their depth follows the usual gamma distribution, and their distance
from the axis f(r) = 2 r R^2 / (r^2 + R^2)^2, with R growing with depth.
"""

import numpy as np

from analysis.calorimeter.grid import Floats
from analysis.calorimeter.hits import Hits
from analysis.errors import AnalysisError

LAYERS = 28  # of one radiation length each
CELLS = 60  # of 1 cm, along each side; the photon enters anywhere in the cell that is centred on (0, 0)
CRITICAL_ENERGY = 0.01
CONVERSION_DEPTH = 9 / 7  # radiation lengths that a photon travels on average before it converts
DEPTH_SCALE = 2.0  # radiation lengths
MOLIERE_RADIUS = 2.7  # holds about 90% of the energy
SPOT_ENERGY = 0.02  # exponentially distributed, which makes a resolution of 20% / sqrt(E)
HIT_THRESHOLD = 0.005
# About ten soft particles per unit of pseudorapidity, seen at eta = 2 from 3.2 m away.
PILEUP_DENSITY = 2e-4  # showers per collision and cm^2
PILEUP_ENERGY = 1.2  # their mean energy


def simulate_showers(events: int | range, pileup: int, energy: float = 50.0, seed: int = 0) -> Hits:
    """Return the hits of events with one photon each, on top of pile-up.

    An event's photon depends only on the seed and the event's number, so levels of pile-up compare pair by pair.

    Args:
        events: How many, or a range of their numbers.
        pileup: The mean number of collisions.
        energy: The photon's energy in GeV.
        seed: Seeds all random numbers.
    """
    event_numbers = events if isinstance(events, range) else range(events)
    if not (event_numbers and pileup >= 0 and energy > 0):
        raise AnalysisError(
            f"showers need an event, a pile-up of 0 or more and a positive energy, not {events}, {pileup} and {energy}"
        )
    hit_cells, hit_energies = [], []
    for event in event_numbers:
        photon_rng = np.random.default_rng([seed, event, 0])
        entry_point = photon_rng.uniform(-0.5, 0.5, (2, 1))
        deposit = _deposit(photon_rng, np.array([energy]), entry_point)
        deposit += _pileup_deposit(np.random.default_rng([seed, event, 1]), pileup)
        cells = np.flatnonzero(deposit > HIT_THRESHOLD)
        hit_cells.append(cells)
        hit_energies.append(deposit[cells])

    layer, row, column = np.unravel_index(np.concatenate(hit_cells), (LAYERS, CELLS, CELLS))
    hits_per_event = [len(cells) for cells in hit_cells]
    return Hits(
        event=np.repeat(event_numbers, hits_per_event),
        x=column.astype(np.float64) - CELLS / 2,
        y=row.astype(np.float64) - CELLS / 2,
        layer=layer + 1,
        energy=np.concatenate(hit_energies),
    )


def _pileup_deposit(rng: np.random.Generator, pileup: int) -> Floats:
    """Return the energy that one event's pile-up leaves in each cell."""
    n_collisions = rng.poisson(pileup)
    n_showers = rng.poisson(n_collisions * PILEUP_DENSITY * CELLS**2)
    entry_points = rng.uniform(-CELLS / 2, CELLS / 2, (2, n_showers))
    return _deposit(rng, rng.exponential(PILEUP_ENERGY, n_showers), entry_points)


def _deposit(rng: np.random.Generator, energies: Floats, entry_points: Floats) -> Floats:
    """Return the energy that showers leave in each cell, as a flat array in the order (layer, row, column).

    The patch wraps around, so that pile-up is as dense at its edge as at its centre.

    Args:
        rng: The source of random numbers.
        energies: Each shower's energy.
        entry_points: A row of x and a row of y, with a column for each shower.
    """
    shower_of_spot = np.repeat(np.arange(len(energies)), rng.poisson(energies / SPOT_ENERGY))
    n_spots = len(shower_of_spot)

    # A spot's age is its depth behind the photon's conversion. On average the maximum is ln(E / Ec) + 0.5 deep.
    conversion_depth = rng.exponential(CONVERSION_DEPTH, len(energies))[shower_of_spot]
    depth_of_maximum = np.log(energies / CRITICAL_ENERGY) + 0.5
    age_at_maximum = np.maximum(depth_of_maximum - CONVERSION_DEPTH, 1)[shower_of_spot]
    age = rng.gamma(1 + age_at_maximum / DEPTH_SCALE, DEPTH_SCALE)

    # The share of f(r) within r is r^2 / (r^2 + R^2), so a uniform quantile q gives r = R sqrt(q / (1 - q)).
    median_distance = MOLIERE_RADIUS * (0.1 + 0.17 * age / age_at_maximum)
    quantile = rng.random(n_spots)
    distance = median_distance * np.sqrt(quantile / (1 - quantile))
    angle = rng.uniform(0, 2 * np.pi, n_spots)
    direction = np.array([np.cos(angle), np.sin(angle)])
    position = entry_points[:, shower_of_spot] + distance * direction

    column, row = np.rint(position + CELLS / 2).astype(np.int64) % CELLS
    layer = np.minimum(conversion_depth + age, LAYERS).astype(np.int64)  # the extra one collects what leaks out
    cell = (layer * CELLS + row) * CELLS + column
    n_cells = LAYERS * CELLS**2
    deposit = np.bincount(cell, rng.exponential(SPOT_ENERGY, n_spots), minlength=n_cells)
    return deposit[:n_cells].astype(np.float64)
