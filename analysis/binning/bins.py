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
    """A rule that finds an event's cell, and the bin of each cell.

    Attributes:
        rule: Puts a score vector into a cell.
        bin_of_cell: The bin of each cell.
        centres: The mean score vector of the events of the fit, of shape (bins, scores).
        events: How many of those events each bin holds.
        n_merged: How many bins the guard has removed.
        variance_model: The MC variance to expect in the bins; None in a channel without signal.
    """

    rule: Rule
    bin_of_cell: NDArray[np.intp]
    centres: NDArray[np.float64]
    events: NDArray[np.intp]
    n_merged: int = 0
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
        """Return the bin of each event.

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
        """Return the MC variances for a fit: those that the backgrounds are expected to have, which fake no signal.

        Args:
            yields: The sums of weights in these bins, of shape (processes, bins), numbered as in the fit of the bins.
            variances: The sums of squared weights.
            signal: The index of the signal process, or a list of them. Their variances are returned as they are.
        """
        yields = np.array(yields, float)
        variances = np.array(variances, float)
        if yields.shape != variances.shape or yields.shape[1:] != (self.n_bins,):
            raise AnalysisError(f"yields and variances must both have the shape (processes, {self.n_bins})")
        n_processes = len(yields)
        is_signal = np.isin(np.arange(n_processes), as_indices(signal, "signal", n_processes))
        if self.variance_model is None or not variances[~is_signal].any():
            return variances
        return self.variance_model.expected_variances(yields, variances, is_signal)

    def merged(self, mapping: ArrayLike) -> "Bins":
        """Return these bins after some have joined.

        Args:
            mapping: The new number of each bin, as `guard` returns it.
        """
        mapping = as_indices(mapping, "mapping", self.n_bins)
        if len(mapping) != self.n_bins or not np.bincount(mapping).all():
            raise AnalysisError(f"mapping must give each of the {self.n_bins} bins a new number, and skip no number")
        events = np.bincount(mapping, self.events)

        # A new centre is the mean of the old ones, in which empty bins count only where no other takes part.
        weight = np.where(events[mapping] > 0, self.events, 1)
        share = weight / np.bincount(mapping, weight)[mapping]
        centres = np.column_stack([np.bincount(mapping, share * column) for column in self.centres.T])

        return Bins(
            rule=self.rule,
            bin_of_cell=mapping[self.bin_of_cell],
            centres=centres.astype(float),
            events=events,
            n_merged=self.n_merged + self.n_bins - len(events),
            variance_model=self.variance_model.merged(mapping) if self.variance_model else None,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the bins as plain lists and numbers, for JSON."""
        return {
            "version": FORMAT_VERSION,
            "rule": self.rule.to_dict(),
            "bin_of_cell": self.bin_of_cell.tolist(),
            "centres": self.centres.tolist(),
            "events": self.events.tolist(),
            "n_merged": self.n_merged,
            "variance_model": self.variance_model.to_dict() if self.variance_model else None,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Bins":
        """Return the bins that were saved, or raise an error if they are damaged.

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
            rule_class = RULES[arrays.pop("kind")]
            rule = rule_class(**arrays)
            model = VarianceModel(**stored["variance_model"]) if stored.get("variance_model") else None
            bins = cls(rule, stored["bin_of_cell"], stored["centres"], stored["events"], int(stored["n_merged"]), model)
            bins._check_consistency()
        except (KeyError, IndexError, TypeError, ValueError, OverflowError) as error:
            cause = f"missing or unknown key {error}" if isinstance(error, KeyError) else error
            raise AnalysisError(f"the saved bins are damaged: {cause}") from error
        return bins

    def _check_consistency(self) -> None:
        """Raise a ValueError if the fields contradict each other."""
        if self.bin_of_cell.shape != (self.rule.n_cells,):
            raise ValueError(f"'bin_of_cell' must have one entry for each of the rule's {self.rule.n_cells} cells")
        every_bin_has_a_cell = set(self.bin_of_cell) == set(range(self.n_bins))
        if self.events.shape != (self.n_bins,) or not every_bin_has_a_cell:
            raise ValueError("'bin_of_cell', 'centres' and 'events' disagree on the number of bins")
        model = self.variance_model
        if model and not model.yields.shape == model.variances.shape == (len(model.unevenness), self.n_bins):
            raise ValueError("'variance_model' must have a share of each process for each bin")
        edges = getattr(self.rule, "edges", [])
        if (np.diff(edges) < 0).any():
            raise ValueError("'edges' must rise")
        # Arrays of the wrong shape in the rule show when it is used.
        n_scores = self.centres.shape[1]
        self.predict(np.full((1, n_scores), 1 / n_scores))
