"""Four-vectors as arrays (px, py, pz, E) of shape (4, events), in GeV."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def four_vector(px: Floats, py: Floats, rapidity: Floats, mass: Floats | float) -> Floats:
    """The four-vector with this transverse momentum, rapidity and mass."""
    transverse_mass = np.sqrt(px**2 + py**2 + mass**2)
    return np.array([px, py, transverse_mass * np.sinh(rapidity), transverse_mass * np.cosh(rapidity)])


def invariant_mass(vector: Floats) -> Floats:
    """The mass of a four-vector; 0 where rounding makes its square negative."""
    return np.sqrt(np.maximum(vector[3] ** 2 - vector[0] ** 2 - vector[1] ** 2 - vector[2] ** 2, 0))


def decay(
    rng: np.random.Generator,
    parent: Floats,
    first_mass: Floats | float = 0.0,
    second_mass: Floats | float = 0.0,
    cos_theta: Floats | None = None,
) -> tuple[Floats, Floats]:
    """Two-body decay, isotropic in the parent's frame unless the first daughter's angle to the beam is given.

    Args:
        rng: The source of random numbers.
        parent: The four-vector that decays.
        first_mass: The first daughter's mass.
        second_mass: The second's.
        cos_theta: The cosine of that angle.
    """
    mass = invariant_mass(parent)
    energy = (mass**2 + first_mass**2 - second_mass**2) / (2 * mass)
    momentum = np.sqrt(np.maximum(energy**2 - first_mass**2, 0))
    cosine = rng.uniform(-1, 1, len(mass)) if cos_theta is None else cos_theta
    phi = rng.uniform(-np.pi, np.pi, len(mass))
    sine = np.sqrt(1 - cosine**2)
    at_rest = momentum * np.array([sine * np.cos(phi), sine * np.sin(phi), cosine])
    along = (at_rest * parent[:3]).sum(axis=0)
    boosted = at_rest + parent[:3] * (along / (parent[3] + mass) + energy) / mass
    first = np.vstack([boosted, (parent[3] * energy + along) / mass])
    return first, parent - first


def breit_wigner(rng: np.random.Generator, size: int, mass: float, width: float) -> Floats:
    """Masses within ten widths of the pole."""
    edge = np.arctan(20)
    return mass + width / 2 * np.tan(rng.uniform(-edge, edge, size))
