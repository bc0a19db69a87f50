"""The `plots` section: what is written above each figure."""

from pydantic import Field, PositiveFloat

from analysis.config.base import Section


class Plots(Section):
    experiment: str = Field(default="", max_length=10)
    status: str = Field(default="", max_length=40)  # such as "Work in progress"
    energy: PositiveFloat | None = None  # centre-of-mass, in TeV
