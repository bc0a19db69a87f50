"""Fitted bins, whichever method made them, and their file format."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.binning.rules import RULES, Rule, frozen_array
from analysis.binning.sample import as_indices, as_scores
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

    def __post_init__(self) -> None:
        for name, dtype in ("bin_of_cell", np.intp), ("centres", float), ("events", np.intp):
            object.__setattr__(self, name, frozen_array(getattr(self, name), dtype))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bins) and self.to_dict() == other.to_dict()

    @property
    def n_bins(self) -> int:
        return len(self.centres)

    def predict(self, scores: ArrayLike) -> NDArray[np.intp]:
        """The bin of each row of scores."""
        scores = as_scores(scores, self.centres.shape[1])
        bins = np.empty(len(scores), np.intp)
        for start in range(0, len(scores), BATCH_EVENTS):
            batch = slice(start, start + BATCH_EVENTS)
            bins[batch] = self.bin_of_cell[self.rule.cells(scores[batch])]
        return bins

    def merged(self, mapping: ArrayLike) -> "Bins":
        """These bins with bin i renumbered to mapping[i], as `guard` returns it."""
        mapping = as_indices(mapping, "mapping", self.n_bins)
        if len(mapping) != self.n_bins or not np.bincount(mapping).all():
            raise AnalysisError(f"mapping must give each of the {self.n_bins} bins a new number, and skip no number")
        events = np.bincount(mapping, self.events)
        # Empty bins decide the centre only where no other takes part.
        weight = np.where(events[mapping] > 0, self.events, 1)
        share = weight / np.bincount(mapping, weight)[mapping]
        centres = np.column_stack([np.bincount(mapping, share * column) for column in self.centres.T])
        n_merged = self.n_merged + self.n_bins - len(events)
        return Bins(self.rule, mapping[self.bin_of_cell], centres.astype(float), events, n_merged)

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "rule": self.rule.to_dict(),
            "bin_of_cell": self.bin_of_cell.tolist(),
            "centres": self.centres.tolist(),
            "events": self.events.tolist(),
            "n_merged": self.n_merged,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Bins":
        version = stored.get("version") if isinstance(stored, dict) else None
        if version != FORMAT_VERSION:
            raise AnalysisError(
                f"the saved bins have format version {version!r}, and this clusterbin reads version {FORMAT_VERSION}"
            )
        try:
            arrays = dict(stored["rule"])
            rule = RULES[arrays.pop("kind")](**arrays)
            bins = cls(rule, stored["bin_of_cell"], stored["centres"], stored["events"], int(stored["n_merged"]))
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
        if (np.diff(getattr(self.rule, "edges", [])) < 0).any():
            raise ValueError("'edges' must rise")
        n_scores = self.centres.shape[1]
        self.predict(np.full((1, n_scores), 1 / n_scores))
