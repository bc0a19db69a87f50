"""The `calorimeter` section: where hits come from, and how they are clustered."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from analysis.config.base import Names, OneOrMore, Section

ALGORITHMS = ("dbscan", "cone")
MAX_PILEUP = 1000
DEFAULT_MIN_ENERGY = 4.0


class HitColumns(Section):
    event: str | None = "event"  # None: a row of lists is an event, and a file of single hits is one event
    x: str = "x"
    y: str = "y"
    layer: str | None = "layer"
    energy: str = "energy"


class Dbscan(Section):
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
        return self.min_points or self.min_energy or DEFAULT_MIN_ENERGY


class Cone(Section):
    radius: float = Field(default=3.8, gt=0)  # without pile-up, as wide a photon cluster as the default DBSCAN makes
    seed_energy: float = Field(default=0.3, ge=0)


class Showers(Section):
    events: int = Field(default=500, ge=2, le=100_000)
    energy: float = Field(default=50.0, ge=1, le=5000)
    pileup: Annotated[list[Annotated[int, Field(ge=0, le=MAX_PILEUP)]], OneOrMore] = Field(
        default=[0, 50, 100, 140, 200], min_length=1, max_length=100
    )
    seed: int = Field(default=0, ge=0)


class Calorimeter(Section):
    files: Names = []
    tree: str | None = None
    columns: HitColumns = HitColumns()
    min_hit_energy: float = Field(default=0.0, ge=0)
    dbscan: Dbscan = Dbscan()
    cone: Cone = Cone()
    simulation: Showers = Showers()
