"""The kinds `envelope`, `hessian` and `replicas`: lists of weights, such as scale variations and PDF sets.

Each member of a list fills a template. The fit's parameters are the principal components of those; see `components`.
"""

import re
from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from analysis.config import Analysis
from analysis.config.base import Expression, Mistake
from analysis.config.inputs import EraDataset
from analysis.events.variations import Direction
from analysis.systematics.base import Systematic, UpDown
from analysis.systematics.weight import Reweighting, Weight

if TYPE_CHECKING:
    from numpy.typing import NDArray

MAX_MEMBERS = 1000
RANGE = re.compile(r"\[\s*(-?\d*)\s*:\s*(-?\d*)\s*\]")
ELEMENT = re.compile(r"(\w+)\[\s*-?\d+\s*\]")
# NanoAOD's weights are meant to be relative to the nominal one, but in many samples the central member is not 1.
# A list of eight scale weights has no central member.
CENTRAL_MEMBERS = {
    "LHEPdfWeight": "LHEPdfWeight[0]",
    "LHEScaleWeight": "where(len(LHEScaleWeight) == 9, LHEScaleWeight[4], 1)",
}
ONE_SIDED = 0.05  # an envelope with less than this share of its reach on one side is mirrored


def _expand_range(value: Any) -> Any:
    """One expression with a range, "LHEPdfWeight[1:101]", is short for an expression with each index in it."""
    if not isinstance(value, str):
        return value
    ranges = RANGE.findall(value)
    if len(ranges) != 1 or not all(bound.isdigit() for bound in ranges[0]):
        raise ValueError("give a list of weights, or one range with both ends, such as 'LHEPdfWeight[1:101]'")
    indices = range(*map(int, ranges[0]))
    return [RANGE.sub(f"[{index}]", value) for index in indices[: MAX_MEMBERS + 1]]


Weights = Annotated[list[Expression], Field(min_length=2, max_length=MAX_MEMBERS), BeforeValidator(_expand_range)]


def _relative_to_central(weight: str) -> str:
    element = ELEMENT.fullmatch(weight)
    if element and element[1] in CENTRAL_MEMBERS:
        return f"{weight} / {CENTRAL_MEMBERS[element[1]]}"
    return weight


class WeightList(Reweighting):
    """What the three kinds share. In the methods below, arrays have the members along their first axis."""

    can_be_followed = False
    scatters_around_nominal: ClassVar[bool] = True

    bin_by_bin: bool = False

    @property
    def size(self) -> int:
        """The number of members."""
        return len(getattr(self, self.key))

    @property
    def members(self) -> list[str]:
        """The factor on an event's weight for each member."""
        return [_relative_to_central(weight) for weight in getattr(self, self.key)]

    def directions(self, config: Analysis, dataset: EraDataset) -> dict[str, Direction]:
        return {str(number): self.reweighted(dataset, weight) for number, weight in enumerate(self.members, 1)}

    def deviations(self, changes: "NDArray", noise: "NDArray") -> tuple["NDArray", "NDArray"]:
        """Return each member's part of the uncertainty, and its MC variance, given how it changes the yields."""
        return changes, noise

    def reach(self, component: "NDArray") -> tuple[float, float]:
        """Return the multiples of a principal component, a unit vector over the members, at +1 and at -1 sigma."""
        return 1.0, -1.0

    def extremes(self, deviations: "NDArray", noise: "NDArray") -> tuple[list["NDArray"], list["NDArray"]]:
        """Return the changes up and down for `bin_by_bin`, and their MC variances."""
        squares = (deviations**2).sum(axis=0)
        size = squares**0.5
        size_noise = (deviations**2 * noise).sum(axis=0) / (squares + (squares == 0))
        return [size, -size], [size_noise, size_noise]


class Envelope(WeightList):
    """Alternatives, each of which lies within one sigma."""

    key = "envelope"
    scatters_around_nominal = False
    envelope: Weights

    def reach(self, component: "NDArray") -> tuple[float, float]:
        # Each member's change is the sum of the components, each times the member's entry in it.
        highest, lowest = float(component.max()), float(component.min())
        furthest = max(highest, -lowest)
        if min(highest, -lowest) < ONE_SIDED * furthest:
            return furthest, -furthest
        return highest, lowest

    def extremes(self, deviations: "NDArray", noise: "NDArray") -> tuple[list["NDArray"], list["NDArray"]]:
        sides = [deviations.max(axis=0).clip(min=0), deviations.min(axis=0).clip(max=0)]
        return sides, [(noise * (deviations == side)).max(axis=0) for side in sides]


class _PdfSet(WeightList):
    """A set whose members' deviations, added in quadrature, give its covariance."""

    separate: bool = False

    @model_validator(mode="after")
    def _one_treatment(self) -> Self:
        if self.separate and self.bin_by_bin:
            raise Mistake(("separate",), "give either 'separate' or 'bin_by_bin'")
        return self

    @abstractmethod
    def weight_at_one_sigma(self, member: str) -> str:
        """Return the weight with which a member is an uncertainty of its own."""

    def parts(self) -> list[Systematic]:
        if not self.separate:
            return [self]
        shared = {option: getattr(self, option) for option in Reweighting.model_fields}
        shared["group"] = self.group or self.name
        parts: list[Systematic] = []
        for number, member in enumerate(self.members, 1):
            weight = UpDown(up=self.weight_at_one_sigma(member))
            parts.append(Weight.model_validate(shared | {"name": f"{self.name}_{number}", "weight": weight}))
        return parts


class Hessian(_PdfSet):
    """Symmetric eigenvectors, each at one sigma."""

    key = "hessian"
    hessian: Weights

    def weight_at_one_sigma(self, member: str) -> str:
        return member


class Replicas(_PdfSet):
    """Random draws, whose standard deviation is one sigma."""

    key = "replicas"
    replicas: Weights

    def weight_at_one_sigma(self, member: str) -> str:
        return f"1 + (({member}) - 1) / sqrt({len(self.replicas)})"

    def deviations(self, changes: "NDArray", noise: "NDArray") -> tuple["NDArray", "NDArray"]:
        degrees_of_freedom = len(changes) - 1
        return (changes - changes.mean(axis=0)) / degrees_of_freedom**0.5, noise / degrees_of_freedom
