"""Four-vectors as arrays (px, py, pz, E) of shape (4, events), in GeV."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def four_vector(px: Floats, py: Floats, rapidity: Floats, mass: Floats | float) -> Floats:
    """Return the four-vector with this transverse momentum, rapidity and mass."""
    transverse_mass = np.sqrt(px**2 + py**2 + mass**2)
    return np.array([px, py, transverse_mass * np.sinh(rapidity), transverse_mass * np.cosh(rapidity)])


def invariant_mass(vector: Floats) -> Floats:
    """Return the mass of a four-vector, or 0 where rounding makes its square negative."""
    px, py, pz, energy = vector
    return np.sqrt(np.maximum(energy**2 - px**2 - py**2 - pz**2, 0))


def decay(
    rng: np.random.Generator,
    parent: Floats,
    first_mass: Floats | float = 0.0,
    second_mass: Floats | float = 0.0,
    cos_theta: Floats | None = None,
) -> tuple[Floats, Floats]:
    """Return the four-vectors of the two daughters of a decay.

    Args:
        rng: The source of random numbers.
        parent: The four-vector that decays.
        first_mass, second_mass: The daughters' masses.
        cos_theta: The cosine of the first daughter's angle to the beam, in the parent's frame. Without it the decay is
            isotropic.
    """
    parent_momentum, parent_energy = parent[:3], parent[3]
    parent_mass = invariant_mass(parent)
    n_events = len(parent_mass)

    # The first daughter in the parent's frame.
    energy = (parent_mass**2 + first_mass**2 - second_mass**2) / (2 * parent_mass)
    if cos_theta is None:
        cos_theta = rng.uniform(-1, 1, n_events)
    sin_theta = np.sqrt(1 - cos_theta**2)
    phi = rng.uniform(-np.pi, np.pi, n_events)
    direction = np.array([sin_theta * np.cos(phi), sin_theta * np.sin(phi), cos_theta])
    momentum = np.sqrt(np.maximum(energy**2 - first_mass**2, 0)) * direction

    # The Lorentz boost of (p, e) from the frame of a parent (P, E) of mass M:
    # p' = p + P (p.P / (E + M) + e) / M and e' = (E e + p.P) / M.
    dot_product = (momentum * parent_momentum).sum(axis=0)
    push = dot_product / (parent_energy + parent_mass) + energy
    boosted_momentum = momentum + parent_momentum * push / parent_mass
    boosted_energy = (parent_energy * energy + dot_product) / parent_mass
    first = np.vstack([boosted_momentum, boosted_energy])
    return first, parent - first


def breit_wigner(rng: np.random.Generator, size: int, mass: float, width: float) -> Floats:
    """Return `size` masses from a Breit-Wigner distribution, within ten widths of the pole."""
    # The tangent of a uniform angle has that distribution, in units of half the width.
    max_angle = np.arctan(20)
    return mass + width / 2 * np.tan(rng.uniform(-max_angle, max_angle, size))
