"""Data against the prediction, in the bins of any variable."""

from dataclasses import dataclass, field, replace

from analysis.config.regions import Kind
from analysis.records.base import Record
from analysis.records.regions import FixedSideband


@dataclass(frozen=True)
class Predicted:
    """The yields of each process, before or after a fit.

    The signal is as fitted, or with `mu` None as predicted. `error` is that of the sum of all if this
    `includes_signal`, and else that of the background.
    """

    yields: dict[str, list[float]]
    error: list[float]
    mu: float | None = None
    measurement: bool = False
    parameters: dict[str, float] = field(default_factory=dict)
    """The analysis's `parameters`, if they were fitted. `mu` is then the first."""
    p_value: float | None = None
    """In a control plot, that of the data which it shows, given all uncertainties."""

    @property
    def includes_signal(self) -> bool:
        """Whether the data are compared with the sum of all processes, and not with the background."""
        return self.measurement or self.mu is not None

    def part(self, bins: slice) -> "Predicted":
        """Return the prediction in some neighbouring bins."""
        yields = {process: values[bins] for process, values in self.yields.items()}
        return replace(self, yields=yields, error=self.error[bins], p_value=None)


@dataclass(frozen=True)
class Distribution:
    """`data` is None in a blinded bin, or without any data. `after` is None if no data were fitted."""

    name: str
    edges: list[float]
    data: list[float | None] | None
    before: Predicted
    after: Predicted | None = None
    thresholds: list[float] = field(default_factory=list)

    @property
    def has_events(self) -> bool:
        """Whether any bin holds data or a predicted yield."""
        is_predicted = any(any(values) for values in self.before.yields.values())
        return is_predicted or any(self.data or ())

    @property
    def is_constant(self) -> bool:
        """Whether all events, simulated or shown as data, are in one bin."""
        rows = [*self.before.yields.values(), self.data or [None] * len(self.before.error)]
        return sum(any(in_bin) for in_bin in zip(*rows, strict=True)) == 1

    def prediction(self, fitted: bool) -> Predicted:
        """Return the prediction after the fit if that is wanted and there is one, and else the one before it."""
        return self.after if fitted and self.after else self.before

    def part(self, bins: slice) -> "Distribution":
        """Return the distribution in some neighbouring bins."""
        edges = self.edges[bins.start : bins.stop + 1]
        data = None if self.data is None else self.data[bins]
        after = self.after.part(bins) if self.after else None
        return Distribution(self.name, edges, data, self.before.part(bins), after)


@dataclass(frozen=True)
class RegionDistributions:
    """One region, over all eras. With `sideband`, data and simulation hold only the events of low S / B.

    `withheld` names the variables that have no plot while blind, since it would tell too much of the signal.
    """

    name: str
    kind: Kind
    sideband: bool
    variables: list[Distribution]
    withheld: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class DistributionsRecord(Record):
    """distributions.json. `cuts` holds the N-1 plots by cut, and `scores` the highest score of each class."""

    regions: list[RegionDistributions]
    cuts: dict[str, list[Distribution]]
    scores: list[Distribution]


@dataclass(frozen=True)
class VariableRecord(Record):
    """plot.json: one variable in one region, and in one `era` or else in all.

    `variances` are each process's sums of squared weights. The processes `without_events` come from ready histograms or
    from the ABCD method, which give no distribution in another variable.
    """

    region: str
    era: str
    kind: Kind
    distribution: Distribution
    variances: dict[str, list[float]]
    without_events: list[str]

    def notes(self) -> list[str]:
        """Return sentences that say what the plot lacks."""
        sentences = []
        data = self.distribution.data or []
        n_blinded = data.count(None)
        if n_blinded and self.kind == "signal":
            sentences.append(
                f"This is a signal region, so the data of {n_blinded} of its {len(data)} bins are blinded."
            )
        elif n_blinded:
            sentences.append("The data are blinded, since this variable would single out the signal in this region.")
        if self.without_events:
            sentences.append(
                f"The fit has {', '.join(self.without_events)} as a histogram, which this plot cannot show."
            )
        return sentences


@dataclass(frozen=True)
class PlotAxis:
    """The outer bins also hold what lies beyond them. Without an `expression`, the name is that of a feature."""

    name: str
    edges: list[float]
    expression: str | None = None
    thresholds: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class PlotPlan(Record):
    """plan.json: what to fill.

    Attributes:
        variables: The control plots.
        cuts: For each cut, the variables that it acts on.
        score_edges: Those of the highest score, in each class.
        channels: The era and the category of each.
        sidebands: For each channel that is partly blinded, the bins of the highest score whose events may be shown.
        blind: Whether there are collision data of which some must stay hidden.
        fixed_sidebands: For each signal channel with fixed edges, the sideband that its control plots take instead.
    """

    variables: list[PlotAxis]
    cuts: dict[str, list[PlotAxis]]
    classes: list[str]
    score_edges: list[float]
    channels: list[tuple[str, str]]
    sidebands: dict[str, list[bool]]
    blind: bool = False
    fixed_sidebands: dict[str, FixedSideband] = field(default_factory=dict)
