"""A process's `differential`: the bins of a generator-level variable in which its cross section is measured."""

import itertools
import math
import re
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, PlainSerializer, model_validator

from analysis.config.base import Expression, Mistake, Positive, Section, require_rising

MAX_TRUTH_BINS = 30


def _without_yamls_point(value: Any) -> Any:
    """YAML spells infinity `.inf`, which comes here as text."""
    return value.lower().replace(".inf", "inf") if isinstance(value, str) else value


def _in_json(edge: float) -> float | str:
    """JSON has no infinity, so that is stored as text."""
    return edge if math.isfinite(edge) else str(edge)


Edge = Annotated[float, Field(allow_inf_nan=True), BeforeValidator(_without_yamls_point), PlainSerializer(_in_json)]


class TruthBin(NamedTuple):
    """One bin of a differential cross section.

    Attributes:
        process: The name of the process that its events become.
        parameter: The name of the factor on that process.
        low: Its lower edge, which belongs to it.
        high: Its upper edge, which does not.
        condition: An expression that is true for its events.
    """

    process: str
    parameter: str
    low: float
    high: float
    condition: str


class Differential(Section):
    """How a signal is split.

    Attributes:
        variable: An expression of generator-level columns.
        edges: Those of its bins. The outer ones may be infinite.
        fiducial: A generator-level condition that an event must meet to be in any bin.
        prediction: Each bin's cross section in pb, if the files have lost events to a skim.
        label: The title of the axis.
    """

    variable: Expression
    edges: list[Edge] = Field(min_length=2, max_length=MAX_TRUTH_BINS + 1)
    fiducial: Expression | None = None
    prediction: list[Positive] | None = None
    label: str | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if any(map(math.isnan, self.edges)):
            raise Mistake(("edges",), "an edge is not a number")
        require_rising("edges", self.edges)
        n_bins = len(self.edges) - 1
        if self.prediction is not None and len(self.prediction) != n_bins:
            raise Mistake(("prediction",), f"give one cross section for each of the {n_bins} bins")
        return self

    def bins_of(self, process: str) -> list[TruthBin]:
        """Return the bins of the process of this name. That of VH from 75 to 150 is called VH_75_150."""
        bins = []
        for low, high in itertools.pairwise(self.edges):
            conditions = [f"({self.fiducial})"] if self.fiducial else []
            if math.isfinite(low):
                conditions.append(f"({self.variable}) >= {low!r}")
            if math.isfinite(high):
                conditions.append(f"({self.variable}) < {high!r}")
            name = f"{process}_{_in_a_name(low)}_{_in_a_name(high)}"
            parameter = "mu_" + re.sub(r"\W", "_", name, flags=re.ASCII)
            bins.append(TruthBin(name, parameter, low, high, " and ".join(conditions) or "true"))
        return bins


def _in_a_name(edge: float) -> str:
    """Return a number in letters and digits: -2.5 becomes m2p5."""
    return f"{edge:.15g}".replace("-", "m").replace(".", "p").replace("+", "")
