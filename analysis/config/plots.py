"""The `plots` section: what is written on the figures, and which variables are drawn."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from analysis.config.base import Expression, Names, Section, require_rising

MAX_PLOT_BINS = 200


class Variable(Section):
    """A control plot. Without an `expression`, its name is one; without `edges` or a `range`, the events decide."""

    expression: Expression | None = None
    edges: list[float] | None = Field(None, min_length=2, max_length=MAX_PLOT_BINS + 1)
    range: tuple[float, float] | None = None
    bins: int | None = Field(None, ge=1, le=MAX_PLOT_BINS)

    @model_validator(mode="after")
    def _one_binning(self) -> Self:
        if self.edges and (self.range or self.bins):
            raise ValueError("give either 'edges', or 'range' and 'bins'")
        require_rising("edges", self.edges)
        require_rising("range", self.range)
        return self


def _spelt_out(value: Any) -> Any:
    """Return `variables` as a mapping of sections. A list holds names alone, and a text is short for an expression."""
    if not isinstance(value, dict):
        names = value if isinstance(value, list) else [value]
        value = {str(name): None for name in names}
    variables = {}
    for name, entry in value.items():
        if isinstance(entry, str | None):
            variables[name] = {"expression": entry or name}
        else:
            variables[name] = entry
    return variables


class Plots(Section):
    """The labels of all figures, and the control plots to draw."""

    experiment: str = Field(default="", max_length=10)
    status: str = Field(default="", max_length=40)  # such as "Work in progress"
    energy: PositiveFloat | None = None  # centre-of-mass, in TeV
    tex: bool = False
    measurement: bool = False  # the signal is known to exist, and the result is its strength
    labels: dict[str, Annotated[str, Field(max_length=200)]] = {}
    log: Names = []
    variables: Annotated[dict[str, Variable], BeforeValidator(_spelt_out)] = {}
    control_plots: bool = True
    templates: int | None = Field(None, ge=0, le=1000)
