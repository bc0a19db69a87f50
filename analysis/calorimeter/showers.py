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
DEPTH_SCALE = 2.0  # radiation lengths
MOLIERE_RADIUS = 2.7  # holds about 90% of the energy
SPOT_ENERGY = 0.02  # exponentially distributed, which makes a resolution of 20% / sqrt(E)
HIT_THRESHOLD = 0.005
# About ten soft particles per unit of pseudorapidity, seen at eta = 2 from 3.2 m away.
PILEUP_DENSITY = 2e-4  # showers per collision and cm^2
PILEUP_ENERGY = 1.2  # their mean energy


def simulate_showers(events: int | range, pileup: int, energy: float = 50.0, seed: int = 0) -> Hits:
    """The hits of events with one photon each, on top of pile-up.

    An event's photon depends only on the seed and the event's number, so levels of pile-up compare pair by pair.

    Args:
        events: How many, or a range of their numbers.
        pileup: The mean number of collisions.
        energy: The photon's, in GeV.
        seed: Of all random numbers.
    """
    numbers = events if isinstance(events, range) else range(events)
    if not (numbers and pileup >= 0 and energy > 0):
        raise AnalysisError(
            f"showers need an event, a pile-up of 0 or more and a positive energy, not {events}, {pileup} and {energy}"
        )
    cells, energies = [], []
    for event in numbers:
        photon, soft = np.random.default_rng([seed, event, 0]), np.random.default_rng([seed, event, 1])
        deposit = _deposit(photon, np.array([energy]), photon.uniform(-0.5, 0.5, (2, 1)))
        showers = soft.poisson(soft.poisson(pileup) * PILEUP_DENSITY * CELLS**2)
        entry_points = soft.uniform(-CELLS / 2, CELLS / 2, (2, showers))
        deposit += _deposit(soft, soft.exponential(PILEUP_ENERGY, showers), entry_points)
        cells.append(np.flatnonzero(deposit > HIT_THRESHOLD))
        energies.append(deposit[cells[-1]])
    layer, row, column = np.unravel_index(np.concatenate(cells), (LAYERS, CELLS, CELLS))
    return Hits(
        event=np.repeat(numbers, [len(part) for part in cells]),
        x=column.astype(np.float64) - CELLS / 2,
        y=row.astype(np.float64) - CELLS / 2,
        layer=layer + 1,
        energy=np.concatenate(energies),
    )


def _deposit(rng: np.random.Generator, energies: Floats, entry_points: Floats) -> Floats:
    """The energy in each cell. The patch wraps around, so that pile-up is as dense at its edge as at its centre."""
    shower = np.repeat(np.arange(len(energies)), rng.poisson(energies / SPOT_ENERGY))
    spots = len(shower)
    # The photon converts after 9/7 of a radiation length on average; on average the maximum is at ln(E / Ec) + 0.5.
    conversion = rng.exponential(9 / 7, len(energies))[shower]
    maximum = np.maximum(np.log(energies / CRITICAL_ENERGY) + 0.5 - 9 / 7, 1)[shower]
    age = rng.gamma(1 + maximum / DEPTH_SCALE, DEPTH_SCALE)
    quantile = rng.random(spots)
    distance = MOLIERE_RADIUS * (0.1 + 0.17 * age / maximum) * np.sqrt(quantile / (1 - quantile))
    angle = rng.uniform(0, 2 * np.pi, spots)
    position = entry_points[:, shower] + distance * np.array([np.cos(angle), np.sin(angle)])
    column, row = np.rint(position + CELLS / 2).astype(np.int64) % CELLS
    layer = np.minimum(conversion + age, LAYERS).astype(np.int64)  # the extra one collects what leaks out
    cell, size = (layer * CELLS + row) * CELLS + column, LAYERS * CELLS**2
    return np.bincount(cell, rng.exponential(SPOT_ENERGY, spots), size)[:size].astype(np.float64)
