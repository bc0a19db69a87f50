"""Sums of weights in the bins of one channel, filled batch by batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from analysis.binning.bins import Bins
from analysis.binning.fixed_bins import OUTSIDE, FixedBins
from analysis.binning.spectra import spectrum_variances, typical_weights
from analysis.config.histograms import Counts, ReadyHistogram
from analysis.events.variations import direction_name
from analysis.steps.scoring.batches import DATA, Batch, Scored

Array = NDArray[np.float64]
Assign = Callable[[NDArray[np.float32]], NDArray[np.integer]] | FixedBins

SMALLER_SAMPLE = 1.5  # the nominal histogram's effective events over those of a variation with events of its own


@dataclass
class Histograms:
    """Arrays are (processes, bins). For each variation, `change` is varied minus nominal, `noise` its variance.

    `rivals` has the signal of each other hypothesis. `fourth_powers` is each process's sum of w^4, which tells how
    heavy its heaviest events are; it is zero where that is not known.
    """

    yields: Array
    variances: Array
    data: Array
    change: dict[str, Array] = field(default_factory=dict)
    noise: dict[str, Array] = field(default_factory=dict)
    rivals: dict[str, "Histograms"] = field(default_factory=dict)
    fourth_powers: Array = field(default_factory=lambda: np.zeros(0))
    _known_slots: WeakKeyDictionary[Scored, NDArray[np.intp]] = field(
        default_factory=WeakKeyDictionary, init=False, repr=False, compare=False
    )

    def __post_init__(self) -> None:
        if not len(self.fourth_powers):
            self.fourth_powers = np.zeros(len(self.yields))

    @classmethod
    def empty(cls, n_processes: int, n_bins: int) -> "Histograms":
        return cls(np.zeros((n_processes, n_bins)), np.zeros((n_processes, n_bins)), np.zeros(n_bins))

    def fill(self, batch: Batch, assign: Assign) -> None:
        """Add some events. `assign`, the same in all calls, is fixed bins or gives the bin of each row of scores."""
        for name, signal in batch.rivals.items():
            self.rivals.setdefault(name, self.empty(*self.yields.shape)).fill(Batch(signal), assign)
        nominal = batch.nominal
        if len(nominal) and nominal.process[0] == DATA:
            bins = assign.bins_of(nominal) if isinstance(assign, FixedBins) else assign(nominal.scores)
            self.data += np.bincount(bins[bins != OUTSIDE], nominal.weight[bins != OUTSIDE], len(self.data))
            return
        if (slots := self._known_slots.get(nominal)) is None:
            slots = self._known_slots[nominal] = self._slots(nominal, assign)
        if not batch.repeated:
            self.yields += self._sum(slots, nominal.weight)
            squares = nominal.weight**2
            self.variances += self._sum(slots, squares)
            self.fourth_powers += self._sum(slots, squares**2).sum(axis=1)
        for name, varied in batch.varied.items():
            changed_slots, change = slots, varied.weight - nominal.weight
            if len(varied.moved):
                moved_slots = self._slots(varied.moved, assign)
                # An event that stays in its bin adds only the change of its weight to the noise.
                stays = moved_slots == np.append(slots, -1)[varied.origin]
                change[varied.origin[stays]] += varied.moved.weight[stays]
                changed_slots = np.concatenate([slots, moved_slots[~stays]])
                change = np.concatenate([change, varied.moved.weight[~stays]])
            for sums, values in ((self.change, change), (self.noise, change**2)):
                sums[name] = sums.get(name, 0) + self._sum(changed_slots, values)

    def take_ready(self, row: int, histogram: ReadyHistogram) -> None:
        """Put a ready histogram in the place of the events of one process."""
        nominal = histogram.nominal
        self.yields[row], self.variances[row] = nominal.yields, np.square(nominal.errors or 0.0)
        self.fourth_powers[row] = self.variances[row] @ typical_weights(self.yields[row], self.variances[row]) ** 2
        for sums in (*self.change.values(), *self.noise.values()):
            sums[row] = 0.0
        for name, sides in histogram.variations.items():
            up, up_noise = sides.up.yields - self.yields[row], _noise_of_ready(sides.up, nominal)
            if sides.down:
                down, down_noise = sides.down.yields - self.yields[row], _noise_of_ready(sides.down, nominal)
            else:  # mirrored: the two sides are one measurement, as good as two of twice the noise
                down, down_noise = -up, 2 * up_noise
                up_noise = down_noise
            for side, change, noise in ("up", up, up_noise), ("down", down, down_noise):
                direction = direction_name(name, side)
                self.change.setdefault(direction, np.zeros_like(self.yields))[row] = change
                self.noise.setdefault(direction, np.zeros_like(self.yields))[row] = noise

    def expected_variances(self, bins: Bins | FixedBins, signals: Sequence[int]) -> Array:
        """Return the MC variances for a fit, which do not follow the fluctuations of the bins' own events.

        Args:
            bins: Those in which these sums were filled.
            signals: The rows of the signals, which keep their own variances.
        """
        if not isinstance(bins, FixedBins):
            return bins.mc_variances(self.yields, self.variances, signals)
        is_signal = np.isin(np.arange(len(self.yields)), signals)
        return spectrum_variances(self.yields, self.variances, self.fourth_powers, bins.edges, is_signal)

    def merged(self, mapping: NDArray[np.integer]) -> "Histograms":
        """These sums after bin i has joined bin mapping[i]."""
        if np.array_equal(mapping, np.arange(len(mapping))):
            return self
        joins = sparse.csr_array((np.ones(len(mapping)), (mapping, np.arange(len(mapping)))))

        def join(sums: Array) -> Array:
            return np.ascontiguousarray((joins @ sums.T).T)

        change, noise = ({name: join(sums) for name, sums in each.items()} for each in (self.change, self.noise))
        rivals = {name: each.merged(mapping) for name, each in self.rivals.items()}
        return Histograms(
            join(self.yields), join(self.variances), join(self.data), change, noise, rivals, self.fourth_powers
        )

    def _slots(self, events: Scored, assign: Assign) -> NDArray[np.intp]:
        """Each event's place among the sums; one in no bin gets the place after the last."""
        if not isinstance(assign, FixedBins):
            return events.process * len(self.data) + assign(events.scores)
        bins = assign.bins_of(events)
        return np.where(bins == OUTSIDE, self.yields.size, events.process * len(self.data) + bins)

    def _sum(self, slots: NDArray[np.intp], values: Array) -> Array:
        sums = np.bincount(slots, values, self.yields.size)[: self.yields.size]
        return sums.astype(float, copy=False).reshape(self.yields.shape)


def _noise_of_ready(varied: Counts, nominal: Counts) -> Array:
    """Return the variance of the difference of two histograms if they are independent samples, and else zero.

    Histograms do not say whether they share their events. But weights and shifts hardly lower the number of effective
    events, so a variation with far fewer of them must come from a sample of its own.
    """
    no_noise = np.zeros(len(nominal.yields))
    variances = np.square(varied.errors or no_noise)
    nominal_variances = np.square(nominal.errors or no_noise)
    if not any(nominal.yields):
        return no_noise
    growth = np.abs(varied.yields).sum() / np.abs(nominal.yields).sum()
    is_independent = variances.sum() > SMALLER_SAMPLE * growth**2 * nominal_variances.sum()
    return variances + nominal_variances if is_independent else no_noise
