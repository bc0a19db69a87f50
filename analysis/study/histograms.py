"""Sums of weights in the bins of one channel, filled batch by batch."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from analysis.study.scored import DATA, Batch, Scored

Array = NDArray[np.float64]
Assign = Callable[[NDArray[np.float32]], NDArray[np.integer]]


@dataclass
class Histograms:
    """Arrays are (processes, bins). For each variation, `change` is varied minus nominal, `noise` its variance."""

    yields: Array
    variances: Array
    data: Array
    change: dict[str, Array] = field(default_factory=dict)
    noise: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def empty(cls, n_processes: int, n_bins: int) -> "Histograms":
        return cls(np.zeros((n_processes, n_bins)), np.zeros((n_processes, n_bins)), np.zeros(n_bins))

    def fill(self, batch: Batch, assign: Assign) -> None:
        nominal = batch.nominal
        if len(nominal.process) and nominal.process[0] == DATA:
            self.data += np.bincount(assign(nominal.scores), nominal.weight, len(self.data))
            return
        slots = self._slots(nominal, assign)
        self.yields += self._sum(slots, nominal.weight)
        self.variances += self._sum(slots, nominal.weight**2)

        for varied, (rows, varied_rows) in zip(batch.varied, batch.partners, strict=True):
            varied_slots = self._slots(varied, assign)
            # An event that stays in its bin adds only the change of its weight to the noise.
            stays = slots[rows] == varied_slots[varied_rows]
            before = np.zeros(len(varied_slots))
            before[varied_rows[stays]] = nominal.weight[rows[stays]]
            left = np.ones(len(slots), bool)
            left[rows[stays]] = False
            lost, lost_variance = (self._sum(slots[left], nominal.weight[left] ** power) for power in (1, 2))
            for name, weight in varied.weights.items():
                change = self._sum(varied_slots, weight - before) - lost
                noise = self._sum(varied_slots, (weight - before) ** 2) + lost_variance
                self.change[name] = self.change.get(name, 0) + change
                self.noise[name] = self.noise.get(name, 0) + noise

    def merged(self, mapping: NDArray[np.integer]) -> "Histograms":
        """These sums after bin i has joined bin mapping[i]."""

        def join(sums: Array) -> Array:
            joined = np.zeros((*sums.shape[:-1], mapping.max() + 1))
            np.add.at(joined.T, mapping, sums.T)
            return joined

        change, noise = ({name: join(sums) for name, sums in each.items()} for each in (self.change, self.noise))
        return Histograms(join(self.yields), join(self.variances), join(self.data), change, noise)

    def _slots(self, events: Scored, assign: Assign) -> NDArray[np.intp]:
        return events.process * len(self.data) + assign(events.scores)

    def _sum(self, slots: NDArray[np.intp], values: Array) -> Array:
        return np.bincount(slots, values, self.yields.size).astype(float).reshape(self.yields.shape)
