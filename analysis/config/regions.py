"""The `regions` section: what each channel is for, and how it is binned."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from analysis.config.base import Expression, Mistake, Section, require_rising
from analysis.config.histograms import ReadyHistogram, spelt_out
from analysis.config.statistics import MAX_BINS

INCLUSIVE = "inclusive"
"""The name of the one channel of a selection that defines none."""
Kind = Literal["signal", "control", "validation"]


class Region(Section):
    """The role of one category in the fit, and its bins. It holds in all eras."""

    control: bool = False
    validation: bool = False
    train: bool | None = None
    method: str | None = None
    k: int | None = Field(None, ge=1, le=MAX_BINS)
    variable: Expression | None = None
    edges: list[float] | None = Field(None, min_length=2, max_length=MAX_BINS + 1)
    overflow: bool = False
    label: str | None = None
    histograms: dict[str, ReadyHistogram] = {}

    @field_validator("histograms", mode="before")
    @classmethod
    def _read_files(cls, entries: Any, info: ValidationInfo) -> Any:
        if not isinstance(entries, dict):
            return entries
        folder = info.context["path"].parent if info.context else Path()
        edges = info.data.get("edges")
        overflow = info.data.get("overflow", False)
        return {name: spelt_out(entry, (name,), folder, edges, overflow) for name, entry in entries.items()}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.control and self.validation:
            raise ValueError("give either 'control', which is fitted, or 'validation', which is not")
        if (self.variable is None) != (self.edges is None):
            raise ValueError("'variable' and 'edges' go together")
        for key in ("method", "k"):
            if self.edges and getattr(self, key):
                raise Mistake((key,), "this is for learned bins, and the region has 'edges'; remove one of the two")
        for key in ("overflow", "label"):
            if not self.edges and getattr(self, key):
                raise Mistake((key,), "this has no effect without 'variable' and 'edges'")
        require_rising("edges", self.edges)
        return self

    @model_validator(mode="after")
    def _histograms_fit(self) -> Self:
        if self.histograms and self.is_learned:
            raise Mistake(("histograms",), "ready histograms need 'variable' and 'edges', or a region of one bin")
        n_bins = self.n_fixed_bins
        for name, histogram in self.histograms.items():
            for counts in histogram.all_counts():
                errors_fit = not counts.errors or len(counts.errors) == n_bins
                if len(counts.yields) != n_bins or not errors_fit:
                    raise Mistake(("histograms", name), f"give one yield and one error for each of the {n_bins} bins")
        return self

    def histograms_in(self, era: str) -> dict[str, ReadyHistogram]:
        """Return the ready histograms of one era, by process."""
        prefix = f"{era}/" if era else ""
        by_process = {}
        for name, histogram in self.histograms.items():
            if name.startswith(prefix):
                by_process[name.removeprefix(prefix)] = histogram
        return by_process

    @property
    def kind(self) -> Kind:
        """The region's role in the fit."""
        if self.control:
            return "control"
        if self.validation:
            return "validation"
        return "signal"

    @property
    def is_learned(self) -> bool:
        """Whether a method finds its bins. Any other region has fixed edges, or is one bin."""
        if self.edges or self.k == 1:
            return False
        return self.kind == "signal" or bool(self.method or self.k)

    @property
    def n_fixed_bins(self) -> int:
        """The number of its bins, if they are not learned."""
        return len(self.edges) - 1 if self.edges else 1

    @property
    def is_trained_on(self) -> bool:
        """Whether the classifier learns from its events. By default it does so only in a signal region."""
        return self.kind == "signal" if self.train is None else self.train


SIGNAL_REGION = Region.model_construct()  # validating would build the model on every start


def region_of(regions: Mapping[str, Region], category: str) -> Region:
    """Return the region of a category, which is "" in a selection without any. One not listed is a signal region."""
    return regions.get(category or INCLUSIVE, SIGNAL_REGION)


class Channel(NamedTuple):
    """The events of one category in one era. Either is "" in an analysis that has none."""

    era: str
    category: str

    @property
    def name(self) -> str:
        """The channel's name in the fit: ERA_CATEGORY, without the parts that are empty."""
        return "_".join(filter(None, self)) or INCLUSIVE
