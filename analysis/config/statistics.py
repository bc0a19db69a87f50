"""The sections that define the likelihood and its bins."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from analysis.config.base import Fraction, Names, OneOrMore, Section
from analysis.config.differential import Differential
from analysis.config.polynomial import Polynomial
from analysis.config.scales import Formula

MAX_BINS = 20_000
BinCounts = Annotated[list[Annotated[int, Field(ge=1, le=MAX_BINS)]], OneOrMore, Field(min_length=1)]


class Abcd(Section):
    """The four channels of an ABCD estimate, in which a background obeys A / B = C / D."""

    A: str
    B: str
    C: str
    D: str

    @model_validator(mode="before")
    @classmethod
    def _in_order(cls, content: Any) -> Any:
        if not isinstance(content, list):
            return content
        if len(content) != len("ABCD"):
            raise ValueError("name four channels: A, B, C and D")
        return dict(zip("ABCD", content, strict=True))

    @property
    def channels(self) -> list[str]:
        """A, B, C and D."""
        return [self.A, self.B, self.C, self.D]


class Process(Section):
    """One entry of `processes`: a signal or a background, what scales it, and how well its rate is known."""

    signal: bool = False
    scale: Formula | None = None
    polynomial: Polynomial | None = None
    differential: Differential | None = None
    norm_uncertainty: Fraction = Field(default=0.0, ge=0, le=5)
    floating: bool = False
    transfer: Names | None = Field(default=None, min_length=2)
    abcd: Abcd | None = None
    label: str | None = None
    color: str | None = Field(default=None, pattern=r"^#[0-9a-fA-F]{6}$")

    @model_validator(mode="after")
    def _one_normalisation(self) -> Self:
        if self.floating and (self.signal or self.norm_uncertainty):
            raise ValueError("a floating process can be neither a signal nor have a norm_uncertainty")
        given = [key for key in ("signal", "floating", "transfer", "abcd") if getattr(self, key)]
        if len(given) > 1:
            raise ValueError(f"give either {given[0]!r} or {given[1]!r}")
        if self.differential and (self.scale or not self.signal):
            raise ValueError("a process with 'differential' needs 'signal: true', and can have no 'scale'")
        if self.abcd and self.scale:
            raise ValueError("give either 'abcd' or 'scale'")
        return self


class Binning(Section):
    """The method that finds the bins, and how many of them it is asked for."""

    method: str = "kmeans"
    k: int = Field(250, ge=1, le=MAX_BINS)
    max_events: int = Field(1_500_000, ge=100)
    seed: int = Field(0, ge=0, lt=2**31)
    joint: bool = True
    share_eras: bool = False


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
