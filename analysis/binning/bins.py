"""Fitted bins, whichever method made them, and their file format."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.binning.rules import RULES, Rule, frozen_array
from analysis.binning.sample import as_indices, as_scores
from analysis.binning.variances import VarianceModel
from analysis.errors import AnalysisError

FORMAT_VERSION = 1
BATCH_EVENTS = 2**16


@dataclass(frozen=True, eq=False)
class Bins:
    """A rule that finds an event's cell, and the bin of each cell."""

    rule: Rule
    bin_of_cell: NDArray[np.intp]
    centres: NDArray[np.float64]  # (bins, scores): the mean score vector of the events of the fit
    events: NDArray[np.intp]  # how many of those each bin holds
    n_merged: int = 0  # how many bins the guard has removed
    variance_model: VarianceModel | None = None

    def __post_init__(self) -> None:
        for name, dtype in ("bin_of_cell", np.intp), ("centres", float), ("events", np.intp):
            object.__setattr__(self, name, frozen_array(getattr(self, name), dtype))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bins) and self.to_dict() == other.to_dict()

    @property
    def n_bins(self) -> int:
        return len(self.centres)

    def predict(self, scores: ArrayLike) -> NDArray[np.intp]:
        """The bin of each event.

        Args:
            scores: Of shape (events, scores), with the columns in the order of the fit.
        """
        scores = as_scores(scores, self.centres.shape[1])
        bins = np.empty(len(scores), np.intp)
        for start in range(0, len(scores), BATCH_EVENTS):
            batch = slice(start, start + BATCH_EVENTS)
            bins[batch] = self.bin_of_cell[self.rule.cells(scores[batch])]
        return bins

    def mc_variances(self, yields: ArrayLike, variances: ArrayLike, signal: ArrayLike = 0) -> NDArray[np.float64]:
        """The MC variances for a fit: those that each bin's background is expected to have, which fake no signal.

        Args:
            yields: The sums of weights in these bins, of shape (processes, bins), numbered as in the fit of the bins.
            variances: The sums of squared weights.
            signal: The index of the signal process, or a list of them. Their variances are returned as they are.
        """
        yields, variances = np.array(yields, float), np.array(variances, float)
        if yields.shape != variances.shape or yields.shape[1:] != (self.n_bins,):
            raise AnalysisError(f"yields and variances must both have the shape (processes, {self.n_bins})")
        is_signal = np.isin(np.arange(len(yields)), as_indices(signal, "signal", len(yields)))
        if self.variance_model is None or not variances[~is_signal].any():
            return variances
        return self.variance_model.expected_variances(yields, variances, is_signal)

    def merged(self, mapping: ArrayLike) -> "Bins":
        """These bins after some have joined.

        Args:
            mapping: The new number of each bin, as `guard` returns it.
        """
        mapping = as_indices(mapping, "mapping", self.n_bins)
        if len(mapping) != self.n_bins or not np.bincount(mapping).all():
            raise AnalysisError(f"mapping must give each of the {self.n_bins} bins a new number, and skip no number")
        events = np.bincount(mapping, self.events)
        # Empty bins decide the centre only where no other takes part.
        weight = np.where(events[mapping] > 0, self.events, 1)
        share = weight / np.bincount(mapping, weight)[mapping]
        centres = np.column_stack([np.bincount(mapping, share * column) for column in self.centres.T])
        n_merged = self.n_merged + self.n_bins - len(events)
        model = self.variance_model and self.variance_model.merged(mapping)
        return Bins(self.rule, mapping[self.bin_of_cell], centres.astype(float), events, n_merged, model)

    def to_dict(self) -> dict[str, Any]:
        """Plain lists and numbers, for JSON."""
        return {
            "version": FORMAT_VERSION,
            "rule": self.rule.to_dict(),
            "bin_of_cell": self.bin_of_cell.tolist(),
            "centres": self.centres.tolist(),
            "events": self.events.tolist(),
            "n_merged": self.n_merged,
            "variance_model": self.variance_model and self.variance_model.to_dict(),
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Bins":
        """Saved bins, checked.

        Args:
            stored: What `to_dict` gave.
        """
        version = stored.get("version") if isinstance(stored, dict) else None
        if version != FORMAT_VERSION:
            raise AnalysisError(
                f"the saved bins have format version {version!r}, and this clusterbin reads version {FORMAT_VERSION}"
            )
        try:
            arrays = dict(stored["rule"])
            rule = RULES[arrays.pop("kind")](**arrays)
            model = VarianceModel(**stored["variance_model"]) if stored.get("variance_model") else None
            bins = cls(rule, stored["bin_of_cell"], stored["centres"], stored["events"], int(stored["n_merged"]), model)
            bins._check_consistency()
        except (KeyError, IndexError, TypeError, ValueError, OverflowError) as error:
            cause = f"missing or unknown key {error}" if isinstance(error, KeyError) else error
            raise AnalysisError(f"the saved bins are damaged: {cause}") from error
        return bins

    def _check_consistency(self) -> None:
        if self.bin_of_cell.shape != (self.rule.n_cells,):
            raise ValueError(f"'bin_of_cell' must have one entry for each of the rule's {self.rule.n_cells} cells")
        if self.events.shape != (self.n_bins,) or set(self.bin_of_cell) != set(range(self.n_bins)):
            raise ValueError("'bin_of_cell', 'centres' and 'events' disagree on the number of bins")
        model = self.variance_model
        if model and not model.yields.shape == model.variances.shape == (len(model.unevenness), self.n_bins):
            raise ValueError("'variance_model' must have a share of each process for each bin")
        if (np.diff(getattr(self.rule, "edges", [])) < 0).any():
            raise ValueError("'edges' must rise")
        n_scores = self.centres.shape[1]
        self.predict(np.full((1, n_scores), 1 / n_scores))
