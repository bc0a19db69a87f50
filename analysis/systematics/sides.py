"""The two sides of a shape uncertainty in one channel, and what the options and the edits do to them."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from analysis.config.parameters import NuisanceEdit
from analysis.events.variations import direction_name
from analysis.inference.models.variations import factorise, rate_factors

LARGEST_MIRRORED_RATE = 1.8  # beyond it, a mirror image would leave next to nothing of a process


class VariedSums(Protocol):
    """The sums of weights of one channel, as arrays of shape (processes, bins)."""

    yields: NDArray
    variances: NDArray
    change: dict[str, NDArray]  # for each direction, varied minus nominal
    noise: dict[str, NDArray]  # the MC variance of that


class Sides(NamedTuple):
    """Changes of the yields at +1 and at -1 sigma, and their MC variances. Both have the shape (2, processes, bins)."""

    change: NDArray
    noise: NDArray


def measured_sides(name: str, sums: VariedSums, mirror_parts: bool) -> Sides | None:
    """Return the sides of an uncertainty as its events give them, or None if no event of the channel varies.

    Args:
        name: The uncertainty's name.
        sums: The channel's sums of weights.
        mirror_parts: Whether a missing side is the mirror image of the rate times that of the shape, as in cabinetry.
    """
    up, down = direction_name(name, "up"), direction_name(name, "down")
    if down in sums.change:
        return Sides(np.array([sums.change[up], sums.change[down]]), np.array([sums.noise[up], sums.noise[down]]))
    if up not in sums.change:
        return None
    change = np.array([sums.change[up], _mirrored(sums.change[up], sums.yields, mirror_parts)])
    # The two sides are one measurement, which is as good as two of twice the noise.
    return Sides(change, np.array([2 * sums.noise[up]] * 2))


def _mirrored(change: NDArray, yields: NDArray, mirror_parts: bool) -> NDArray:
    """Return the change of the yields on the side that is not given."""
    rate = rate_factors(yields, yields + change)
    is_large = rate > LARGEST_MIRRORED_RATE
    by_parts = is_large | (mirror_parts & (rate > 0))
    if not by_parts.any():
        return -change
    rate = np.where(by_parts, rate, 1.0)
    mirrored_rate = np.where(is_large, 1 / rate, 2 - rate)
    mirrored_shape = 2 * yields - (yields + change) / rate[:, None]
    return np.where(by_parts[:, None], mirrored_rate[:, None] * mirrored_shape - yields, -change)


def without_rate(changes: NDArray, yields: NDArray) -> NDArray:
    """Return changes of shape (..., processes, bins) after each varied process is scaled back to its nominal yield."""
    rate = rate_factors(yields, yields + changes)[..., None]
    scale = np.divide(1, rate, out=np.ones_like(rate), where=rate > 0)
    return np.where(rate > 0, changes * scale + yields * (scale - 1), 0.0)


def symmetrised(sides: Sides) -> Sides:
    """Return sides that are both half the difference between the given ones."""
    return Sides((sides.change - sides.change[::-1]) / 2, sides.noise)


def edited_sides(sides: Sides, yields: NDArray, edit: NuisanceEdit) -> Sides:
    """Return the sides after an entry of `nuisances` has kept a part of them, symmetrised them and scaled them."""
    if edit.shape_only:
        sides = Sides(without_rate(sides.change, yields), sides.noise)
    if edit.rate_only:
        rate = rate_factors(yields, yields + sides.change)
        sides = Sides(yields * (rate[..., None] - 1), np.zeros_like(sides.noise))
    if edit.symmetrise:
        sides = symmetrised(sides)
    if edit.scale != 1:  # the new sides lie where the parameter had the values +-scale
        factors, templates = factorise(yields, yields + sides.change)
        varied = factors[..., None] ** edit.scale * (yields + edit.scale * (templates - yields))
        sides = Sides(varied - yields, edit.scale**2 * sides.noise)
    return sides


def edited_factors(down: float, up: float, edit: NuisanceEdit) -> tuple[float, float]:
    """Return the factors of a rate uncertainty at -1 and +1 sigma after an entry of `nuisances`."""
    if edit.shape_only:
        return 1.0, 1.0
    if edit.symmetrise:
        up = (up / down) ** 0.5
        down = 1 / up
    return down**edit.scale, up**edit.scale
