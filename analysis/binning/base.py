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
        """Find the bins, and return this estimator.

        Args:
            scores: Of shape (events, classes).
            process: Each event's process, as an index.
            sample_weight: Each event's signed weight; default: 1.
            variations: For each shape uncertainty, the whole varied samples `(up, down)`, each as
                `(scores, process, weights)`. Only `fisher` uses them.
        """
        bins_by_k = self.scan([self.k], scores, process, sample_weight, variations)
        self.bins_ = bins_by_k[self.k]
        self.n_features_in_ = self.bins_.centres.shape[1]
        self._columns = _column_names(scores)
        return self

    def predict(self, scores: ArrayLike) -> NDArray[np.intp]:
        """Return the bin of each event.

        Args:
            scores: Of shape (events, classes), with the columns of `fit`.
        """
        check_is_fitted(self)
        columns = _column_names(scores)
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
        """Return for each k the very bins that `fit` would give. The work that they have in common is done once.

        Args:
            ks: The numbers of bins.
            scores, process, sample_weight, variations: As for `fit`.
        """
        sample = ScoredEvents.checked(scores, process, sample_weight, self.signal)
        bins_by_k = {}
        for k, partition in self.partitions(ks, sample, variations).items():
            (bins_by_k[k],) = guarded([partition])
        return bins_by_k

    def partitions(self, ks: Iterable[int], sample: ScoredEvents, variations: Variations = ()) -> dict[int, Partition]:
        """Return for each k the bins before the guard, for a channel that is guarded together with others."""
        ks = self.checked_ks(ks, sample)
        partitions = {}
        for k, partition in zip(ks, self._partitions(ks, sample, variations), strict=True):
            partitions[k] = self.with_variance_model(partition, sample)
        return partitions

    def checked_ks(self, ks: Iterable[int], sample: ScoredEvents) -> list[int]:
        """Return each k once, or raise an error if these events cannot be binned so."""
        ks = [_checked_k(k, len(sample.scores)) for k in ks]
        ks = list(dict.fromkeys(ks))
        is_seed = isinstance(self.random_state, Integral) and self.random_state >= 0
        if self.random_state is not None and not is_seed:
            raise AnalysisError(f"random_state must be None or a whole number from 0, not {self.random_state!r}")
        require_positive_background(sample.background_weight)
        return ks

    def with_variance_model(self, partition: Partition, sample: ScoredEvents) -> Partition:
        """Return the partition with a model of the MC variance to expect in its bins."""
        if not sample.signal_weight.any():  # no bin can fake a signal
            return partition
        bins = partition.bins
        n_points = max(N_POINTS, POINTS_A_BIN * bins.n_bins)
        model = self.densities(sample, n_points)
        bin_of_point = bins.predict(sample.scores[model.points])
        variance_model = model.variance_model(bin_of_point, bins.n_bins)
        return replace(partition, bins=replace(bins, variance_model=variance_model))

    def rule(self, k: int, events: ScoredEvents) -> Rule:
        """Return the rule that puts a score vector into one of k cells. The guard and the order of the bins follow.

        Args:
            k: The number of bins asked for.
            events: The simulated events of one channel.
        """
        raise AnalysisError(f"the binning method {type(self).__name__} must define rule(self, k, events)")

    def _partitions(self, ks: list[int], sample: ScoredEvents, variations: Variations) -> Iterator[Partition]:
        """Give one partition for each k, which must not depend on the other values of k."""
        for k in ks:
            rule = self.rule(k, sample)
            if type(rule) not in RULES.values():
                known = ", ".join(rule_class.__name__ for rule_class in RULES.values())
                raise AnalysisError(f"{type(self).__name__}.rule must return a rule that can be saved: {known}")
            positions = rule.points * rule.step if isinstance(rule, NearestPoint) else None
            yield Partition.filled(rule, sample, rule.cells(sample.scores), positions)

    def densities(self, sample: ScoredEvents, n_points: int = N_POINTS) -> Densities:
        """Return the smooth model of the events, which is fitted once for all methods and all k."""
        signal_columns = self._signal_columns(sample)
        key = (*signal_columns, self.random_state, n_points)
        if key not in sample.models:
            rng = np.random.default_rng(self.random_state)
            sample.models[key] = fit_densities(sample, signal_columns, rng, n_points)
        return sample.models[key]

    def _signal_columns(self, sample: ScoredEvents) -> NDArray[np.bool_]:
        """Return which columns of the scores are those of a signal."""
        n_scores = sample.scores.shape[1]
        columns = self.signal if self.signal_scores is None else self.signal_scores
        indices = as_indices(columns, "signal_scores (by default: signal)", n_scores)
        if indices.size == 0:
            raise AnalysisError("signal_scores must name at least one score column")
        return np.isin(np.arange(n_scores), indices)


def _column_names(scores: ArrayLike) -> list[str]:
    """Return the names of a data frame's columns; an array has none."""
    return list(getattr(scores, "columns", []))


def _checked_k(k: int, n_events: int) -> int:
    if not isinstance(k, Integral) or not 1 <= k <= MAX_BINS:
        raise AnalysisError(f"k must be a whole number from 1 to {MAX_BINS}, not {k!r}")
    if k > n_events:
        raise AnalysisError(f"k = {k} is above the number of events, {n_events}")
    return int(k)
