"""What rates and free factors do to a background from data, through the simulation that is subtracted from it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.events.variations import direction_name
from analysis.inference.models.templates import Rate, Subtraction
from analysis.systematics.planning import SUBTRACTION_STEP, subtraction_name
from analysis.systematics.sides import Sides, VariedSums


def subtractions_in(
    sums: VariedSums, estimates: Mapping[str, list[str]], processes: Sequence[str]
) -> list[Subtraction]:
    """Return the subtracted simulation in one channel, for each process that has a rate or a free factor.

    Args:
        sums: The channel's histograms.
        estimates: The backgrounds from data, each with the processes that are subtracted from it.
        processes: The names of the rows of `sums`.
    """
    subtractions = []
    for estimate, subtracted in estimates.items():
        for process in subtracted:
            change = sums.change.get(direction_name(subtraction_name(process), "up"))
            if change is not None and (step := change[processes.index(estimate)]).any():
                subtractions.append(Subtraction(estimate, process, step / SUBTRACTION_STEP))
    return subtractions


def subtracted_rates(rates: Sequence[Rate], processes: Sequence[str], sums: VariedSums) -> dict[str, Sides]:
    """Return the sides of each rate parameter that changes a subtracted process: more of it leaves a lower estimate.

    Args:
        rates: The rate uncertainties of one channel.
        processes: The names of the rows of `sums`.
        sums: The channel's histograms.
    """
    scaled_processes: dict[str, list[str]] = defaultdict(list)
    for rate in rates:
        scaled_processes[rate.name] += rate.processes

    changes: dict[str, NDArray] = {}  # of shape (up and down, processes, bins)
    noises: dict[str, NDArray] = {}
    for rate in rates:
        n_steps = (np.array([rate.up, rate.down]) - 1) / SUBTRACTION_STEP
        # A rate that names the estimate scales all of it already.
        is_left_alone = ~np.isin(processes, scaled_processes[rate.name])
        factor = np.outer(n_steps, is_left_alone)[:, :, None]
        for process in rate.processes:
            direction = direction_name(subtraction_name(process), "up")
            if direction in sums.change:
                changes[rate.name] = changes.get(rate.name, 0.0) + factor * sums.change[direction]
                noises[rate.name] = noises.get(rate.name, 0.0) + factor**2 * sums.noise[direction]
    return {name: Sides(changes[name], noises[name]) for name in changes}
