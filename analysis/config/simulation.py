"""The `simulation` section: the size and content of the demo's events."""

from pydantic import Field, NonNegativeFloat

from analysis.config.base import Section

MAX_EVENTS = 1_000_000_000


class Simulation(Section):
    events: int = Field(210_000, ge=1000, le=MAX_EVENTS)  # of one era, shared among the nine datasets
    seed: int = Field(0, ge=0)
    signal_strength: float = Field(0.0, ge=0)  # in the pseudo-data
    normalisations: dict[str, NonNegativeFloat] = {}  # further factors on its processes
