"""The `regions` section: what each channel is for, and how it is binned."""

import itertools
from collections.abc import Mapping
from typing import Literal, Self

from pydantic import Field, model_validator

from analysis.config.base import Expression, Mistake, Section
from analysis.config.statistics import MAX_BINS

INCLUSIVE = "inclusive"
"""The name of the one channel of a selection that defines none."""
Kind = Literal["signal", "control", "validation"]


class Region(Section):
    """One channel, in all eras."""

    control: bool = False
    validation: bool = False
    train: bool | None = None
    method: str | None = None
    k: int | None = Field(None, ge=1, le=MAX_BINS)
    variable: Expression | None = None
    edges: list[float] | None = Field(None, min_length=2, max_length=MAX_BINS + 1)
    overflow: bool = False
    label: str | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.control and self.validation:
            raise ValueError("give either 'control', which is fitted, or 'validation', which is not")
        if (self.variable is None) != (self.edges is None):
            raise ValueError("'variable' and 'edges' go together")
        for key in ("method", "k") if self.edges else ():
            if getattr(self, key):
                raise Mistake((key,), "this is for learned bins, and the region has 'edges'; remove one of the two")
        for key in () if self.edges else ("overflow", "label"):
            if getattr(self, key):
                raise Mistake((key,), "this has no effect without 'variable' and 'edges'")
        for lower, upper in itertools.pairwise(self.edges or ()):
            if upper <= lower:
                raise Mistake(("edges",), f"the edges must rise, but {upper:g} follows {lower:g}")
        return self

    @property
    def kind(self) -> Kind:
        return "control" if self.control else "validation" if self.validation else "signal"

    @property
    def is_learned(self) -> bool:
        """Whether a method finds its bins. Any other region has fixed edges, or is one bin."""
        if self.edges or self.k == 1:
            return False
        return self.kind == "signal" or bool(self.method or self.k)

    @property
    def is_trained_on(self) -> bool:
        return self.kind == "signal" if self.train is None else self.train


SIGNAL_REGION = Region.model_construct()  # validating would build the model on every start


def region_of(regions: Mapping[str, Region], category: str) -> Region:
    """The region of one of the selection's channels.

    Args:
        regions: The `regions` section.
        category: The channel's name without its era; empty for a selection without channels.
    """
    return regions.get(category or INCLUSIVE, SIGNAL_REGION)
