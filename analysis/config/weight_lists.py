"""Uncertainties that are lists of weights: an envelope of scale weights, and the members of a PDF set."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from analysis.config.base import Expression

MAX_MEMBERS = 1000
RANGE = re.compile(r"\[\s*(-?\d*)\s*:\s*(-?\d*)\s*\]")
Combination = Literal["envelope", "hessian", "replicas"]


def _members(value: Any) -> Any:
    """One expression with a range, "LHEPdfWeight[1:101]", is short for an expression with each index in it."""
    if not isinstance(value, str):
        return value
    ranges = RANGE.findall(value)
    if len(ranges) != 1 or not all(bound.isdigit() for bound in ranges[0]):
        raise ValueError("give a list of weights, or one range with both ends, such as 'LHEPdfWeight[1:101]'")
    indices = range(*map(int, ranges[0]))
    return [RANGE.sub(f"[{index}]", value) for index in indices[: MAX_MEMBERS + 1]]


WeightList = Annotated[list[Expression], Field(min_length=2, max_length=MAX_MEMBERS), BeforeValidator(_members)]


def separate_members(combination: Combination, members: list[str]) -> list[str]:
    """A weight for each member at one sigma, such that their templates together have the covariance of the set."""
    return members if combination == "hessian" else [f"1 + (({each}) - 1) / sqrt({len(members)})" for each in members]
