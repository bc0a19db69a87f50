"""The sections that bring in correctionlib files: scale factors, look-ups and the energy of jets."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from analysis.config.base import Expression, Mistake, Names, Section


def text_or(section: type[Section]) -> Discriminator:
    """Return what tells pydantic which member of a union a value is: the one tagged "<text>", or "<section>"."""
    return Discriminator(lambda value: "<section>" if isinstance(value, dict | section) else "<text>")


class Before(Section):
    """`{before: CUT}`: the yield of the events that reach a cut."""

    before: str


KeepYield = Annotated[Annotated[bool, Tag("<text>")] | Annotated[Before, Tag("<section>")], text_or(Before)]
"""Which yield a weight must not change: that of all generated events, or of those that reach a cut."""


class VariedInput(Section):
    """An input of a correction that differs among the nominal weight and its two variations."""

    nominal: str
    up: str
    down: str


Input = Annotated[Annotated[str, Tag("<text>")] | Annotated[VariedInput, Tag("<section>")], text_or(VariedInput)]
"""An input of a correction: an expression or a text, or three of them."""


class NamedVariation(Section):
    """Other values of the input that a correction `varies`, for some of its objects."""

    up: str
    down: str
    where: Expression | None = None


class Lookup(Section):
    """A correction in a file, and what it gives beyond its bins."""

    file: str
    name: str | None = None
    outside: Literal["nearest", "unity", "error"] = "nearest"


class Correction(Lookup):
    """A factor on the weight of simulated events."""

    inputs: dict[str, Input]
    where: Expression | None = None
    processes: Names | None = Field(None, min_length=1)
    varies: str | None = None
    variations: dict[str, NamedVariation] = {}
    tagged: Expression | None = None
    efficiency: Expression | None = None
    keep_yield: KeepYield = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.variations and self.varies not in self.inputs:
            cause = f"say which of the inputs they change, as in 'varies: {next(iter(self.inputs), 'systematic')}'"
            raise Mistake(("variations",), cause)
        if self.varies and not self.variations:
            raise Mistake(("varies",), "this has no effect without 'variations'")
        if (self.tagged is None) != (self.efficiency is None):
            raise ValueError("a fixed working point needs both 'tagged' and 'efficiency'")
        return self

    @property
    def has_varied_input(self) -> bool:
        return any(isinstance(value, VariedInput) for value in self.inputs.values())

    def uncertainties(self, own_name: str) -> list[str]:
        """Return the names of its nuisance parameters. Varied inputs make one that is named as the correction."""
        return [own_name, *self.variations] if self.has_varied_input else list(self.variations)


def _sources_by_name(value: Any) -> Any:
    """A pattern alone gets the usual name for its parameters."""
    if not isinstance(value, str):
        return value
    parameter = "jes_*" if "*" in value else "jes"
    return {parameter: value}


class Jets(Section):
    """The energy scale and resolution of jets, as names of corrections in a jet_jerc file."""

    file: str
    correction: str | None = None
    data_correction: str | dict[str, str] | None = None
    resolution: str | None = None
    resolution_factor: str | None = None
    resolution_uncertainty: str | None = "jer"
    unsmeared_eta: tuple[float, float] | None = None
    sources: Annotated[dict[str, str], BeforeValidator(_sources_by_name)] = {}
    met: Names | None = None
    rho: Expression | None = None
    scores_unaffected: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.resolution is None) != (self.resolution_factor is None):
            raise ValueError("smearing needs both 'resolution' and 'resolution_factor'")
        if self.unsmeared_eta:
            low, high = self.unsmeared_eta
            if not self.resolution:
                raise Mistake(("unsmeared_eta",), "this has no effect without a 'resolution'")
            if not 0 <= low < high:
                raise Mistake(("unsmeared_eta",), "give the lower and the upper end of |eta|, as in [2.5, 3]")
        if not (self.correction or self.data_correction or self.resolution or self.sources):
            raise ValueError("give a 'correction', a 'resolution' or 'sources'")
        for name, pattern in self.sources.items():
            if name.count("*") != pattern.count("*") or name.count("*") > 1:
                raise Mistake(("sources", name), "the name and the pattern must have one * each, or none")
        return self
