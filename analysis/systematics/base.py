"""What every kind of systematic uncertainty has, and the two ways in which one can act.

A `RateSystematic` multiplies whole processes. A `ShapeSystematic` changes events, and so has templates.
"""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

from analysis.config import Analysis
from analysis.config.base import Expression, Mistake, Section
from analysis.config.inputs import EraDataset
from analysis.config.parameters import Scoped
from analysis.events.variations import Direction


class Place(NamedTuple):
    """One process in one channel."""

    process: str
    category: str
    era: str


class UpDown(Section):
    """An expression for each side. Without `down`, the templates of `up` are mirrored."""

    up: Expression
    down: Expression | None = None

    def by_side(self) -> dict[str, str]:
        """Return the expressions that are given, under "up" and "down"."""
        return {"up": self.up} if self.down is None else {"up": self.up, "down": self.down}


class Systematic(Scoped):
    """One systematic uncertainty. The fields of a subclass are the keys of its entry under `uncertainties`."""

    key: ClassVar[str] = ""
    """The key that says that an entry is of this kind. It is also one of the fields."""

    name: str

    def parts(self) -> list["Systematic"]:
        """Return the uncertainties that this entry stands for: itself, unless it is short for several."""
        return [self]

    def check(self, config: Analysis) -> None:
        """Raise `self.mistake(...)` if this entry does not fit with the rest of the analysis."""

    def acts_on(self, config: Analysis, dataset: EraDataset) -> bool:
        """Return whether any of a dataset's events can be among those that this uncertainty changes."""
        if dataset.entry.from_data and not self.processes:
            return False  # what is uncertain in the simulation is not uncertain in collisions
        if dataset.subtracted and self.acts_on(config, config.all_datasets[dataset.subtracted]):
            return True
        return dataset.era in (self.eras or [dataset.era]) and dataset.may_hold(self.processes)

    def mistake(self, key: str, cause: str) -> Mistake:
        """Return an error at one of this entry's keys, whose message will have the file and the line."""
        return Mistake(("uncertainties", self.name, key), cause)


class RateSystematic(Systematic):
    """An uncertainty that is known without looking at any event."""

    @abstractmethod
    def factors(self, place: Place) -> tuple[float, float]:
        """Return the factors on a process at -1 and at +1 sigma."""


class ShapeSystematic(Systematic):
    """An uncertainty whose templates are filled with changed events."""

    can_be_followed: ClassVar[bool] = True
    """Whether a scale factor's variation of the same name can move together with it."""

    shape_only: bool = False
    symmetrise: bool = False

    @abstractmethod
    def directions(self, config: Analysis, dataset: EraDataset) -> dict[str, Direction]:
        """Return what changes in a dataset's events, under "up" and "down". Without "down", "up" is mirrored."""

    def alternative_datasets(self) -> dict[str, list[str]]:
        """Return the datasets that take the place of nominal ones, by side."""
        return {}
