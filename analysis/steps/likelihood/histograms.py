"""Sums of weights in the bins of one channel, filled batch by batch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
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
from analysis.steps.likelihood.term_sums import TermSums
from analysis.steps.scoring.batches import DATA, Batch, Scored

Array = NDArray[np.float64]
Assign = Callable[[NDArray[np.float32]], NDArray[np.integer]] | FixedBins

SMALLER_SAMPLE = 1.5  # the nominal histogram's effective events over those of a variation with events of its own


@dataclass
class Histograms:
    """The sums of weights in the bins of one channel. Arrays have the shape (processes, bins), unless noted.

    Attributes:
        yields: The sums of the nominal weights.
        variances: The sums of their squares.
        data: The collision data in each bin.
        change: For each direction of a variation, the varied yields minus the nominal ones.
        noise: For each direction, the variance of that change.
        rivals: The signal of each other hypothesis.
        fourth_powers: Each process's sum of w^4, which tells how heavy its heaviest events are. It is zero where that
            is not known.
        terms: For the rows of the processes with a polynomial, the sums of each of its terms.
    """

    yields: Array
    variances: Array
    data: Array
    change: dict[str, Array] = field(default_factory=dict)
    noise: dict[str, Array] = field(default_factory=dict)
    rivals: dict[str, "Histograms"] = field(default_factory=dict)
    fourth_powers: Array = field(default_factory=lambda: np.zeros(0))
    terms: dict[int, TermSums] = field(default_factory=dict)
    _known_slots: WeakKeyDictionary[Scored, NDArray[np.intp]] = field(
        default_factory=WeakKeyDictionary, init=False, repr=False, compare=False
    )

    def __post_init__(self) -> None:
        if not len(self.fourth_powers):
            self.fourth_powers = np.zeros(len(self.yields))

    @classmethod
    def empty(cls, n_processes: int, n_bins: int, n_terms: Mapping[int, int] | None = None) -> "Histograms":
        """Return histograms without any events. `n_terms` is for those rows whose polynomial is to be filled too."""
        shape = (n_processes, n_bins)
        terms = {row: TermSums.empty(count, n_bins) for row, count in (n_terms or {}).items()}
        return cls(yields=np.zeros(shape), variances=np.zeros(shape), data=np.zeros(n_bins), terms=terms)

    def fill(self, batch: Batch, assign: Assign) -> None:
        """Add some events. `assign`, the same in all calls, is fixed bins or gives the bin of each row of scores."""
        for hypothesis, signal in batch.rivals.items():
            if hypothesis not in self.rivals:
                self.rivals[hypothesis] = self.empty(*self.yields.shape)
            self.rivals[hypothesis].fill(Batch(signal), assign)

        nominal = batch.nominal
        if len(nominal) and nominal.process[0] == DATA:
            self._add_data(nominal, assign)
            return

        # The same nominal events may come again with further variations.
        if nominal not in self._known_slots:
            self._known_slots[nominal] = self._slots(nominal, assign)
        slots = self._known_slots[nominal]

        if not batch.repeated:
            squares = nominal.weight**2
            self.yields += self._sum(slots, nominal.weight)
            self.variances += self._sum(slots, squares)
            self.fourth_powers += self._sum(slots, squares**2).sum(axis=1)
            for sums, bins in self._polynomials(nominal, slots):
                sums.add_nominal(nominal.terms, bins, nominal.weight)

        for direction, varied in batch.varied.items():
            changed_slots = slots
            change = varied.weight - nominal.weight
            if len(varied.moved):
                moved_weight = varied.moved.weight
                moved_slots = self._slots(varied.moved, assign)
                # An event that the nominal selection lacks has the origin -1, and so comes from no slot.
                nominal_slots = np.append(slots, -1)[varied.origin]
                # An event that stays in its bin adds only the change of its weight to the noise.
                stays = moved_slots == nominal_slots
                change[varied.origin[stays]] += moved_weight[stays]
                changed_slots = np.concatenate([slots, moved_slots[~stays]])
                change = np.concatenate([change, moved_weight[~stays]])
                for sums, bins in self._polynomials(varied.moved, moved_slots):
                    sums.add_change(direction, varied.moved.terms, bins, moved_weight * ~stays)
            self._add_change(direction, changed_slots, change)
            for sums, bins in self._polynomials(nominal, slots):
                sums.add_change(direction, nominal.terms, bins, change[: len(nominal)])

    def take_ready(self, row: int, histogram: ReadyHistogram) -> None:
        """Put a ready histogram in the place of the events of the process in this row."""
        nominal = histogram.nominal
        self.yields[row] = nominal.yields
        self.variances[row] = np.square(nominal.errors or 0.0)
        weights = typical_weights(self.yields[row], self.variances[row])
        self.fourth_powers[row] = self.variances[row] @ weights**2

        for sums in (*self.change.values(), *self.noise.values()):
            sums[row] = 0.0
        for name, sides in histogram.variations.items():
            up = sides.up.yields - self.yields[row]
            up_noise = _noise_of_ready(sides.up, nominal)
            if sides.down:
                down = sides.down.yields - self.yields[row]
                down_noise = _noise_of_ready(sides.down, nominal)
            else:  # mirrored: the two sides are one measurement, as good as two of twice the noise
                down = -up
                up_noise = down_noise = 2 * up_noise
            self._set_change(direction_name(name, "up"), row, up, up_noise)
            self._set_change(direction_name(name, "down"), row, down, down_noise)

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
        """Return these sums after each bin i has joined the bin mapping[i]."""
        old_bins = np.arange(len(mapping))
        if np.array_equal(mapping, old_bins):
            return self
        ones = np.ones(len(mapping))
        joins = sparse.csr_array((ones, (mapping, old_bins)))  # (new bins, old bins)

        def join(sums: Array) -> Array:
            return np.ascontiguousarray((joins @ sums.T).T)

        return Histograms(
            yields=join(self.yields),
            variances=join(self.variances),
            data=join(self.data),
            change={direction: join(sums) for direction, sums in self.change.items()},
            noise={direction: join(sums) for direction, sums in self.noise.items()},
            rivals={hypothesis: rival.merged(mapping) for hypothesis, rival in self.rivals.items()},
            fourth_powers=self.fourth_powers,
            terms={row: sums.merged(joins) for row, sums in self.terms.items()},
        )

    def _polynomials(self, events: Scored, slots: NDArray[np.intp]) -> Iterator[tuple[TermSums, NDArray[np.intp]]]:
        """Give the sums of each polynomial, with the bins of its events and `OUTSIDE` for all others."""
        if events.terms is None:
            return
        n_bins = len(self.data)
        for row, sums in self.terms.items():
            bins = slots - row * n_bins
            yield sums, np.where((bins >= 0) & (bins < n_bins), bins, OUTSIDE)

    def _add_data(self, collisions: Scored, assign: Assign) -> None:
        if isinstance(assign, FixedBins):
            bins: NDArray[np.integer] = assign.bins_of(collisions)
        else:
            bins = assign(collisions.scores)
        inside = bins != OUTSIDE
        self.data += np.bincount(bins[inside], collisions.weight[inside], len(self.data))

    def _add_change(self, direction: str, slots: NDArray[np.intp], change: Array) -> None:
        """Add the changes of some events' weights in one direction, and their squares to its noise."""
        self.change[direction] = self.change.get(direction, 0) + self._sum(slots, change)
        self.noise[direction] = self.noise.get(direction, 0) + self._sum(slots, change**2)

    def _set_change(self, direction: str, row: int, change: Array, noise: Array) -> None:
        """Set the change of one process in one direction, and its noise."""
        self.change.setdefault(direction, np.zeros_like(self.yields))
        self.noise.setdefault(direction, np.zeros_like(self.yields))
        self.change[direction][row] = change
        self.noise[direction][row] = noise

    def _slots(self, events: Scored, assign: Assign) -> NDArray[np.intp]:
        """Return each event's place in the flattened yields. An event in no bin gets the place after the last."""
        row_starts = events.process * len(self.data)
        if not isinstance(assign, FixedBins):
            return row_starts + assign(events.scores)
        bins = assign.bins_of(events)
        return np.where(bins == OUTSIDE, self.yields.size, row_starts + bins)

    def _sum(self, slots: NDArray[np.intp], values: Array) -> Array:
        """Return the sums of the events' values by process and bin."""
        n_slots = self.yields.size
        sums = np.bincount(slots, values, n_slots)[:n_slots]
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
