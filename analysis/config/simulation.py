"""The `simulation` section: the size and content of the demo's events."""

from pydantic import Field, NonNegativeFloat

from analysis.config.base import Section

MAX_EVENTS = 1_000_000_000


class Simulation(Section):
    """What the built-in simulator makes.

    Args:
        events: The simulated events of one era, which its datasets share.
        seed: Seeds all random numbers.
        signal_strength: The pseudo-data hold this many times the signal.
        normalisations: Further factors on the processes in the pseudo-data, by name.
    """

    events: int = Field(210_000, ge=1000, le=MAX_EVENTS)
    seed: int = Field(0, ge=0)
    signal_strength: float = Field(0.0, ge=0)
    normalisations: dict[str, NonNegativeFloat] = {}
