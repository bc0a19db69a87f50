"""Bins that keep as much information on the signal strength as k bins can. docs/binning.md derives the method."""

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
        require_probabilities(sample.scores)
        rates = self._rates(max(sample.process.max(), sample.signal.max()) + 1)
        has_signal = sample.signal_weight.any()
        model = self.densities(sample if has_signal else _with_stand_in_signal(sample, self._signal_columns(sample)))
        named = {f"rate {index}": row for index, row in enumerate(rates)}
        channel = OpenChannel(sample, model, ks, named)
        strengths = self.strengths if self.strengths and has_signal else [sample.signal.tolist()]
        if sorted(process for each in strengths for process in each) != sample.signal.tolist():
            raise AnalysisError(f"strengths must share out the signal processes {sample.signal.tolist()}")

        def shapes(cells: list[Bins]) -> list[Changes]:
            return [_changes(each, sample, variations) for each in cells]

        yield from joint_partitions([channel], [], shapes, strengths, self.mc_statistics)[0]

    def _rates(self, n_processes: int) -> NDArray[np.float64]:
        """Shape (nuisances, processes): the relative change of each rate at one sigma."""
        given = np.zeros(n_processes) if self.norm_uncertainty is None else self.norm_uncertainty
        norm = as_numbers(given, "norm_uncertainty").astype(float)
        if norm.ndim != 1 or len(norm) < n_processes or not (norm >= 0).all():
            raise AnalysisError(
                f"norm_uncertainty needs a number of zero or more for each of {n_processes} processes, "
                f"not {norm.tolist()}"
            )
        shared = as_numbers([] if self.shared_uncertainty is None else self.shared_uncertainty, "shared_uncertainty")
        if shared.size == 0:
            shared = np.empty((0, n_processes))
        if shared.ndim != 2 or shared.shape[1] < n_processes or not np.isfinite(shared).all():
            raise AnalysisError(
                f"shared_uncertainty needs finite numbers in one row a nuisance and {n_processes} columns, "
                f"one a process; its shape is {shared.shape}"
            )
        widths = np.log1p(norm[:n_processes])
        return np.vstack([np.diag(widths)[widths > 0], shared[:, :n_processes]])


def _with_stand_in_signal(sample: ScoredEvents, signal_columns: NDArray[np.bool_]) -> ScoredEvents:
    """For a control region: its background, and as signal the same events weighted by their signal scores."""
    size = np.abs(sample.background_weight)
    return ScoredEvents(
        np.vstack([sample.scores, sample.scores]),
        np.append(sample.process, np.full(len(size), sample.signal[0])),
        np.append(sample.background_weight, size * (sample.scores @ signal_columns + 1e-6)),
        sample.signal,
    )


def _changes(cells: Bins, nominal: ScoredEvents, variations: Variations) -> Changes:
    """Half the difference between the two sides of each variation."""
    size = max(nominal.process.max(), nominal.signal.max()) + 1, cells.n_bins

    def filled(varied: VariedSample) -> NDArray:
        events = ScoredEvents.checked(*varied, nominal.signal, nominal.scores.shape[1])
        slots = events.process * size[1] + cells.predict(events.scores)
        return np.bincount(slots, events.weight, np.prod(size))[: np.prod(size)].reshape(size)

    return {f"shape {index}": (filled(up) - filled(down)) / 2 for index, (up, down) in enumerate(variations)}
