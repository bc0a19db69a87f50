"""A sample of the simulated events behind the control plots, by which the blinding judges all plots together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

NO_BIN = -1
OWN_HYPOTHESIS = -1
MOST_OF_A_KIND = 20_000
"""The events that are kept of one process in one group."""


@dataclass(frozen=True)
class PlottedEvents:
    """Each array has a row for each event.

    Attributes:
        group: For a selected event the index of its channel in the era, and for a rejected one that of its cut.
        process: Its index among the processes of the `PlotSums`.
        hypothesis: For the signal of another hypothesis its index among those, and else `OWN_HYPOTHESIS`.
        weight: It also stands for the events that thinning has dropped.
        priority: Thinning keeps the highest.
        columns: The event's bin in each plot, as a column of the `Layout`, or `NO_BIN`.
        scores: With `variable`, they give its bin in the fit.
    """

    group: NDArray[np.intp]
    process: NDArray[np.intp]
    hypothesis: NDArray[np.intp]
    weight: NDArray[np.float64]
    priority: NDArray[np.float64]
    columns: NDArray[np.signedinteger]
    scores: NDArray[np.float32]
    variable: NDArray[np.float64]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the events of all parts as one sample."""
        arrays = {}
        for name in vars(parts[0]):
            arrays[name] = np.concatenate([getattr(part, name) for part in parts])
        return cls(**arrays)

    def __len__(self) -> int:
        return len(self.weight)

    def take(self, rows: NDArray) -> Self:
        """Return some of the events."""
        return type(self)(**{name: array[rows] for name, array in vars(self).items()})

    def thinned(self, most: int = MOST_OF_A_KIND, by_process: bool = True) -> Self:
        """Return at most so many events of each kind, with weights that keep all sums unbiased.

        This is priority sampling: the result is the same however the events were split into chunks. Events of a kind
        share their group and hypothesis, perhaps their process, and whether any plot counts them.
        """
        if len(self) <= most:
            return self
        kinds = [self.group, self.hypothesis, (self.columns != NO_BIN).any(axis=1)]
        if by_process:
            kinds.append(self.process)
        order = np.lexsort((-self.priority, *kinds))
        starts_kind = np.ones(len(self), bool)
        starts_kind[1:] = np.diff(np.array(kinds)[:, order]).any(axis=0)

        kept = []
        weight = self.weight.copy()
        for rows in np.split(order, np.flatnonzero(starts_kind)[1:]):
            if len(rows) > most:
                highest_dropped = self.priority[rows[most]]
                weight[rows] = np.sign(weight[rows]) * np.maximum(np.abs(weight[rows]), highest_dropped)
            kept.append(rows[:most])
        return replace(self, weight=weight).take(np.concatenate(kept))


def priorities(weight: NDArray[np.float64], event_id: NDArray[np.uint64]) -> NDArray[np.float64]:
    """Return each event's |weight| over a number between 0 and 1 that its hashed identity draws."""
    uniform = (event_id.astype(np.float64) + 1) / 2.0**64
    return np.abs(weight) / uniform
