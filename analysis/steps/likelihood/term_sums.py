"""The sums of weights of each term of one process's polynomial, in the bins of one channel."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from analysis.binning.fixed_bins import OUTSIDE

Array = NDArray[np.float64]
Coefficients = NDArray[np.float32] | None

BLOCK_EVENTS = 4096


@dataclass
class TermSums:
    """Sums like those of `Histograms`, with a row for each term. The first term is the constant.

    Attributes:
        yields: Of shape (terms, bins).
        variances: Their MC variances.
        covariances: Their MC covariances, of shape (bins, terms, terms). They come from the products of each event's
            weights, so points that share their events share their fluctuations here too.
        change: For each direction of a variation, the varied yields minus the nominal ones.
        noise: For each direction, the variance of that change.
    """

    yields: Array
    variances: Array
    covariances: Array
    change: dict[str, Array] = field(default_factory=dict)
    noise: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def empty(cls, n_terms: int, n_bins: int) -> "TermSums":
        """Return sums without any events."""
        return cls(np.zeros((n_terms, n_bins)), np.zeros((n_terms, n_bins)), np.zeros((n_bins, n_terms, n_terms)))

    def add_nominal(self, coefficients: Coefficients, bins: NDArray[np.intp], weight: Array) -> None:
        """Add events, given their `Scored.terms`, their bins and their nominal weights."""
        for number, weights in self._weights_by_bin(coefficients, bins, weight):
            self.yields[:, number] += weights.sum(axis=0)
            self.covariances[number] += weights.T @ weights
            self.variances[:, number] = self.covariances[number].diagonal()

    def add_change(self, direction: str, coefficients: Coefficients, bins: NDArray[np.intp], change: Array) -> None:
        """Add the changes of some events' nominal weights in one direction, which their terms follow."""
        changes = self.change.setdefault(direction, np.zeros_like(self.yields))
        noise = self.noise.setdefault(direction, np.zeros_like(self.yields))
        for number, weights in self._weights_by_bin(coefficients, bins, change):
            changes[:, number] += weights.sum(axis=0)
            noise[:, number] += np.einsum("et,et->t", weights, weights)

    def merged(self, joins: sparse.csr_array) -> "TermSums":
        """Return the sums in wider bins, given a matrix of shape (new bins, old bins) with a 1 for each old bin."""
        n_terms, n_bins = self.yields.shape
        covariances = joins @ self.covariances.reshape(n_bins, -1)
        return TermSums(
            yields=self.yields @ joins.T,
            variances=self.variances @ joins.T,
            covariances=covariances.reshape(-1, n_terms, n_terms),
            change={direction: sums @ joins.T for direction, sums in self.change.items()},
            noise={direction: sums @ joins.T for direction, sums in self.noise.items()},
        )

    def _weights_by_bin(
        self, coefficients: Coefficients, bins: NDArray[np.intp], weight: Array
    ) -> Iterator[tuple[int, Array]]:
        """Give a bin's number and the weights of some of its events, of shape (events, terms), until all are given."""
        assert coefficients is not None
        n_terms, n_bins = self.yields.shape
        counted = np.flatnonzero((bins != OUTSIDE) & (weight != 0))
        by_bin = counted[np.argsort(bins[counted], kind="stable")]
        starts = np.searchsorted(bins[by_bin], np.arange(n_bins + 1))
        for number in np.flatnonzero(np.diff(starts)).tolist():
            in_bin = by_bin[starts[number] : starts[number + 1]]
            for start in range(0, len(in_bin), BLOCK_EVENTS):
                rows = in_bin[start : start + BLOCK_EVENTS]
                block = coefficients[rows, :n_terms]
                yield number, block * (weight[rows] / block[:, 0])[:, None]
