"""What all methods share: the scikit-learn interface, the checks, the guard and the order of the bins."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from analysis.binning.bins import Bins
from analysis.binning.partition import Partition
from analysis.binning.registry import REGISTRY
from analysis.binning.sample import Sample, as_indices
from analysis.errors import AnalysisError

MAX_BINS = 20_000

Indices = int | Sequence[int]
Varied = tuple[ArrayLike, ArrayLike, ArrayLike]  # the scores, processes and weights of a whole varied sample
Variations = Iterable[tuple[Varied, Varied]]  # up and down, for each shape uncertainty


class Binning(BaseEstimator, ABC):
    """A way to divide score vectors into `k` bins. A method implements `_partitions`.

    `signal` gives the signal processes, and `signal_scores` the signal-like score columns if their indices differ.
    After `fit`, `bins_` holds the result.
    """

    uses_uncertainties: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for method in REGISTRY.values():
            if method.class_name == cls.__name__:
                cls.uses_uncertainties = method.uses_uncertainties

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
        """Find the bins from scores of shape (events, classes) and each event's process index."""
        (self.bins_,) = self.scan([self.k], scores, process, sample_weight, variations).values()
        self.n_features_in_ = self.bins_.centres.shape[1]
        self._columns = list(getattr(scores, "columns", []))
        return self

    def predict(self, scores: ArrayLike) -> NDArray[np.intp]:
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
        """For each k, the very bins that `fit` would give, with the work that they have in common done once."""
        sample = Sample.checked(scores, process, sample_weight, self.signal)
        ks = list(dict.fromkeys(_checked_k(k, len(sample.scores)) for k in ks))
        if self.random_state is not None and not (isinstance(self.random_state, Integral) and self.random_state >= 0):
            raise AnalysisError(f"random_state must be None or a whole number from 0, not {self.random_state!r}")
        if (total := sample.background_weight.sum()) <= 0:
            raise AnalysisError(f"the total background is {total:.4g}; bins need a positive one")
        return {k: cells.guarded() for k, cells in zip(ks, self._partitions(ks, sample, variations), strict=True)}

    @abstractmethod
    def _partitions(self, ks: list[int], sample: Sample, variations: Variations) -> Iterator[Partition]:
        """One partition for each k, which must not depend on the other values of k."""

    def _signal_columns(self, sample: Sample) -> NDArray[np.bool_]:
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
