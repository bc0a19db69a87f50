"""The principal components of a list of weights: the few parameters with which a fit can follow all its members.

A component is a unit vector over the members, the same in all channels and processes. Its template is the sum of the
members' deviations, each times its entry. The components are orthogonal, so together they keep the list's covariance.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import null_space

from analysis.events.variations import direction_name
from analysis.systematics.sides import Sides, VariedSums, without_rate
from analysis.systematics.weight_lists import WeightList

Components = Mapping[str, Sequence[Sequence[float]] | NDArray]
"""For each parameter that is a list of weights, the components that the fit has, of shape (components, members)."""

# In standard deviations of the data. What is left out is orthogonal, so it adds at most 1% to any result's variance.
SMALLEST_SIZE = 0.1
# The fit decides how large a signal or a floating background is. So the signal counts as if it had this significance,
# and the background as if it had this or more: a component that changes either by 0.1% is kept.
SIGNIFICANCE = 100.0


class Members(NamedTuple):
    """The deviations of a list's members in one channel, and their MC variances: (members, processes, bins)."""

    deviations: NDArray
    noise: NDArray


class InChannel(NamedTuple):
    """What one channel adds to the choice of a list's components."""

    sums: VariedSums
    deviations: NDArray  # (members, processes, bins); zero for the processes on which the parameter does not act


def member_changes(weights: WeightList, sums: VariedSums) -> Members | None:
    """Return what each member changes in a channel, as its events give it; None if none of them varies."""
    directions = [direction_name(weights.name, str(number)) for number in range(1, weights.size + 1)]
    if directions[0] not in sums.change:
        return None
    changes = np.array([sums.change[direction] for direction in directions])
    return Members(changes, np.array([sums.noise[direction] for direction in directions]))


def members_in(weights: WeightList, sums: VariedSums) -> Members | None:
    """Return each member's part of the uncertainty in a channel; None if none of its events varies."""
    if (members := member_changes(weights, sums)) is None:
        return None
    changes, noise = members
    if weights.shape_only:
        changes = without_rate(changes, sums.yields)
    return Members(*weights.deviations(changes, noise))


def principal_components(channels: Sequence[InChannel], is_signal: NDArray) -> NDArray:
    """Return the components that the data could notice, the largest first, as an array (components, members)."""
    n_members = len(channels[0].deviations)
    products = np.zeros((n_members, n_members))
    rate_changes = np.zeros(n_members)
    for rows, may_shrink in ((is_signal, True), (~is_signal, False)):
        deviations, yields = _in_standard_deviations(channels, rows, is_signal)
        significance = np.linalg.norm(yields)
        if significance:
            scale = SIGNIFICANCE / significance if may_shrink else max(SIGNIFICANCE / significance, 1.0)
            products += scale**2 * deviations @ deviations.T
            rate_changes += scale * deviations @ yields / significance

    variances, vectors = np.linalg.eigh(products)  # the smallest first
    n_kept = max(1, int((variances > SMALLEST_SIZE**2).sum()))
    return np.array([_oriented(vector, rate_changes) for vector in vectors.T[::-1][:n_kept]])


def _in_standard_deviations(channels: Sequence[InChannel], rows: NDArray, is_signal: NDArray) -> list[NDArray]:
    """The deviations (members, cells) and the yields (cells,) of some processes, each over its bin's error."""
    deviations, yields = [], []
    for sums, in_channel in channels:
        variance = sums.yields[~is_signal].sum(axis=0) + sums.variances[~is_signal].sum(axis=0)
        error = np.sqrt(np.where(variance > 0, variance, np.inf))
        deviations.append((in_channel[:, rows] / error).reshape(len(in_channel), -1))
        yields.append((sums.yields[rows] / error).ravel())
    return [np.hstack(deviations), np.hstack(yields)]


def _oriented(component: NDArray, rate_changes: NDArray) -> NDArray:
    """An eigenvector has no sign. "Up" raises the yields, or if they stay, is the side of the first large member."""
    rate_change = component @ rate_changes
    if abs(rate_change) > SMALLEST_SIZE:
        return component * np.sign(rate_change)
    is_large = np.abs(component) > 0.5 * np.abs(component).max()
    return component * np.sign(component[is_large.argmax()])


def completed(components: Components) -> dict[str, NDArray]:
    """Return the fit's components, followed by all that it left out: other bins than the fit's may notice those."""
    return {name: np.vstack([kept, null_space(np.array(kept)).T]) for name, kept in components.items()}


def component_sides(weights: WeightList, members: Members, components: NDArray, sums: VariedSums) -> list[Sides]:
    """Return the two sides of each component in one channel."""
    changes = np.tensordot(components, members.deviations, axes=1)
    # A change that all events of a bin share fluctuates with the bin's yield, and so adds up as the changes do.
    # What is left of the members' noise is taken to be independent.
    relative_variance = np.divide(
        sums.variances, sums.yields**2, out=np.zeros_like(sums.yields), where=sums.yields != 0
    )
    scatter = np.maximum(members.noise - members.deviations**2 * relative_variance, 0.0)
    noise = changes**2 * relative_variance + np.tensordot(components**2, scatter, axes=1)
    noise *= members.noise.any(axis=0)

    sides = []
    for component, change, change_noise in zip(components, changes, noise, strict=True):
        reach = np.array(weights.reach(component))[:, None, None]
        sides.append(Sides(reach * change, 2 * reach**2 * change_noise))  # two sides from one measurement
    return sides
