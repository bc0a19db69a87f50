"""What all methods share: the scikit-learn interface, the checks, the guard and the order of the bins."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from analysis.binning.bins import Bins
from analysis.binning.densities import N_POINTS, Densities, fit_densities
from analysis.binning.merging import require_positive_background
from analysis.binning.partition import Partition, guarded
from analysis.binning.rules import RULES, NearestPoint, Rule
from analysis.binning.sample import ScoredEvents, as_indices
from analysis.errors import AnalysisError

MAX_BINS = 20_000
POINTS_A_BIN = 100  # of the smooth model, for the variance of a bin to about 10%

Indices = int | Sequence[int]
VariedSample = tuple[ArrayLike, ArrayLike, ArrayLike]  # the scores, processes and weights of a whole varied sample
Variations = Iterable[tuple[VariedSample, VariedSample]]  # up and down, for each shape uncertainty


class Binning(BaseEstimator):
    """A way to divide score vectors into bins. A method of your own implements `rule`.

    Args:
        k: The number of bins asked for.
        signal: The index of the signal process, or a list of them.
        signal_scores: The signal-like score columns, if their indices differ from `signal`.
        random_state: The seed of methods that draw random numbers.

    Attributes:
        bins_: The result of `fit`.
    """

    def __init__(
        self, k: int = 25, *, signal: Indices = 0, signal_scores: Indices | None = None, random_state: int | None = 0
    ) -> None:
        self.k = k
        self.signal = signal
        self.signal_scores = signal_scores
        self.random_state = random_state

    def fit(
        self, scores: ArrayLike, process: ArrayLike, sample_weight: ArrayLike | None = None, variations: Variations = ()
    ) -> Self:
        """Find the bins.

        Args:
            scores: Of shape (events, classes).
            process: Each event's process, as an index.
            sample_weight: Each event's signed weight; default: 1.
            variations: For each shape uncertainty, the whole varied samples `(up, down)`, each as
                `(scores, process, weights)`. Only `fisher` uses them.
        """
        (self.bins_,) = self.scan([self.k], scores, process, sample_weight, variations).values()
        self.n_features_in_ = self.bins_.centres.shape[1]
        self._columns = list(getattr(scores, "columns", []))
        return self

    def predict(self, scores: ArrayLike) -> NDArray[np.intp]:
        """The bin of each event.

        Args:
            scores: Of shape (events, classes), with the columns of `fit`.
        """
        check_is_fitted(self)
        columns = list(getattr(scores, "columns", []))
        if columns and self._columns and columns != self._columns:
            raise AnalysisError(f"scores have the columns {columns}, but the bins were fitted on {self._columns}")
        return self.bins_.predict(scores)

    def scan(
        self,
        ks: Iterable[int],
        scores: ArrayLike,
        process: ArrayLike,
        sample_weight: ArrayLike | None = None,
        variations: Variations = (),
    ) -> dict[int, Bins]:
        """For each k, the very bins that `fit` would give, with the work that they have in common done once.

        Args:
            ks: The numbers of bins.
            scores, process, sample_weight, variations: As for `fit`.
        """
        found = self.partitions(ks, ScoredEvents.checked(scores, process, sample_weight, self.signal), variations)
        return {k: guarded([partition])[0] for k, partition in found.items()}

    def partitions(self, ks: Iterable[int], sample: ScoredEvents, variations: Variations = ()) -> dict[int, Partition]:
        """`scan` up to the guard, for a channel that is guarded together with others."""
        ks = self.checked_ks(ks, sample)
        found = self._partitions(ks, sample, variations)
        return {k: self.with_variance_model(partition, sample) for k, partition in zip(ks, found, strict=True)}

    def checked_ks(self, ks: Iterable[int], sample: ScoredEvents) -> list[int]:
        """Each k once, or an error if these events cannot be binned so."""
        ks = list(dict.fromkeys(_checked_k(k, len(sample.scores)) for k in ks))
        if self.random_state is not None and not (isinstance(self.random_state, Integral) and self.random_state >= 0):
            raise AnalysisError(f"random_state must be None or a whole number from 0, not {self.random_state!r}")
        require_positive_background(sample.background_weight)
        return ks

    def with_variance_model(self, partition: Partition, sample: ScoredEvents) -> Partition:
        """The partition, whose bins then know the MC variance to expect."""
        if not sample.signal_weight.any():  # no bin can fake a signal
            return partition
        bins = partition.bins
        model = self.densities(sample, max(N_POINTS, POINTS_A_BIN * bins.n_bins))
        shares = model.variance_model(bins.predict(sample.scores[model.points]), bins.n_bins)
        return replace(partition, bins=replace(bins, variance_model=shares))

    def rule(self, k: int, events: ScoredEvents) -> Rule:
        """The rule that puts a score vector into one of k cells. The guard and the order of the bins follow.

        Args:
            k: The number of bins asked for.
            events: The simulated events of one channel.
        """
        raise AnalysisError(f"the binning method {type(self).__name__} must define rule(self, k, events)")

    def _partitions(self, ks: list[int], sample: ScoredEvents, variations: Variations) -> Iterator[Partition]:
        """One partition for each k, which must not depend on the other values of k."""
        for k in ks:
            rule = self.rule(k, sample)
            if type(rule) not in RULES.values():
                known = ", ".join(each.__name__ for each in RULES.values())
                raise AnalysisError(f"{type(self).__name__}.rule must return a rule that can be saved: {known}")
            positions = rule.points * rule.step if isinstance(rule, NearestPoint) else None
            yield Partition.filled(rule, sample, rule.cells(sample.scores), positions)

    def densities(self, sample: ScoredEvents, n_points: int = N_POINTS) -> Densities:
        """The smooth model of the events, fitted once for all methods and k."""
        columns = self._signal_columns(sample)
        key = (*columns, self.random_state, n_points)
        if key not in sample.models:
            sample.models[key] = fit_densities(sample, columns, np.random.default_rng(self.random_state), n_points)
        return sample.models[key]

    def _signal_columns(self, sample: ScoredEvents) -> NDArray[np.bool_]:
        n_scores = sample.scores.shape[1]
        columns = self.signal if self.signal_scores is None else self.signal_scores
        indices = as_indices(columns, "signal_scores (by default: signal)", n_scores)
        if indices.size == 0:
            raise AnalysisError("signal_scores must name at least one score column")
        return np.isin(np.arange(n_scores), indices)


def _checked_k(k: int, n_events: int) -> int:
    if not isinstance(k, Integral) or not 1 <= k <= MAX_BINS:
        raise AnalysisError(f"k must be a whole number from 1 to {MAX_BINS}, not {k!r}")
    if k > n_events:
        raise AnalysisError(f"k = {k} is above the number of events, {n_events}")
    return int(k)
