"""Bins that keep as much information on the signal strength as k bins can. docs/binning.md derives the method."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.binning.base import Binning, Indices, Variations, VariedSample
from analysis.binning.bins import Bins
from analysis.binning.joint import Changes, OpenChannel, joint_partitions
from analysis.binning.partition import Partition
from analysis.binning.sample import ScoredEvents, as_numbers, require_probabilities
from analysis.errors import AnalysisError


class FisherBinning(Binning):
    """Bins for the expected limit itself, from scores that are probabilities.

    Args:
        k, signal, signal_scores, random_state: As for `Binning`.
        norm_uncertainty: One relative uncertainty for each process; inf lets a process float.
        shared_uncertainty: In each row, one nuisance parameter's relative change of every process's rate.
        mc_statistics: Whether the likelihood will have the statistical uncertainty of the simulation.
        strengths: For a fit of several signal strengths, the signal processes of each.
    """

    def __init__(
        self,
        k: int = 25,
        *,
        signal: Indices = 0,
        signal_scores: Indices | None = None,
        norm_uncertainty: ArrayLike | None = None,
        shared_uncertainty: ArrayLike | None = None,
        mc_statistics: bool = True,
        strengths: Sequence[Sequence[int]] | None = None,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(k, signal=signal, signal_scores=signal_scores, random_state=random_state)
        self.norm_uncertainty = norm_uncertainty
        self.shared_uncertainty = shared_uncertainty
        self.mc_statistics = mc_statistics
        self.strengths = strengths

    def _partitions(self, ks: list[int], sample: ScoredEvents, variations: Variations) -> Iterator[Partition]:
        """Give a partition for each k, by treating the sample as the only channel of a fit."""
        require_probabilities(sample.scores)
        rates = self._rates(_n_processes(sample))
        named_rates = {f"rate {index}": row for index, row in enumerate(rates)}

        has_signal = sample.signal_weight.any()
        if has_signal:
            model = self.densities(sample)
        else:
            model = self.densities(_with_stand_in_signal(sample, self._signal_columns(sample)))

        signals = sample.signal.tolist()
        strengths = self.strengths if self.strengths and has_signal else [signals]
        if sorted(itertools.chain.from_iterable(strengths)) != signals:
            raise AnalysisError(f"strengths must share out the signal processes {signals}")

        def shapes(cells_of_channels: list[Bins]) -> list[Changes]:
            return [_shape_changes(cells, sample, variations) for cells in cells_of_channels]

        channel = OpenChannel(sample, model, ks, named_rates)
        (partitions,) = joint_partitions([channel], [], shapes, strengths, self.mc_statistics)
        yield from partitions

    def _rates(self, n_processes: int) -> NDArray[np.float64]:
        """Return the relative change of each rate at one sigma, of shape (nuisance parameters, processes)."""
        widths = np.log1p(self._checked_norm_uncertainty(n_processes))  # a log-normal factor is (1 + x)^theta
        of_one_process = np.diag(widths)[widths > 0]
        return np.vstack([of_one_process, self._checked_shared_uncertainty(n_processes)])

    def _checked_norm_uncertainty(self, n_processes: int) -> NDArray[np.float64]:
        if self.norm_uncertainty is None:
            return np.zeros(n_processes)
        norm = as_numbers(self.norm_uncertainty, "norm_uncertainty").astype(float)
        if norm.ndim != 1 or len(norm) < n_processes or not (norm >= 0).all():
            raise AnalysisError(
                f"norm_uncertainty needs a number of zero or more for each of {n_processes} processes, "
                f"not {norm.tolist()}"
            )
        return norm[:n_processes]

    def _checked_shared_uncertainty(self, n_processes: int) -> NDArray:
        given: ArrayLike = [] if self.shared_uncertainty is None else self.shared_uncertainty
        shared = as_numbers(given, "shared_uncertainty")
        if shared.size == 0:
            return np.empty((0, n_processes))
        if shared.ndim != 2 or shared.shape[1] < n_processes or not np.isfinite(shared).all():
            raise AnalysisError(
                f"shared_uncertainty needs finite numbers in one row a nuisance and {n_processes} columns, "
                f"one a process; its shape is {shared.shape}"
            )
        return shared[:, :n_processes]


def _n_processes(sample: ScoredEvents) -> int:
    """Return the number of processes, counting a signal that has no event here."""
    return max(sample.process.max(), sample.signal.max()) + 1


def _with_stand_in_signal(sample: ScoredEvents, signal_columns: NDArray[np.bool_]) -> ScoredEvents:
    """Return the events of a control region twice: as background, and as signal weighted by their signal scores."""
    signal_score = sample.scores @ signal_columns + 1e-6  # never zero, so that there is some signal
    stand_in_weight = np.abs(sample.background_weight) * signal_score
    stand_in_process = np.full(len(stand_in_weight), sample.signal[0])
    return ScoredEvents(
        scores=np.vstack([sample.scores, sample.scores]),
        process=np.append(sample.process, stand_in_process),
        weight=np.append(sample.background_weight, stand_in_weight),
        signal=sample.signal,
    )


def _shape_changes(cells: Bins, nominal: ScoredEvents, variations: Variations) -> Changes:
    """Return (up - down) / 2 of each variation, of shape (processes, cells)."""
    n_processes = _n_processes(nominal)
    n_slots = n_processes * cells.n_bins

    def yields(varied: VariedSample) -> NDArray:
        events = ScoredEvents.checked(*varied, nominal.signal, nominal.scores.shape[1])
        slots = events.process * cells.n_bins + cells.predict(events.scores)
        sums = np.bincount(slots, events.weight, n_slots)
        return sums[:n_slots].reshape(n_processes, cells.n_bins)  # without processes that the nominal sample lacks

    changes = {}
    for index, (up, down) in enumerate(variations):
        changes[f"shape {index}"] = (yields(up) - yields(down)) / 2
    return changes
