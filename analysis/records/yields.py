"""Yields in bins, as far as they may be shown."""

from dataclasses import dataclass, field

from analysis.records.base import Record
from analysis.records.regions import RegionFields


@dataclass(frozen=True)
class Sums:
    """`yields` and `variances` have a row for each process. `data` is None in a blinded bin, or without any data."""

    yields: list[list[float]]
    variances: list[list[float]]
    data: list[float | None] | None


@dataclass(frozen=True)
class ChannelYields(Sums, RegionFields):
    """The `centres` of learned bins are their mean scores; those of any others are their numbers."""

    centres: list[list[float]]
    category: str | None = field(default=None, kw_only=True)
    """The channel's name without its era; None in the files of releases up to 0.3."""
    rival_signals: dict[str, list[float]] = field(default_factory=dict, kw_only=True)
    """In a scan, the signal of each other hypothesis in these bins."""


@dataclass(frozen=True)
class BinnedYields(Record):
    """histograms.json."""

    method: str
    k: int
    n_bins: int
    n_merged: int
    classes: list[str]
    processes: list[str]
    blind: bool
    warnings: list[str]
    channels: dict[str, ChannelYields]
    pruned: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """For each uncertainty, and in each channel, the processes on which it was left out as negligible."""
    components: dict[str, list[list[float]]] = field(default_factory=dict)
    """For each list of weights, what each of its parameters holds of each member."""
    scales: list[float] | None = None
    """The factor on each process at the values of the `parameters`, which the yields here do not hold."""
    from_control_fit: bool = False  # whether the blind workspace holds the control regions' data and their prediction
    added_yield: dict[str, float] | None = None
    """Only in the files of releases up to 0.3, which set negative yields to zero."""

    @property
    def has_learned_bins(self) -> bool:
        """Whether any channel has learned bins. If none has, the method and k have no effect."""
        return any(channel.learned for channel in self.channels.values())
