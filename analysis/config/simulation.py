"""The `simulation` section: the size and content of the demo's events."""

from pydantic import Field

from analysis.config.base import Section


class Simulation(Section):
    events: int = Field(300_000, ge=1000)
    seed: int = Field(0, ge=0)
    signal_strength: float = Field(0.0, ge=0)
