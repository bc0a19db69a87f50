"""The `calorimeter` section: where hits come from, and how they are clustered."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from analysis.config.base import Names, OneOrMore, Section

ALGORITHMS = ("dbscan", "cone")
MAX_PILEUP = 1000
DEFAULT_MIN_ENERGY = 4.0  # of DBSCAN, if neither of its thresholds is given


class HitColumns(Section):
    """The names of the columns in a file of hits."""

    event: str | None = "event"  # None: a row of lists is an event, and a file of single hits is one event
    x: str = "x"
    y: str = "y"
    layer: str | None = "layer"  # None: every hit is in layer 0
    energy: str = "energy"


class Dbscan(Section):
    """A hit is core if `min_points` hits, or hits with a summed energy of `min_energy`, lie within the radius."""

    radius: float = Field(default=1.5, gt=0)
    min_points: int | None = Field(default=None, ge=1)
    min_energy: float | None = Field(default=None, gt=0)

    @model_validator(mode="after")
    def _one_threshold(self) -> Self:
        if self.min_points and self.min_energy:
            raise ValueError("give either 'min_points' or 'min_energy'")
        return self

    @property
    def threshold(self) -> float:
        """The number of hits that makes a hit core if `min_points` is given, and else their energy."""
        return self.min_points or self.min_energy or DEFAULT_MIN_ENERGY


class Cone(Section):
    """Each hit of `seed_energy` or more that is still free takes all free hits within the radius."""

    radius: float = Field(default=3.8, gt=0)  # without pile-up, as wide a photon cluster as the default DBSCAN makes
    seed_energy: float = Field(default=0.3, ge=0)


class Showers(Section):
    """The simulated showers.

    Args:
        events: The number of events at each level of pile-up. Each has one photon.
        energy: The photon's energy in GeV.
        pileup: The levels of pile-up, as mean numbers of collisions.
        seed: Seeds all random numbers.
    """

    events: int = Field(default=500, ge=2, le=100_000)
    energy: float = Field(default=50.0, ge=1, le=5000)
    pileup: Annotated[list[Annotated[int, Field(ge=0, le=MAX_PILEUP)]], OneOrMore] = Field(
        default=[0, 50, 100, 140, 200], min_length=1, max_length=100
    )
    seed: int = Field(default=0, ge=0)


class Calorimeter(Section):
    """The whole section.

    Args:
        files: The files of hits. Without any, hits are simulated.
        tree: The name of the tree in a ROOT file.
        min_hit_energy: Hits that do not exceed this take no part, and are noise.
    """

    files: Names = []
    tree: str | None = None
    columns: HitColumns = HitColumns()
    min_hit_energy: float = Field(default=0.0, ge=0)
    dbscan: Dbscan = Dbscan()
    cone: Cone = Cone()
    simulation: Showers = Showers()
