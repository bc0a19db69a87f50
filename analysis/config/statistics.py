"""The sections that define the likelihood and its bins."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from analysis.config.base import Fraction, Names, OneOrMore, Section

MAX_BINS = 20_000
BinCounts = Annotated[list[Annotated[int, Field(ge=1, le=MAX_BINS)]], OneOrMore, Field(min_length=1)]


class Process(Section):
    """One entry of `processes`: a signal or a background, and how well its rate is known."""

    signal: bool = False
    norm_uncertainty: Fraction = Field(0.0, ge=0, le=5)
    floating: bool = False
    label: str | None = None
    color: str | None = Field(None, pattern=r"^#[0-9a-fA-F]{6}$")

    @model_validator(mode="after")
    def _one_normalisation(self) -> Self:
        if self.floating and (self.signal or self.norm_uncertainty):
            raise ValueError("a floating process can be neither a signal nor have a norm_uncertainty")
        return self


class Binning(Section):
    """The method that finds the bins, and how many of them it is asked for."""

    method: str = "kmeans"
    k: int = Field(250, ge=1, le=MAX_BINS)
    max_events: int = Field(1_500_000, ge=100)
    seed: int = Field(0, ge=0, lt=2**31)
    joint: bool = True


class Scan(Section):
    """The methods and numbers of bins that a scan compares."""

    k: BinCounts = [10, 25, 50, 100, 250, 500]
    methods: Names | None = Field(None, min_length=1)
    splits: PositiveInt = Field(3, ge=2, le=100)
    max_templates: int = Field(10_000, ge=0)


class BiasTest(Section):
    """The numbers of bins, and the splits of the simulation, with which the bias of the limit is measured."""

    k: BinCounts = [100, 250, 500]
    splits: PositiveInt = Field(5, ge=2, le=100)


class Fit(Section):
    """What the likelihood holds, and which limit is drawn from it."""

    confidence_level: Fraction = Field(0.95, ge=0.5, lt=1)
    mc_statistics: bool = True
    model_variances: bool = True
    smooth_shapes: bool = True
    factorise_shapes: bool = False
    prune: Fraction = Field(0.0, ge=0, lt=1)
    groups: dict[str, Names] = {}
    expected_from: Literal["simulation", "control_fit"] = "simulation"
    blind_above: float | None = Field(None, ge=0)
